"""Fewer exponentials and logarithms. Where one overflowed, the true value results."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.elemwise import Elemwise

from rewrites.algebra.cost import TRANSCENDENTAL, cost_per_entry, saving
from rewrites.algebra.exponentials import (
    as_exponential,
    is_positive,
    product_as_exponential,
)
from rewrites.algebra.match import (
    FLOATS,
    constant,
    data_of,
    factors,
    is_parameter_check,
    made_by,
    negated,
    number_of,
    operands,
    product,
    squared,
)
from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from rewrites.rules.alloc import broadcast_like
from shape_infer.facts.ranges import Ranges


@rule(pt.log, stages=[Stage.STABLE])
def log_of_exponentials(node: Apply, facts: Evidence) -> Variable | None:
    """log(c * exp(a) / exp(b) ** 2) -> log(c) + a - 2 * b, for c > 0."""
    [x] = node.inputs
    if x.type.dtype not in FLOATS or (form := as_exponential(x)) is None:
        return None
    return broadcast_like(form.logarithm(x.type.dtype), node.out, facts)


@rule(pt.pow, stages=[Stage.STABLE])
def power_of_exponentials(node: Apply, facts: Evidence) -> Variable | None:
    """(c * exp(a)) ** k -> exp(k * (log(c) + a)), for c > 0."""
    base, power = node.inputs
    if base.type != node.out.type or base.type.dtype not in FLOATS:
        return None
    if cost_per_entry(node) < TRANSCENDENTAL or (form := as_exponential(base)) is None:
        return None
    if (data := data_of(power)) is not None and not np.isfinite(data).all():
        return None  # 1 ** inf and 1 ** NaN are 1.
    # 0 ** 0 is 1, but exp(0 * -inf) is NaN.
    facts.require(is_positive(power) or 0 not in Ranges()(power), "the power is not 0")
    return broadcast_like(
        pt.exp(power * form.logarithm(base.type.dtype)), node.out, facts
    )


@rule(pt.mul, pt.true_div, pt.pow, pt.reciprocal, stages=[Stage.STABLE])
def merge_exponentials(node: Apply, facts: Evidence) -> Variable | None:
    """exp(a) ** 3 / exp(a) * sign(exp(a)) -> exp(2 * a)."""
    x = node.out
    if x.type.dtype not in FLOATS:
        return None
    match facts.fgraph.clients[x]:
        case [(user, _)] if user.op in (pt.mul, pt.true_div) and len(factors(x)) > 1:
            return None  # Wait for the whole product.
    parts = factors(x)
    powers = [
        (part, power)
        for part, power in parts
        if part.type.dtype == x.type.dtype and is_positive(part)
    ]
    if not powers or (form := product_as_exponential(powers)) is None:
        return None
    if not (
        form.redundant or (len(parts) == 1 and list(form.multiples.values()) == [1])
    ):
        return None
    rest = [part for part in parts if part not in powers]
    result = broadcast_like(product([(form.value(x.type.dtype), 1), *rest]), x, facts)
    facts.require(saving(facts.fgraph, x, result) > 0, "it saves work")
    return result


@rule(pt.sqr, pt.pow, stages=[Stage.STABLE])
def square_of_exponential(node: Apply, facts: Evidence) -> Variable | None:
    """(c / exp(a)) ** 2 -> exp(2 * log|c| - 2 * a), which its gradient can reuse."""
    x = squared(node.out)
    if x is None or x.type.dtype != "float64":
        return None
    match operands(x, ps.TrueDiv):
        case [c, scale] if scale.type.in_same_class(x.type):
            data, form = data_of(c), as_exponential(scale)
        case _:
            return None
    if data is None or form is None or all(x.type.broadcastable):
        return None
    with np.errstate(divide="ignore"):
        size = constant(np.log(np.abs(data.astype(float))))
    result = broadcast_like(pt.exp(2 * (size - form.logarithm("float64"))), x, facts)
    facts.require(saving(facts.fgraph, node.out, result) > 0, "it saves work")
    return result


@rule(pt.gt, stages=[Stage.STABLE])
def exponential_is_positive(node: Apply, facts: Evidence) -> Variable | None:
    """exp(a) > 0 -> a > t, where t is the point of underflow."""
    x, zero = node.inputs
    if x.type.dtype not in FLOATS or number_of(zero) != 0:
        return None
    if all(x.type.broadcastable) or (form := as_exponential(x)) is None:
        return None
    # Half of the least positive float rounds to 0.
    underflow = np.log(float(np.finfo(x.type.dtype).smallest_subnormal)) - np.log(2)
    return broadcast_like(
        form.logarithm(x.type.dtype) > constant(underflow), node.out, facts
    )


@rule(pt.log1mexp, stages=[Stage.STABLE])
def complement_of_complement(node: Apply, facts: Evidence) -> Variable | None:
    """log1mexp(log1mexp(x)) -> x, for x <= 0. A check between the two stays."""
    [inner] = node.inputs
    check = inner.owner if is_parameter_check(inner) else None
    match operands(check.inputs[0] if check else inner, ps.Log1mexp):
        case [x] if x.type.dtype in FLOATS:
            facts.require(Ranges()(x).high <= 0, "the argument is not positive")
            return check.op(x, *check.inputs[1:]) if check else x
    return None


@rule(pt.sub, pt.add, stages=[Stage.STABLE])
def difference_of_softpluses(node: Apply, facts: Evidence) -> Variable | None:
    """softplus(x) - softplus(-x) -> x."""
    if len(node.inputs) != 2:
        return None
    arguments = {}
    for x, sign in zip(node.inputs, (1, 1 if node.op == pt.add else -1), strict=True):
        if (opposite := negated(x)) is not None:
            x, sign = opposite, -sign
        arguments[sign] = operands(x, ps.Softplus)
    match arguments:
        case {1: [x], -1: [y]} if negated(x) is y or negated(y) is x:
            return x if x.type.dtype == node.out.type.dtype else None
    return None


@rule(pt.switch, stages=[Stage.STABLE])
def one_function_for_both_branches(node: Apply, facts: Evidence) -> Variable | None:
    """switch(c, f(a), f(b)) -> f(switch(c, a, b)), as in a Bernoulli likelihood."""
    condition, a, b = node.inputs
    steps = []
    while (position := _only_difference(a, b, node.out, facts)) is not None:
        steps.append((a.owner, position))
        a, b = a.owner.inputs[position], b.owner.inputs[position]
        if cost_per_entry(steps[-1][0]) >= TRANSCENDENTAL:
            break
    else:
        return None
    result = pt.switch(condition, a, b)
    if (mask := data_of(condition)) is not None and a.type.dtype in FLOATS:
        for x, other, sign in ((a, b, 1), (b, a, -1)):
            if negated(other) is x:
                result = constant(np.where(mask, sign, -sign).astype(a.type.dtype)) * x
    for step, position in reversed(steps):
        result = step.op(*step.inputs[:position], result, *step.inputs[position + 1 :])
    return result


def _only_difference(
    a: Variable, b: Variable, out: Variable, facts: Evidence
) -> int | None:
    """Return the one input in which two full-size, unshared elementwise ops differ."""
    if not (made_by(a, Elemwise) and made_by(b, Elemwise) and a.owner.op == b.owner.op):
        return None
    if a.owner.nout > 1 or a.owner.nin != b.owner.nin:
        return None
    if any(len(facts.fgraph.clients[x]) > 1 for x in (a, b)):
        return None
    pairs = enumerate(zip(a.owner.inputs, b.owner.inputs, strict=True))
    match [(position, x, y) for position, (x, y) in pairs if x is not y]:
        case [(position, x, y)] if x.type == y.type:
            return position if x.type.broadcastable == out.type.broadcastable else None
    return None
