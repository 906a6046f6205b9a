"""Broadcasts that only the call decides."""

from pytensor.graph import Apply

from rewrites.guard.stretch import Stretch
from rewrites.kernels.ir.expr import INDEX, Expr, Index, cast, maximum, stretched
from rewrites.kernels.ir.tensor import Formula, Tensor
from rewrites.kernels.lowering.context import Context, lower


@lower.register(Stretch)
def _stretch(
    op: Stretch, node: Apply, ctx: Context, x: Tensor, length: Tensor, *tokens: Tensor
) -> Tensor:
    m, n = x.shape[op.axis], cast(length.item(), INDEX)
    is_full = m.eq(n)
    ctx.require(is_full | (m.eq(1) & (n >= 0)), ValueError, "lengths do not broadcast")

    def entry(index: Index) -> Expr:
        return x.at(op.resized(index, stretched(index[op.axis], is_full)))

    return Formula(x.dtype, op.resized(x.shape, maximum(n, 0)), entry, [x])
