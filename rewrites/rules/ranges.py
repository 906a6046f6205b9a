"""Tests and switches that the ranges of values decide."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All, Any

from rewrites.algebra.cost import keeps_checks
from rewrites.algebra.match import constant, data_of, number_of, operands
from rewrites.algebra.missing import TESTS
from rewrites.algebra.rows import Selection
from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from rewrites.rules.alloc import broadcast_like
from shape_infer.facts.ranges import Interval, Ranges

# At its pole a log leaves these a finite value only behind a switch of its own.
PLAIN = (ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Sqr, ps.Switch, ps.Log)


@rule(Elemwise, All, Any, stages=[Stage.STABLE])
def decided_test(node: Apply, facts: Evidence) -> Variable | None:
    """A test that the ranges of its operands decide becomes its answer."""
    x = node.outputs[0]
    if node.nout > 1 or x.type.dtype != "bool" or (answer := Ranges().holds(x)) is None:
        return None
    return _in_place_of(x, constant(answer), facts)


@rule(pt.switch, stages=[Stage.STABLE])
def needless_special_case(node: Apply, facts: Evidence) -> Variable | None:
    """switch(x == c, a, f(x)) -> f(x), where f(c) is a anyway."""
    condition, special, general = node.inputs
    tests = operands(condition, (ps.AND, ps.Mul)) or [condition]
    match [operands(test, ps.EQ) for test in tests if operands(test, ps.EQ)]:
        case [[x, at]] if x.type.dtype.startswith("float"):
            point, value = number_of(at), number_of(special)
        case _:
            return None
    if point is None or value is None or any(t.type.dtype != "bool" for t in tests):
        return None
    branch = general
    for mask in map(data_of, tests):
        if mask is not None and mask.ndim == 1 and mask.any() and not mask.all():
            select = Selection(np.flatnonzero(mask))
            x, branch = select(x), select(general)
            break
    at_point = Ranges.where(x, Interval(point, point))(branch)
    facts.require(at_point == Interval(value, value), "both branches agree there")
    facts.require(_has_plain_slope(branch, x), "the case does not guard the gradient")
    return _in_place_of(node.out, general, facts)


def _has_plain_slope(y: Variable, x: Variable) -> bool:
    dependent = {x}
    for node in toposort([y], blockers=[x]):
        if dependent.intersection(node.inputs) and not operands(node.outputs[0], TESTS):
            if not operands(node.outputs[0], PLAIN):
                return False
            dependent.add(node.out)
    return True


def _in_place_of(x: Variable, value: Variable, facts: Evidence) -> Variable:
    result = broadcast_like(value, x, facts)
    facts.require(keeps_checks(facts.fgraph, x, result), "no assertion is lost")
    return result
