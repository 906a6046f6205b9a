"""PyMC's checks on parameters: what they need not test, and what they establish."""

from functools import reduce
from math import inf, nextafter

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor
from pytensor.tensor.math import All, Any, Sum

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import (
    FLOATS,
    elementwise_operands,
    is_parameter_check,
    made_by,
    operands,
    static_size,
)
from rewrites.engine.rule import Stage, rule
from rewrites.rules.checks.nans import (
    fails_only_on_nan,
    has_no_nan,
    nan_sources,
    tested_for_nan,
    whose_nan_reaches,
)
from shape_infer.facts.ranges import Interval
from shape_infer.facts.walk import Walk

MAX_NODES = 200  # Of a condition, or of a checked expression, that are looked at.


@rule(pattern=pt.all(pt.vector("x", dtype="bool")), stages=[Stage.STABLE])
def all_of_scalars(x: Variable) -> Variable | None:
    """all([a, b, c]) -> a & b & c, which builds no array."""
    parts = x.owner.inputs if made_by(x, MakeVector) else []
    return reduce(pt.and_, parts) if {v.dtype for v in parts} == {"bool"} else None


@rule(All, Any, stages=[Stage.STABLE])
def check_before_broadcast(node: Apply, facts: Evidence) -> Variable | None:
    """all(alloc(x, n)) -> all(x), where n > 0, and the same for any."""
    [x] = node.inputs
    if not made_by(x, Alloc) or node.out.type.ndim:
        return None
    facts.require(facts.size(x) > 0)
    return type(node.op)(axis=None)(x.owner.inputs[0])


@rule(CheckAndRaise, stages=[Stage.STABLE])
def check_only_for_nan(node: Apply, facts: Evidence) -> Variable | None:
    """A check that every number passes only looks for NaN, where that is cheapest."""
    if not is_parameter_check(node.out):
        return None
    value, tests = node.inputs[0], _tests_in(node)
    kept, suspects = _split(tests, facts)
    if value in suspects or (_is_summed(node, facts) and _seen(suspects, value, facts)):
        return None  # The sum itself is cheaper still to look at.
    sources = list(dict.fromkeys(v for x in suspects for v in nan_sources(x, facts)))
    if tests and [tested_for_nan(x) for x in tests if x not in kept] == sources:
        return None
    return _checked(node.op, value, kept, sources)


@rule(Sum, stages=[Stage.STABLE])
def check_sum_for_nan(node: Apply, facts: Evidence) -> Variable | None:
    """Look for NaN in a sum, not in the parameters whose NaN would reach it."""
    [x] = node.inputs
    if not (is_parameter_check(x) and _is_summed(x.owner, facts)):
        return None
    check, value = x.owner.op, x.owner.inputs[0]
    kept, suspects = _split(_tests_in(x.owner), facts)
    if not (seen := _seen(suspects, value, facts)):
        return None
    others = [v for s in suspects if s not in seen for v in nan_sources(s, facts)]
    result = node.op(_checked(check, value, kept, others))
    return check(result, has_no_nan(result))


@rule(CheckAndRaise, stages=[Stage.STABLE])
def trust_checked_parameters(node: Apply, facts: Evidence) -> Variable | None:
    """Within a checked value, drop the switches that the check itself decides."""
    value, *conditions = node.inputs
    assumed: dict[Variable, Interval] = {}
    for test in _tests_in(node) if is_parameter_check(node.out) else ():
        if bound := _bound_from(test, facts):
            assumed[bound[0]] = bound[1] & assumed.get(*bound)
    if not assumed:
        return None
    ranges = facts.ranges.assuming(assumed)
    rebuilt: dict[Variable, Variable] = {}
    for x in Walk([value], elementwise_operands, MAX_NODES).steps:
        op, inputs = x.owner.op, [rebuilt.get(v, v) for v in x.owner.inputs]
        answer = ranges.holds(x.owner.inputs[0]) if op == pt.switch else None
        branch = None if answer is None else inputs[1 if answer else 2]
        if branch is not None and branch.broadcastable == x.broadcastable:
            rebuilt[x] = branch.astype(x.dtype)
        elif inputs != x.owner.inputs:
            rebuilt[x] = op(*inputs)
    if value not in rebuilt:
        return None
    users = (user for x in rebuilt for user in facts.users(x))
    alone = all(user is node or set(user.outputs) & rebuilt.keys() for user in users)
    facts.worth(alone, "nothing else needs the unchecked value")
    return node.op(rebuilt[value], *conditions)


def _is_summed(check: Apply, facts: Evidence) -> bool:
    user, *others = facts.users(check.out)
    return not others and isinstance(user.op, Sum) and user.out.type.ndim == 0


def _seen(suspects: list[Variable], value: Variable, facts: Evidence) -> list[Variable]:
    """Return the suspects whose NaN would show in a value."""
    shown = whose_nan_reaches([value], facts) if suspects else set()
    return [
        x for x in suspects if x in shown or shown.issuperset(nan_sources(x, facts))
    ]


def _split(tests: list[Variable], facts: Evidence) -> tuple[list, list]:
    """Return the tests that a number can fail, and what the others forbid to be NaN."""
    found = {test: fails_only_on_nan(test, facts) for test in tests}
    kept = [test for test, suspects in found.items() if suspects is None]
    return kept, [x for suspects in found.values() for x in suspects or ()]


def _checked(
    check: CheckAndRaise, value: Variable, tests: list, numbers: list[Variable]
) -> Variable:
    parts = [pt.all(test) if test.ndim else test for test in map(pt.as_tensor, tests)]
    parts += map(has_no_nan, dict.fromkeys(numbers))
    return check(value, reduce(pt.and_, parts)) if parts else value


def _tests_in(check: Apply) -> list[Variable]:
    """Return boolean tensors: the check passes if all of their entries are true."""

    def behind(x: Variable) -> list[Variable] | None:
        if made_by(x, Alloc) and static_size(x):
            inputs = x.owner.inputs[:1]
        elif made_by(x, (ScalarFromTensor, All, MakeVector)) or (
            operands(x, ps.AND) and x.type.ndim == 0
        ):
            inputs = x.owner.inputs
        else:
            return None
        return inputs if all(v.type.dtype == "bool" for v in inputs) else None

    return Walk(check.inputs[1:], behind, MAX_NODES).ends


def _bound_from(test: Variable, facts: Evidence) -> tuple[Variable, Interval] | None:
    if not (sides := operands(test, (ps.GT, ps.GE, ps.LT, ps.LE))):
        return None
    greater, lesser = sides if operands(test, (ps.GT, ps.GE)) else sides[::-1]
    strict = operands(test, (ps.GT, ps.LT))
    if (end := facts.number(lesser)) is not None:
        x, interval = greater, Interval(nextafter(end, inf) if strict else end, inf)
    elif (end := facts.number(greater)) is not None:
        x, interval = lesser, Interval(-inf, nextafter(end, -inf) if strict else end)
    else:
        return None
    if x.type.dtype not in FLOATS or x.type.broadcastable != test.type.broadcastable:
        return None
    while made_by(x, Alloc) and static_size(x):
        x = x.owner.inputs[0]
    return x, interval
