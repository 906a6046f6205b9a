"""Ops that make, rearrange or measure tensors."""

import itertools

from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.tensor import basic
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.type import discrete_dtypes

from rewrites.kernels.ir.domain import long_axes, static_size
from rewrites.kernels.ir.expr import (
    INDEX,
    ONE,
    ZERO,
    Expr,
    Index,
    cast,
    divide_floor,
    literal,
    maximum,
    minimum,
    product,
    select,
)
from rewrites.kernels.ir.statements import Store
from rewrites.kernels.ir.tensor import (
    Along,
    Computed,
    Formula,
    Reshaped,
    Strided,
    Tensor,
    scalar,
)
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.elemwise import convert


def _integers(variable: Variable, vector: Tensor, count: int) -> list[Expr]:
    """Lengths are compiled in, unlike other constants: loops and strides rest on them."""
    if isinstance(variable, Constant):
        return [literal(int(n)) for n in variable.data.flat]
    return [cast(vector.flat(literal(i)), INDEX) for i in range(count)]


def checked_length(value: Expr, ctx: Context) -> Expr:
    length = cast(value, INDEX)
    ctx.require(length >= 0, ValueError, "negative dimensions are not allowed")
    return maximum(length, 0)


def section[T: Tensor](x: T, axis: int, start: Expr, length: Expr) -> T:
    axes = [Along(i, start if i == axis else ZERO) for i in range(len(x.shape))]
    return x.view((*x.shape[:axis], length, *x.shape[axis + 1 :]), axes)  # type: ignore[return-value]


def join(pieces: list[Tensor], axis: int, dtype: str, ctx: Context) -> Tensor:
    *starts, total = itertools.accumulate((x.shape[axis] for x in pieces), initial=ZERO)
    joined = tuple(
        total if i == axis else ctx.same(*lengths)
        for i, lengths in enumerate(zip(*(x.shape for x in pieces), strict=True))
    )
    across = [None if i == axis else length for i, length in enumerate(joined)]
    pieces = [convert(ctx.specify(x, across), dtype) for x in pieces]

    def entry(index: Index) -> Expr | None:
        for x, start in zip(pieces, starts, strict=True):
            within = index[axis] - start
            if (within < x.shape[axis]).value is None:
                break
            if (within < x.shape[axis]).value:
                return x.at((*index[:axis], within, *index[axis + 1 :]))
        return None

    def whole(target: Strided) -> list[Store]:
        return [
            store
            for x, start in zip(pieces, starts, strict=True)
            for store in x.write(section(target, axis, start, x.shape[axis]))
        ]

    return Computed(dtype, joined, pieces, entry, whole)


def _vector(entries: list[Tensor], dtype: str, ctx: Context) -> Tensor:
    if not entries:
        return scalar(literal(0, dtype)).broadcast((ZERO,))
    return join([x.broadcast((ONE,)) for x in entries], 0, dtype, ctx)


@lower.register(basic.Join)
def _join(op: basic.Join, node: Apply, ctx: Context, *pieces: Tensor) -> Tensor:
    return join(list(pieces), op.axis, node.outputs[0].type.dtype, ctx)


@lower.register(basic.MakeVector)
def _make_vector(
    op: basic.MakeVector, node: Apply, ctx: Context, *entries: Tensor
) -> Tensor:
    return _vector(list(entries), op.dtype, ctx)


@lower.register(basic.Split)
def _split(
    op: basic.Split, node: Apply, ctx: Context, x: Tensor, sizes: Tensor
) -> list[Tensor]:
    ctx.same(sizes.shape[0], literal(op.len_splits))
    lengths = [
        checked_length(size, ctx)
        for size in _integers(node.inputs[1], sizes, op.len_splits)
    ]
    *starts, total = itertools.accumulate(lengths, initial=ZERO)
    ctx.same(x.shape[op.axis], total)
    return [section(x, op.axis, *span) for span in zip(starts, lengths, strict=True)]


@lower.register(DimShuffle)
def _dimshuffle(op: DimShuffle, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    for axis in op.drop:
        ctx.same(x.shape[axis], ONE)
    return x.transpose([None if axis == "x" else axis for axis in op.new_order])


@lower.register(basic.ExtractDiag)
def _diagonal(op: basic.ExtractDiag, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    starts = {
        op.axis1: literal(max(-op.offset, 0)),
        op.axis2: literal(max(op.offset, 0)),
    }
    length = minimum(*(x.shape[axis] - start for axis, start in starts.items()))
    kept = [axis for axis in range(len(x.shape)) if axis not in starts]
    axes = [
        Along(len(kept), starts[axis]) if axis in starts else Along(kept.index(axis))
        for axis in range(len(x.shape))
    ]
    return x.view((*(x.shape[axis] for axis in kept), maximum(length, 0)), axes)


@lower.register(Reshape)
def _reshape(
    op: Reshape, node: Apply, ctx: Context, x: Tensor, wanted: Tensor
) -> Tensor:
    given, size = _integers(node.inputs[1], wanted, op.ndim), product(x.shape)
    missing, _ = divide_floor(size, product(select(n < 0, 1, n) for n in given))
    lengths = tuple(select(n < 0, missing, n) for n in given)
    ctx.same(size, product(lengths))
    old, new = long_axes(x.shape), long_axes(lengths)
    if len(old) == len(new) == 1:
        return x.transpose([old[0] if i in new else None for i in range(op.ndim)])
    return Reshaped(x, lengths)


@lower.register(SpecifyShape)
def _specify_shape(
    op: Op, node: Apply, ctx: Context, x: Tensor, *given: Tensor
) -> Tensor:
    lengths = (cast(length.item(), INDEX) for length in given)
    known = [
        next(lengths) if hasattr(var.type, "dtype") else None for var in node.inputs[1:]
    ]
    return ctx.specify(x, known)


@lower.register(Shape)
def _shape(op: Op, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    return _vector([scalar(length) for length in x.shape], INDEX, ctx)


@lower.register(Shape_i)
def _shape_i(op: Shape_i, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    return scalar(x.shape[op.i])


@lower.register(basic.Alloc)
def _alloc(
    op: Op, node: Apply, ctx: Context, value: Tensor, *lengths: Tensor
) -> Tensor:
    return ctx.fit(
        value, tuple(checked_length(length.item(), ctx) for length in lengths)
    )


@lower.register(basic.AllocEmpty)
def _alloc_empty(
    op: basic.AllocEmpty, node: Apply, ctx: Context, *lengths: Tensor
) -> Tensor:
    shape = tuple(checked_length(length.item(), ctx) for length in lengths)
    return _Unfilled(op.dtype, shape, lambda index: literal(0, op.dtype))


class _Unfilled(Formula):
    """Zeros, unless it is large: a while loop may use little of the room for its trace."""

    def write(self, target: Strided) -> list[Store]:
        # A buffer that large is on the heap, where LLVM presumes nothing of its entries.
        is_large = static_size(self.shape) > 2**13
        return (
            [] if is_large else scalar(self.item()).broadcast(self.shape).write(target)
        )

    def item(self) -> Expr:
        return literal(0, self.dtype)


@lower.register(basic.ARange)
def _arange(op: basic.ARange, node: Apply, ctx: Context, *bounds: Tensor) -> Tensor:
    if any(x.dtype not in discrete_dtypes for x in bounds):
        raise UnsupportedError(op)
    start, stop, step = (cast(x.item(), INDEX) for x in bounds)
    if not step.value:
        raise UnsupportedError(op)
    length = range_length(start, stop, step.value)
    return Formula(
        op.dtype, (length,), lambda index: cast(index[0] * step + start, op.dtype)
    )


def range_length(start: Expr, stop: Expr, step: int) -> Expr:
    span = stop - start if step > 0 else start - stop
    return maximum(divide_floor(span + (abs(step) - 1), abs(step))[0], 0)
