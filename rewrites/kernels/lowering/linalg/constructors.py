"""Matrices that are 0 away from their diagonal."""

import itertools

from pytensor.graph import Apply, Op
from pytensor.tensor import basic
from pytensor.tensor.linalg.constructors import BlockDiagonal

from rewrites.kernels.ir.expr import INDEX, ZERO, Expr, Index, cast, literal, select
from rewrites.kernels.ir.statements import Store
from rewrites.kernels.ir.tensor import Along, Computed, Formula, Strided, Tensor, scalar
from rewrites.kernels.lowering.batches import batch_ndim, common_batch, lower_batched
from rewrites.kernels.lowering.context import Context, lower
from rewrites.kernels.lowering.layout import checked_length, section


@lower.register(basic.Eye)
def _eye(
    op: basic.Eye, node: Apply, ctx: Context, n: Tensor, m: Tensor, k: Tensor
) -> Tensor:
    shape, offset = (
        (checked_length(n.item(), ctx), checked_length(m.item(), ctx)),
        cast(k.item(), INDEX),
    )
    return Formula(op.dtype, shape, lambda i: cast(i[1].eq(i[0] + offset), op.dtype))


@lower_batched(basic.AllocDiag)
def _on_diagonal(op: basic.AllocDiag, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    batch = batch_ndim(node)
    n, first, second = x.shape[-1] + abs(op.offset), batch + op.axis1, batch + op.axis2
    shape = list(x.shape[:-1])
    shape.insert(first, n)
    shape.insert(second, n)
    axes = [Along(i) for i in range(len(shape) - 2)]
    axes.insert(first, Along(len(shape) - 2, literal(max(-op.offset, 0))))
    axes.insert(second, Along(len(shape) - 2, literal(max(op.offset, 0))))
    zeros = scalar(literal(0, x.dtype)).broadcast(tuple(shape))

    def entry(index: Index) -> Expr | None:
        i, j = index[first], index[second]
        if op.offset or x.shape[-1].value is None:
            return None
        rest = (p for axis, p in enumerate(index) if axis not in (first, second))
        return select(i.eq(j), x.at((*rest, i)), 0)

    def whole(target: Strided) -> list[Store]:
        fill = zeros.write(target)
        return fill + target.view(x.shape, axes).assign(x, after=fill)

    return Computed(x.dtype, tuple(shape), [x], entry, whole)


@lower_batched(BlockDiagonal)
def _block_diagonal(op: Op, node: Apply, ctx: Context, *inputs: Tensor) -> Tensor:
    blocks, dtype = common_batch(ctx, 2, *inputs), node.outputs[0].type.dtype
    *tops, height = itertools.accumulate((x.shape[-2] for x in blocks), initial=ZERO)
    *lefts, width = itertools.accumulate((x.shape[-1] for x in blocks), initial=ZERO)
    shape = (*blocks[0].shape[:-2], height, width)

    def whole(target: Strided) -> list[Store]:
        fill = scalar(literal(0, dtype)).broadcast(shape).write(target)
        stores = list(fill)
        for x, top, left in zip(blocks, tops, lefts, strict=True):
            rows = section(target, len(shape) - 2, top, x.shape[-2])
            stores += section(rows, len(shape) - 1, left, x.shape[-1]).assign(
                x, after=fill
            )
        return stores

    return Computed(dtype, shape, blocks, whole=whole)
