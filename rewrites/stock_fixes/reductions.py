"""Stock rewrites of reductions that forget that an axis may be empty."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.math import Max, Min, Prod, Sum

from rewrites.engine.evidence import Evidence
from rewrites.stock_fixes.wrapping import corrects


def _identity_if_empty(
    node: Apply, result: Variable, facts: Evidence
) -> list[Variable]:
    [x], [out] = node.inputs, node.outputs
    axes = range(x.type.ndim) if node.op.axis is None else node.op.axis
    doubtful = [k for k in axes if not facts.proves(facts.shape(x)[k] > 0)]
    if not doubtful:
        return [result]
    is_empty = pt.eq(
        pt.mul(1, *(facts.variable(facts.shape(x)[k]) for k in doubtful)), 0
    )
    identity = np.asarray(node.op.scalar_op.identity).astype(out.type.dtype)
    return [pt.switch(is_empty, identity, result).astype(out.type.dtype)]


def _is_finite(variable: Variable) -> bool:
    if variable.type.dtype[0] in "iub":
        return True
    return isinstance(variable, Constant) and bool(np.isfinite(variable.data).all())


@corrects("local_careduce_of_alloc")
def reduce_empty_alloc(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """``all`` of no zeros is true, and the sum of no infinities is 0."""
    value = node.inputs[0].owner.inputs[0]
    is_arithmetic = isinstance(node.op, Sum | Prod)
    if isinstance(node.op, Max | Min) or (is_arithmetic and _is_finite(value)):
        return proposed
    return _identity_if_empty(node, proposed[0], facts)


@corrects("local_sum_prod_of_mul_or_div")
def factor_out_of_empty(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """``c * sum(x)`` is NaN for an infinite `c` and an empty `x`; ``sum(c * x)`` is 0."""
    product = node.inputs[0].owner
    factors = [x for x in product.inputs if any(x.type.broadcastable)]
    if product.op == pt.mul and all(map(_is_finite, factors)):
        return proposed
    return _identity_if_empty(node, proposed[0], facts)
