"""Sums, products, extremes and their running forms."""

import itertools
from collections.abc import Sequence
from functools import partial, reduce

import pytensor.scalar as ps
from pytensor.graph import Apply
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.extra_ops import CumOp

from rewrites.kernels.ir.domain import SHORT, long_axes, unrolled_axes
from rewrites.kernels.ir.expr import (
    ZERO,
    Expr,
    Index,
    binary,
    cast,
    identity,
    literal,
    product,
    select,
)
from rewrites.kernels.ir.statements import Store
from rewrites.kernels.ir.tensor import (
    Along,
    Computed,
    Reshaped,
    Strided,
    Tensor,
    scalar,
)
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.elemwise import Either, Pointwise, convert
from rewrites.kernels.lowering.recurrence import Recurrence, row

_COMBINES = {
    ps.Add: "add",
    ps.Mul: "mul",
    ps.Maximum: "max",
    ps.Minimum: "min",
    ps.AND: "and",
    ps.OR: "or",
    ps.XOR: "xor",
}


def reduction(
    x: Tensor, axes: Sequence[int], combine: str, limit: int = SHORT
) -> Tensor:
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    shape = tuple(x.shape[axis] for axis in kept)
    start = identity(combine, x.dtype)

    def entry(index: Index) -> Expr:
        outer = iter(index)
        choices = [
            [next(outer)] if axis in kept else [literal(i) for i in range(n.value)]
            for axis, n in enumerate(x.shape)
        ]
        terms = [x.at(position) for position in itertools.product(*choices)]
        return reduce(partial(binary, combine), terms or [start])

    def whole(target: Strided) -> list[Store]:
        fill = scalar(start).broadcast(shape).write(target)
        spread = target.view(x.shape, [Along(axis) for axis in kept])
        return fill + spread.assign(x, combine, fill, limit)

    if set(axes) <= set(unrolled_axes(x.shape)):
        return Computed(x.dtype, shape, [x], entry=entry)
    return Computed(x.dtype, shape, [x], whole=whole)


def _total(x: Tensor, combine: str, dtype: str) -> Expr:
    """Reduce each side of a switch, which then need not wait for its condition.

    A likelihood is often switched on a check of all of its rows.
    """
    if isinstance(x, Either):
        condition, *sides = x.inputs
        totals = [
            _total(convert(s, x.dtype).broadcast(x.shape), combine, dtype)
            for s in sides
        ]
        return select(cast(condition.item(), "bool"), *totals)
    return reduction(convert(x, dtype), range(len(x.shape)), combine).item()


@lower.register(CAReduce)
def _reduce(op: CAReduce, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    if (combine := _COMBINES.get(type(op.scalar_op))) is None:
        raise UnsupportedError(op)
    dtype = node.outputs[0].type.dtype
    working = op.acc_dtype or dtype
    axes = range(len(x.shape)) if op.axis is None else op.axis
    if combine in ("max", "min") and not getattr(op, "initial", False):
        for axis in axes:
            ctx.require(
                x.shape[axis] > 0, ValueError, f"an empty axis has no {combine}imum"
            )
    if len(axes) == len(x.shape):
        return scalar(cast(_total(x, combine, working), dtype))
    return convert(reduction(convert(x, working), axes, combine), dtype)


@lower.register(CumOp)
def _cumulative(op: CumOp, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    axis, combine = op.axis, op.mode
    if x.dtype not in ("float32", "float64", "int64", "uint64"):
        raise UnsupportedError(op)  # PyTensor's backends differ on what overflows.
    if axis in unrolled_axes(x.shape):

        def entry(index: Index) -> Expr | None:
            if index[axis].value is None:
                return None
            before = [
                x.at((*index[:axis], literal(i), *index[axis + 1 :]))
                for i in range(index[axis].value + 1)
            ]
            return reduce(partial(binary, combine), before)

        return Computed(x.dtype, x.shape, [x], entry=entry)

    # One loop walks the earlier axes too, and starts afresh for each of their entries.
    length, start = x.shape[axis], identity(combine, x.dtype)
    source = Reshaped(x, (product(x.shape[: axis + 1]), *x.shape[axis + 1 :])).stored()
    loop = Recurrence(source.shape[0], [source], [length])
    term = row(source, loop.counter)
    total = loop.variable(scalar(start).broadcast(term.shape))
    is_first = literal(False, "bool")
    if long_axes(x.shape[:axis]):
        position = loop.variable(scalar(ZERO))
        is_first, following = position.item().eq(0), position.item() + 1
        loop.update(position, scalar(select(following < length, following, 0)).copy())

    def step(before: Expr, own: Expr) -> Expr:
        return binary(combine, select(is_first, start, before), own)

    new = Pointwise(step, x.dtype, term.shape, [total, term]).copy()
    loop.update(total, new)
    return Reshaped(loop.stack(new), x.shape).stored()
