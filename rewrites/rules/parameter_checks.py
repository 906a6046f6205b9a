"""PyMC's checks on parameters: what they need not test, and what they establish."""

from functools import reduce
from math import inf, nextafter, prod

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import All, Any, Sum

from rewrites.algebra.match import (
    FLOATS,
    is_parameter_check,
    made_by,
    number_of,
    operands,
    static_size,
)
from rewrites.algebra.missing import (
    fails_only_on_nan,
    has_no_nan,
    nan_sources,
    spoilers,
    tested_for_nan,
)
from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from shape_infer.facts.ranges import Interval, Ranges

MAX_NODES = 200  # Of a condition, or of a checked expression, that are looked at.


@rule(All, stages=[Stage.STABLE])
def all_of_scalars(node: Apply, facts: Evidence) -> Variable | None:
    """all([a, b, c]) -> a & b & c, which builds no array."""
    [x] = node.inputs
    if not made_by(x, MakeVector) or node.out.type.ndim or not x.owner.inputs:
        return None
    if any(part.type.dtype != "bool" for part in x.owner.inputs):
        return None
    return _conjunction(x.owner.inputs)


@rule(All, Any, stages=[Stage.STABLE])
def check_before_broadcast(node: Apply, facts: Evidence) -> Variable | None:
    """all(alloc(x, n)) -> all(x), where n > 0, and the same for any."""
    [x] = node.inputs
    if not made_by(x, Alloc) or node.out.type.ndim:
        return None
    facts.require(prod(facts.shape(x)) > 0)
    return type(node.op)(axis=None)(x.owner.inputs[0])


@rule(CheckAndRaise, stages=[Stage.STABLE])
def check_only_for_nan(node: Apply, facts: Evidence) -> Variable | None:
    """A check that every number passes only looks for NaN, where that is cheapest."""
    if not is_parameter_check(node.out):
        return None
    value, *conditions = node.inputs
    kept, suspects = _split_tests(conditions)
    if _is_summed(node.out, facts) and _felt_in(value, suspects):
        return None  # The sum itself is cheaper still to look at.
    if value in suspects:
        return None
    sources = list(dict.fromkeys(v for x in suspects for v in nan_sources(x)))
    tests = _tests_in(conditions)
    if tests and [tested_for_nan(x) for x in tests if x not in kept] == sources:
        return None
    return _checked(node.op, value, kept, sources)


@rule(Sum, stages=[Stage.STABLE])
def check_sum_for_nan(node: Apply, facts: Evidence) -> Variable | None:
    """Look for NaN in a sum, not in the parameters whose NaN would reach it."""
    [x] = node.inputs
    if not (is_parameter_check(x) and _is_summed(x, facts)):
        return None
    check, (value, *conditions) = x.owner.op, x.owner.inputs
    kept, suspects = _split_tests(conditions)
    if not (felt := _felt_in(value, suspects)):
        return None
    others = [
        v for suspect in suspects if suspect not in felt for v in nan_sources(suspect)
    ]
    result = node.op(_checked(check, value, kept, others))
    return check(result, has_no_nan(result))


@rule(CheckAndRaise, stages=[Stage.STABLE])
def trust_checked_parameters(node: Apply, facts: Evidence) -> Variable | None:
    """Within a checked value, drop the switches that the check itself decides."""
    if not is_parameter_check(node.out):
        return None
    value, *conditions = node.inputs
    assumed: dict[Variable, Interval] = {}
    for x, interval in filter(None, map(_bound_from, _tests_in(conditions))):
        assumed[x] = interval & assumed.get(x, interval)
    if not assumed:
        return None
    ranges = Ranges(assumed)
    rebuilt: dict[Variable, Variable] = {}
    for step in toposort([value], blockers=_elementwise_frontier(value)):
        inputs = [rebuilt.get(x, x) for x in step.inputs]
        if (
            step.op == pt.switch
            and (answer := ranges.holds(step.inputs[0])) is not None
        ):
            branch = inputs[1 if answer else 2]
            if branch.type.broadcastable == step.out.type.broadcastable:
                rebuilt[step.out] = branch.astype(step.out.type.dtype)
                continue
        if inputs != step.inputs:
            rebuilt[step.out] = step.op(*inputs)
    if value not in rebuilt:
        return None
    users = (user for x in rebuilt for user, _ in facts.fgraph.clients[x])
    alone = all(user is node or set(user.outputs) & rebuilt.keys() for user in users)
    facts.require(alone, "nothing else needs the unchecked value")
    return node.op(rebuilt[value], *conditions)


def _is_summed(x: Variable, facts: Evidence) -> bool:
    match facts.fgraph.clients[x]:
        case [(user, _)]:
            return isinstance(user.op, Sum) and user.out.type.ndim == 0
    return False


def _felt_in(value: Variable, suspects: list[Variable]) -> list[Variable]:
    felt = spoilers(value) if suspects else set()
    return [x for x in suspects if x in felt or felt.issuperset(nan_sources(x))]


def _split_tests(conditions: list[Variable]) -> tuple[list[Variable], list[Variable]]:
    """Return the tests that a number can fail, and what the others forbid to be NaN."""
    kept, suspects = [], []
    for test in _tests_in(conditions):
        if (needed := fails_only_on_nan(test)) is None:
            kept.append(test)
        else:
            suspects += needed
    return kept, suspects


def _checked(
    check: CheckAndRaise,
    value: Variable,
    tests: list[Variable],
    numbers: list[Variable],
) -> Variable:
    parts = [
        pt.all(test) if test.type.ndim else test for test in map(pt.as_tensor, tests)
    ]
    parts += map(has_no_nan, dict.fromkeys(numbers))
    return check(value, _conjunction(parts)) if parts else value


def _conjunction(parts: list[Variable]) -> Variable:
    return reduce(pt.and_, parts)


def _tests_in(conditions: list[Variable]) -> list[Variable]:
    """Return boolean tensors: the conditions hold if all of their entries are true."""
    tests: list[Variable] = []
    stack = conditions[::-1]
    while stack:
        x = stack.pop()
        inputs = x.owner.inputs if x.owner else []
        joins = made_by(x, (ScalarFromTensor, All, MakeVector)) or (
            operands(x, ps.AND) and x.type.ndim == 0
        )
        if made_by(x, Alloc) and static_size(x):
            joins, inputs = True, inputs[:1]
        boolean = all(v.type.dtype == "bool" for v in inputs) if joins else False
        if boolean and len(tests) + len(stack) < MAX_NODES:
            stack += inputs[::-1]
        else:
            tests.append(x)
    return tests


def _bound_from(test: Variable) -> tuple[Variable, Interval] | None:
    if not (sides := operands(test, (ps.GT, ps.GE, ps.LT, ps.LE))):
        return None
    greater, lesser = sides if operands(test, (ps.GT, ps.GE)) else sides[::-1]
    strict = operands(test, (ps.GT, ps.LT))
    if (bound := number_of(lesser)) is not None:
        x, interval = greater, Interval(nextafter(bound, inf) if strict else bound, inf)
    elif (bound := number_of(greater)) is not None:
        x, interval = (
            lesser,
            Interval(-inf, nextafter(bound, -inf) if strict else bound),
        )
    else:
        return None
    if x.type.dtype not in FLOATS or x.type.broadcastable != test.type.broadcastable:
        return None
    while made_by(x, Alloc) and static_size(x):
        x = x.owner.inputs[0]
    return x, interval


def _elementwise_frontier(value: Variable) -> list[Variable]:
    """Return where the elementwise expression that gives ``value`` begins."""
    frontier, seen, stack = [], {value}, [value]
    while stack:
        x = stack.pop()
        if made_by(x, Elemwise) and x.owner.nout == 1 and len(seen) < MAX_NODES:
            fresh = [v for v in dict.fromkeys(x.owner.inputs) if v not in seen]
            seen.update(fresh)
            stack += fresh
        else:
            frontier.append(x)
    return frontier
