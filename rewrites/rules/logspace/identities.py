"""Fewer exponentials and logarithms. Where one overflowed, the true value results."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from rewrites.engine.cost import TRANSCENDENTAL, cost_per_entry
from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import (
    FLOATS,
    constant,
    elementwise_operands,
    factors,
    is_parameter_check,
    negated,
    operands,
    product,
)
from rewrites.engine.rule import Stage, rule
from rewrites.rules.logspace.exponentials import as_exponential, is_positive
from rewrites.rules.shape.alloc import broadcast_like

x, y, c = pt.vectors("x", "y", "c")


@rule(pattern=pt.log(x), stages=[Stage.STABLE])
def log_of_exponentials(x: Variable, node: Apply, facts: Evidence) -> Variable | None:
    """log(c * exp(a) / exp(b) ** 2) -> log(c) + a - 2 * b, for c > 0."""
    form = as_exponential([(x, 1)], facts)
    return form and broadcast_like(form.logarithm(), node.out, facts)


@rule(pattern=x**y, stages=[Stage.STABLE])
def power_of_exponentials(
    x: Variable, y: Variable, node: Apply, facts: Evidence
) -> Variable | None:
    """(c * exp(a)) ** k -> exp(k * (log(c) + a)), for c > 0."""
    is_costly = x.type == node.out.type and cost_per_entry(node) >= TRANSCENDENTAL
    if not (form := is_costly and as_exponential([(x, 1)], facts)):
        return None
    if (data := facts.data(y)) is not None and not np.isfinite(data).all():
        return None  # 1 ** inf and 1 ** NaN are 1.
    # 0 ** 0 is 1, but exp(0 * -inf) is NaN.
    facts.require(
        is_positive(y, facts) or 0 not in facts.range(y), "the power is not 0"
    )
    return broadcast_like(pt.exp(y * form.logarithm()), node.out, facts)


@rule(pt.mul, pt.true_div, pt.pow, pt.reciprocal, stages=[Stage.STABLE])
def merge_exponentials(node: Apply, facts: Evidence) -> Variable | None:
    """exp(a) ** 3 / exp(a) * sign(exp(a)) -> exp(2 * a)."""
    parts, [user, *others] = factors(node.out), facts.users(node.out)
    if not others and user.op in (pt.mul, pt.true_div) and len(parts) > 1:
        return None  # Wait for the whole product.
    alike = (part for part in parts if part[0].dtype == node.out.dtype)
    powers = [part for part in alike if is_positive(part[0], facts)]
    if not (form := powers and as_exponential(powers, facts)):
        return None
    if not (form.redundant or (len(parts) == 1 and [*form.multiples.values()] == [1])):
        return None
    merged = product([(form.value(), 1), *(p for p in parts if p not in powers)])
    return facts.cheapest(node.out, [broadcast_like(merged, node.out, facts)], least=0)


@rule(pattern=pt.sqr(c / x), stages=[Stage.STABLE])
def square_of_exponential(
    c: Variable, x: Variable, node: Apply, facts: Evidence
) -> Variable | None:
    """(c / exp(a)) ** 2 -> exp(2 * log|c| - 2 * a), which its gradient can reuse."""
    is_whole = x.type.in_same_class(node.out.type) and not all(x.broadcastable)
    if x.dtype != "float64" or not is_whole or (data := facts.data(c)) is None:
        return None
    if (form := as_exponential([(x, 1)], facts)) is None:
        return None
    with np.errstate(divide="ignore"):
        square = pt.exp(2 * (np.log(np.abs(data.astype(float))) - form.logarithm()))
    return facts.cheapest(node.out, [broadcast_like(square, node.out, facts)], least=0)


@rule(pattern=x > 0, stages=[Stage.STABLE])
def exponential_is_positive(
    x: Variable, node: Apply, facts: Evidence
) -> Variable | None:
    """exp(a) > 0 -> a > t, where t is the point of underflow."""
    if all(x.broadcastable) or (form := as_exponential([(x, 1)], facts)) is None:
        return None
    # Half of the least positive float rounds to 0.
    least = np.log(float(np.finfo(x.dtype).smallest_subnormal)) - np.log(2)
    return broadcast_like(form.logarithm() > constant(least, x.dtype), node.out, facts)


@rule(pattern=pt.log1mexp(y), stages=[Stage.STABLE])
def complement_of_complement(y: Variable, facts: Evidence) -> Variable | None:
    """log1mexp(log1mexp(x)) -> x, for x <= 0. A check between the two stays."""
    inner, *conditions = y.owner.inputs if is_parameter_check(y) else [y]
    match operands(inner, ps.Log1mexp):
        case [x] if x.dtype in FLOATS:
            facts.require(facts.range(x).high <= 0, "the argument is not positive")
            if inner is y:
                return x
            # PyMC makes -inf of a failed check, and the complement of that is 0.
            checked = y.owner.op(constant(0, x.dtype), *conditions)
            return pt.switch(checked < 0, 0, x)
    return None


@rule(
    pattern=[pt.softplus(x) - pt.softplus(y), -pt.softplus(y) - -pt.softplus(x)],
    stages=[Stage.STABLE],
)
def difference_of_softpluses(x: Variable, y: Variable, node: Apply) -> Variable | None:
    """softplus(x) - softplus(-x) -> x."""
    is_opposite = negated(x) is y or negated(y) is x
    return x if is_opposite and x.dtype == node.out.dtype else None


@rule(pattern=pt.switch(c, x, y), stages=[Stage.STABLE])
def one_function_for_both_branches(
    c: Variable, x: Variable, y: Variable, node: Apply, facts: Evidence
) -> Variable | None:
    """switch(c, f(x), f(y)) -> f(switch(c, x, y)), as in a Bernoulli likelihood."""
    steps: list[tuple[Apply, int]] = []
    while not steps or cost_per_entry(steps[-1][0]) < TRANSCENDENTAL:
        if (found := _only_difference(x, y, node.out, facts)) is None:
            return None
        steps.append((x.owner, found[0]))
        _, x, y = found
    result = pt.switch(c, x, y)
    if (mask := facts.data(c)) is not None and x.dtype in FLOATS:
        for v, other, sign in ((x, y, 1), (y, x, -1)):
            if negated(other) is v:
                result = constant(np.where(mask, sign, -sign), x.dtype) * v
    for step, position in reversed(steps):
        result = step.op(*step.inputs[:position], result, *step.inputs[position + 1 :])
    return result


def _only_difference(
    a: Variable, b: Variable, out: Variable, facts: Evidence
) -> tuple[int, Variable, Variable] | None:
    """Return the one operand in which two full-size, unshared elementwise ops differ."""
    ours, theirs = elementwise_operands(a), elementwise_operands(b)
    if not (ours and theirs and a.owner.op == b.owner.op and len(ours) == len(theirs)):
        return None
    if len(facts.users(a)) > 1 or len(facts.users(b)) > 1:
        return None
    commutes = getattr(a.owner.op.scalar_op, "commutative", False)
    for order in (theirs, theirs[::-1])[: 2 if commutes else 1]:
        pairs = enumerate(zip(ours, order, strict=True))
        match [(position, x, y) for position, (x, y) in pairs if x is not y]:
            case [(_, x, y) as found] if x.type == y.type:
                return found if x.broadcastable == out.broadcastable else None
    return None
