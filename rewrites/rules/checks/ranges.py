"""Tests and switches that the ranges of values decide."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All, Any

from rewrites.engine.cost import Change
from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, constant, operands
from rewrites.engine.rule import Stage, rule
from rewrites.engine.selection import Selection
from rewrites.rules.checks.nans import TESTS
from rewrites.rules.shape.alloc import broadcast_like
from shape_infer.facts.ranges import Interval

# At its pole a log leaves these a finite value only behind a switch of its own.
PLAIN = (ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Sqr, ps.Switch, ps.Log)

x, c, a, f = pt.vectors("x", "c", "a", "f")
also = pt.vector("also", dtype="bool")
_AT_A_POINT = [pt.eq(x, c), pt.eq(x, c) & also, pt.eq(x, c) * also]


@rule(Elemwise, All, Any, stages=[Stage.STABLE])
def decided_test(node: Apply, facts: Evidence) -> Variable | None:
    """A test that the ranges of its operands decide becomes its answer."""
    test = node.outputs[0]
    answer = facts.holds(test) if node.nout == 1 and test.dtype == "bool" else None
    return None if answer is None else _in_place_of(test, constant(answer), facts)


@rule(pattern=[pt.switch(test, a, f) for test in _AT_A_POINT], stages=[Stage.STABLE])
def needless_special_case(
    x: Variable,
    c: Variable,
    a: Variable,
    f: Variable,
    also: Variable | None,
    node: Apply,
    facts: Evidence,
) -> Variable | None:
    """switch(x == c, a, f(x)) -> f(x), where f(c) is a anyway."""
    point, value, branch = facts.number(c), facts.number(a), f
    if (
        None in (point, value)
        or x.dtype not in FLOATS
        or node.inputs[0].dtype != "bool"
    ):
        return None
    mask = None if also is None else facts.data(also)
    if mask is not None and mask.ndim == 1 and mask.any() and not mask.all():
        x, branch = map(Selection(facts, np.flatnonzero(mask)), (x, f))
    at_point = facts.ranges.where(x, Interval.at(point))(branch)
    facts.require(at_point == Interval.at(value), "both branches agree there")
    facts.require(_has_plain_slope(branch, x), "the case does not guard the gradient")
    return _in_place_of(node.out, f, facts)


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
    if not Change(facts.fgraph, x, result).keeps_checks:
        facts.require(False, "no assertion is lost")
    return result
