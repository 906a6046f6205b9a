"""Slices, gathers, and the writes into them."""

from collections.abc import Sequence

import numpy as np
from pytensor.graph import Apply, Op
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    unflatten_index_variables,
)

from rewrites.kernels.ir.domain import points, static_size
from rewrites.kernels.ir.expr import (
    INDEX,
    ONE,
    ZERO,
    Expr,
    Index,
    Shape,
    cast,
    literal,
    maximum,
    minimum,
    select,
)
from rewrites.kernels.ir.statements import Store, loop_indices
from rewrites.kernels.ir.tensor import Along, Computed, Strided, Tensor, scalar
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.elemwise import convert
from rewrites.kernels.lowering.layout import range_length
from rewrites.kernels.lowering.reductions import reduction

TALLY_COPIES, MAX_TALLY_BINS = 4, 256


def _wrap(position: Expr, length: Expr) -> Expr:
    return select(position < 0, position + length, position)


def _position(value: Expr, length: Expr) -> Expr:
    """Where an index points."""
    position = cast(value, INDEX)
    if not value.dtype.startswith("uint"):
        position = _wrap(position, length)
    if position.step == 0:
        # This is read ahead of the innermost loop, even if that turns out empty.
        position = maximum(minimum(position, length - 1), 0)
    return position


def _slice(entry: slice, length: Expr) -> tuple[Expr, int, Expr]:
    """The start, step and length of a slice of scalar tensors."""
    start, stop, step = (
        None if bound is None else cast(bound.item(), INDEX)
        for bound in (entry.start, entry.stop, entry.step)
    )
    stride = 1 if step is None else step.value
    if not stride or abs(stride) > 2**31:
        raise UnsupportedError(entry)
    if stride > 0:
        first = ZERO if start is None else maximum(_wrap(start, length), 0)
        end = (
            length if stop is None else minimum(maximum(_wrap(stop, length), 0), length)
        )
    else:
        first = (
            length - 1
            if start is None
            else minimum(maximum(_wrap(start, length), -1), length - 1)
        )
        end = (
            literal(-1)
            if stop is None
            else minimum(maximum(_wrap(stop, length), -1), length)
        )
    return first, stride, range_length(first, end, stride)


class _Window:
    """What slices and single positions select. Other indices keep their whole axis."""

    def __init__(self, op: Op, x: Tensor, indices: Sequence[Tensor], ctx: Context):
        entries = list(unflatten_index_variables(indices, op.idx_list))
        entries += [slice(None)] * (len(x.shape) - len(entries))
        is_basic = isinstance(op, Subtensor | IncSubtensor)
        self.arrays: dict[int, Tensor] = {}
        self.axes: list[Along] = []
        shape: list[Expr] = []
        if any(index.dtype == "bool" for index in indices):
            raise UnsupportedError(op)
        for entry, length in zip(entries, x.shape, strict=True):
            if isinstance(entry, slice):
                start, step, count = _slice(entry, length)
                self.axes.append(Along(len(shape), start, step))
                shape.append(count)
            elif is_basic:
                position = _wrap(cast(entry.item(), INDEX), length)
                in_range = (position >= 0) & (position < length)
                check = ctx.require(in_range, IndexError, "index out of bounds")
                self.axes.append(
                    Along(None, position if in_range.value else check.guard(position))
                )
            else:
                self.arrays[len(shape)] = entry
                self.axes.append(Along(len(shape)))
                shape.append(length)
        self.shape = tuple(shape)


class _Gather:
    """NumPy's advanced indexing of a window, as a map between indices."""

    def __init__(self, window: _Window, ctx: Context):
        if not (window.arrays and ctx.trusts_indices):
            raise UnsupportedError(window)
        self.window = window
        self.group = ctx.common_shape([x.shape for x in window.arrays.values()])
        self.arrays = {
            axis: x.broadcast(self.group) for axis, x in window.arrays.items()
        }
        axes = list(self.arrays)
        self.first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
        sliced = [n for axis, n in enumerate(window.shape) if axis not in self.arrays]
        self.shape = (*sliced[: self.first], *self.group, *sliced[self.first :])

    def source(self, index: Index) -> Index:
        """The index into the window that an index into the result stands for."""
        end = self.first + len(self.group)
        sliced = iter(index[: self.first] + index[end:])
        return tuple(
            _position(self.arrays[axis].at(index[self.first : end]), length)
            if axis in self.arrays
            else next(sliced)
            for axis, length in enumerate(self.window.shape)
        )


@lower.register(Subtensor)
def _subtensor(
    op: Op, node: Apply, ctx: Context, x: Tensor, *indices: Tensor
) -> Tensor:
    window = _Window(op, x, indices, ctx)
    return x.view(window.shape, window.axes)


@lower.register(AdvancedSubtensor)
def _gather(op: Op, node: Apply, ctx: Context, x: Tensor, *indices: Tensor) -> Tensor:
    window = _Window(op, x, indices, ctx)
    gather, source = _Gather(window, ctx), x.view(window.shape, window.axes)
    inputs = [source, *gather.arrays.values()]
    return Computed(
        x.dtype, gather.shape, inputs, lambda i: source.at(gather.source(i))
    )


def _combination(op: Op, x: Tensor, y: Tensor) -> str | None:
    if op.set_instead_of_inc:
        return None
    if not np.can_cast(y.dtype, x.dtype, "same_kind"):
        raise UnsupportedError(op)
    return "add"


def _blockers(earlier: list[Store], combine: str | None) -> list[Store]:
    """Additions commute, so a chain of them may share a loop."""
    return [store for store in earlier if not (combine and store.combine == combine)]


@lower.register(IncSubtensor)
def _inc_subtensor(
    op: Op, node: Apply, ctx: Context, x: Tensor, y: Tensor, *indices: Tensor
) -> Tensor:
    window, combine = _Window(op, x, indices, ctx), _combination(op, x, y)
    y = ctx.fit(convert(y, x.dtype), window.shape)

    def entry(index: Index) -> Expr | None:
        """Only where it is known now whether the entry lies in the window."""
        inner = []
        for position, along, length in zip(index, window.axes, x.shape, strict=True):
            count = ONE if along.axis is None else window.shape[along.axis]
            if along.start is ZERO and along.step == 1 and count is length:
                inner.append((along.axis, position))
                continue
            distance = (position - along.start).value
            if distance is None or count.value is None:
                return None
            if distance not in range(0, count.value * along.step, along.step):
                return x.at(index)
            inner.append((along.axis, literal(distance // along.step)))
        value = y.at(tuple(position for axis, position in inner if axis is not None))
        return x.at(index) + value if combine else value

    def whole(target: Strided) -> list[Store]:
        earlier = x.write(target)
        part = target.view(window.shape, window.axes)
        return earlier + part.assign(y, combine, _blockers(earlier, combine))

    return Computed(x.dtype, x.shape, [x, y], entry, whole)


def _is_crowded(bins: Shape, entries: Shape) -> bool:
    """Say whether many entries are added into few bins."""
    few, many = static_size(bins), static_size(entries)
    return few <= MAX_TALLY_BINS and many >= max(8 * few, 256)


def _tally(gather: _Gather, y: Tensor) -> Tensor:
    """Add into several copies in turn, so that a run of equal indices need not queue."""
    shape = (literal(TALLY_COPIES), *gather.window.shape)
    copies = scalar(literal(0, y.dtype)).broadcast(shape).copy()
    fill = list(copies.buffer.writers)
    for domain, index in points(gather.shape):
        turn = loop_indices(domain)[-1] & (TALLY_COPIES - 1)
        address = copies.address((turn, *gather.source(index)))
        store = Store(domain, copies.buffer, address, y.at(index), "add", after=fill)
        copies.buffer.writers.append(store)
    return reduction(copies, [0], "add")


@lower.register(AdvancedIncSubtensor)
def _scatter(
    op: Op, node: Apply, ctx: Context, x: Tensor, y: Tensor, *indices: Tensor
) -> Tensor:
    window, combine = _Window(op, x, indices, ctx), _combination(op, x, y)
    gather = _Gather(window, ctx)
    # Of repeated indices the last is set, and only a single loop keeps that order.
    if (combine and op.ignore_duplicates) or (not combine and len(gather.group) > 1):
        raise UnsupportedError(op)
    y = ctx.fit(convert(y, x.dtype), gather.shape)

    def whole(target: Strided) -> list[Store]:
        earlier = x.write(target)
        part, after = (
            target.view(window.shape, window.axes),
            _blockers(earlier, combine),
        )
        if combine and _is_crowded(window.shape, gather.shape):
            return earlier + part.assign(_tally(gather, y), combine, after)
        stores: list[Store] = []
        for domain, index in points(gather.shape):
            address = part.address(gather.source(index))
            before = after if combine else after + stores[-1:]
            stores.append(
                Store(
                    domain, target.buffer, address, y.at(index), combine, after=before
                )
            )
        return earlier + stores

    return Computed(x.dtype, x.shape, [x, y, *gather.arrays.values()], whole=whole)
