"""Tensors as functions from an index to an expression.

Reading a tensor inlines its computation into the reader's loop, which is all that
fusion is. Where that would repeat work, the tensor goes to memory first.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from rewrites.kernels.ir.domain import SHORT, long_axes, points, unrolled_axes
from rewrites.kernels.ir.expr import (
    ONE,
    ZERO,
    Expr,
    Index,
    Shape,
    cast,
    is_stretched,
    literal,
    product,
    select,
)
from rewrites.kernels.ir.statements import Buffer, Statement, Store


class Along(NamedTuple):
    """How a view walks one axis of its source: by its own `axis`, or not at all."""

    axis: int | None
    start: Expr = ZERO
    step: int = 1

    def position(self, index: Index) -> Expr:
        if self.axis is None:
            return self.start
        return index[self.axis] * self.step + self.start


class Tensor:
    dtype: str
    shape: Shape
    depth = 0  # How many tensors deep a read may recurse.
    is_flat = False  # Whether `flat` can walk several axes with a single index.

    def at(self, index: Index) -> Expr:
        raise NotImplementedError

    def stored(self) -> Strided:
        """The same tensor in memory."""
        raise NotImplementedError

    def flat(self, position: Expr) -> Expr:
        """The entry at a position in C order. For `is_flat` or one long axis only."""
        return self.at(tuple(ZERO if n is ONE else position for n in self.shape))

    @property
    def has_flat(self) -> bool:
        return self.is_flat or len(long_axes(self.shape)) <= 1

    def item(self) -> Expr:
        return self.flat(ZERO)

    def view(self, shape: Shape, axes: Sequence[Along]) -> Tensor:
        """A view, given how it walks each axis of this tensor."""
        return View(self, shape, axes)

    def broadcast(self, shape: Shape) -> Tensor:
        """Repeat along new leading axes, and along those of length 1."""
        if shape == self.shape:
            return self
        new = len(shape) - len(self.shape)
        axes = [Along(None if n is ONE else new + i) for i, n in enumerate(self.shape)]
        return self.view(shape, axes)

    def transpose(self, order: Sequence[int | None]) -> Tensor:
        """Reorder the axes. None adds one of length 1; one left out is dropped."""
        shape = tuple(ONE if axis is None else self.shape[axis] for axis in order)
        axes = [order.index(i) if i in order else None for i in range(len(self.shape))]
        return self.view(shape, [Along(axis) for axis in axes])

    def write(self, target: Strided) -> list[Store]:
        """The statements that put this tensor into the target."""
        return target.assign(self)

    def copy(self) -> Strided:
        """The same tensor in a new, contiguous buffer."""
        target = Strided.empty(self.dtype, self.shape)
        target.buffer.writers += self.write(target)
        return target


@dataclass(eq=False)
class Strided(Tensor):
    """A tensor in memory. Strides count entries."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: Expr = ZERO

    def __post_init__(self) -> None:
        self.dtype = self.buffer.dtype
        dense = c_strides(self.shape)
        self.is_flat = all(self.strides[i] is dense[i] for i in long_axes(self.shape))

    @staticmethod
    def dense(buffer: Buffer, shape: Shape, offset: Expr = ZERO) -> Strided:
        return Strided(buffer, shape, c_strides(shape), offset)

    @staticmethod
    def of(buffer: Buffer) -> Strided:
        return Strided.dense(buffer, buffer.shape)

    @staticmethod
    def empty(dtype: str, shape: Shape) -> Strided:
        return Strided.of(Buffer(dtype, shape))

    @property
    def is_whole(self) -> bool:
        """Whether this is all of its buffer, in the buffer's own shape."""
        return self.is_flat and self.offset is ZERO and self.shape == self.buffer.shape

    def address(self, index: Index) -> Expr:
        terms = (i * stride for i, stride in zip(index, self.strides, strict=True))
        return sum(terms, self.offset)

    def at(self, index: Index) -> Expr:
        return self.buffer.load(self.address(index))

    def flat(self, position: Expr) -> Expr:
        if self.is_flat:
            return self.buffer.load(position + self.offset)
        return super().flat(position)

    def item(self) -> Expr:
        return self.buffer.load(self.offset)

    def stored(self) -> Strided:
        return self

    def view(self, shape: Shape, axes: Sequence[Along]) -> Strided:
        strides = [ZERO] * len(shape)
        for along, stride in zip(axes, self.strides, strict=True):
            if along.axis is not None:
                strides[along.axis] += stride * along.step
        offset = self.address(tuple(along.start for along in axes))
        return Strided(self.buffer, shape, tuple(strides), offset)

    def assign(
        self,
        source: Tensor,
        combine: str | None = None,
        after: Sequence[Statement] = (),
        limit: int = SHORT,
    ) -> list[Store]:
        """The statements that write, or combine in, a tensor of the same shape."""
        target = self
        is_total = all(stride is ZERO for stride in self.strides)
        if (
            len(long_axes(self.shape)) > 1
            and source.is_flat
            and (self.is_flat or is_total)
        ):
            shape, stride = (product(self.shape),), ZERO if is_total else ONE
            target = Strided(self.buffer, shape, (stride,), self.offset)
            source = Reshaped(source, shape)
        return [
            Store(
                domain,
                self.buffer,
                target.address(index),
                cast(source.at(index), self.dtype),
                combine,
                after=after,
            )
            for domain, index in points(target.shape, limit)
        ]


def c_strides(shape: Shape) -> Shape:
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


class View(Tensor):
    """Another tensor's entries, rearranged."""

    def __init__(self, source: Tensor, shape: Shape, axes: Sequence[Along]):
        self.source, self.shape, self.axes = source, shape, axes
        self.dtype, self.depth = source.dtype, source.depth + 1
        self._is_uniform = all(along.axis is None for along in axes)
        own_axes = [Along(axis) for axis in long_axes(shape)]
        keeps_order = own_axes == [axes[axis] for axis in long_axes(source.shape)]
        keeps_lengths = [shape[a] for a in long_axes(shape)] == [
            source.shape[a] for a in long_axes(source.shape)
        ]
        self._keeps_all = keeps_order and keeps_lengths and source.has_flat
        self.is_flat = self._is_uniform or self._keeps_all

    def at(self, index: Index) -> Expr:
        return self.source.at(tuple(along.position(index) for along in self.axes))

    def flat(self, position: Expr) -> Expr:
        if self._is_uniform:
            return self.at(())
        return self.source.flat(position) if self._keeps_all else super().flat(position)

    def stored(self) -> Strided:
        return self.source.stored().view(self.shape, self.axes)


class Reshaped(Tensor):
    """Another tensor's entries in C order, under a new shape."""

    is_flat = True

    def __init__(self, source: Tensor, shape: Shape):
        self.source = source if source.has_flat else _contiguous(source)
        self.dtype, self.shape, self.depth = source.dtype, shape, source.depth + 1

    def at(self, index: Index) -> Expr:
        terms = (i * n for i, n in zip(index, c_strides(self.shape), strict=True))
        return self.source.flat(sum(terms, ZERO))

    def flat(self, position: Expr) -> Expr:
        return self.source.flat(position)

    def stored(self) -> Strided:
        dense = _contiguous(self.source)
        return Strided.dense(dense.buffer, self.shape, dense.offset)


def _contiguous(tensor: Tensor) -> Strided:
    stored = tensor.stored()
    return stored if stored.is_flat else stored.copy()


class Computed(Tensor):
    """The result of an operation, defined by entries, or as a whole, or both.

    `entry` may decline an index by returning None if there is a `whole`.
    """

    def __init__(
        self,
        dtype: str,
        shape: Shape,
        inputs: Sequence[Tensor],
        entry: Callable[[Index], Expr | None] = lambda index: None,
        whole: Callable[[Strided], list[Store]] | None = None,
        flat_entry: Callable[[Expr], Expr] | None = None,
    ):
        self.dtype, self.shape = dtype, shape
        self.depth = 1 + max((tensor.depth for tensor in inputs), default=0)
        self.is_flat = flat_entry is not None and len(long_axes(shape)) > 1
        self.has_one_reader = True
        self._entry, self._whole, self._flat_entry = entry, whole, flat_entry
        self._entries: dict[Index, Expr] = {}
        self._flat_entries: dict[Expr, Expr] = {}

    def at(self, index: Index) -> Expr:
        if index not in self._entries:
            value = self._inline(index)
            self._entries[index] = self.stored().at(index) if value is None else value
        return self._entries[index]

    def flat(self, position: Expr) -> Expr:
        if not (self.is_flat and self._flat_entry):
            return super().flat(position)
        if position not in self._flat_entries:
            inline = _visits_once((position,), (product(self.shape),))
            read = self._flat_entry if inline else self.stored().flat
            self._flat_entries[position] = read(position)
        return self._flat_entries[position]

    def _inline(self, index: Index) -> Expr | None:
        if _visits_once(index, self.shape):
            return self._entry(index)
        # One entry of each short row: compute the row, and choose from it.
        for axis in unrolled_axes(self.shape):
            row = [
                (*index[:axis], literal(i), *index[axis + 1 :])
                for i in range(self.shape[axis].value)
            ]
            if (
                row
                and any(i.level for i in row[0])
                and _visits_once(row[0], self.shape)
            ):
                value = self.at(row[0])
                for other in row[1:]:
                    value = select(index[axis].eq(other[axis]), self.at(other), value)
                return value
        return None

    def stored(self) -> Strided:
        return self._stored

    @cached_property
    def _stored(self) -> Strided:
        target = Strided.empty(self.dtype, self.shape)
        target.buffer.writers += (self._whole or super().write)(target)
        return target

    def write(self, target: Strided) -> list[Store]:
        if self._whole and self.has_one_reader and target.dtype == self.dtype:
            return self._whole(target)
        return super().write(target)


def _visits_once(index: Index, shape: Shape) -> bool:
    """Say whether the loops behind an index walk the tensor, and nothing besides."""
    unrolled = unrolled_axes(shape)
    depths, domain = [], ()
    for axis, (position, length) in enumerate(zip(index, shape, strict=True)):
        if is_stretched(position) and len(long_axes(shape)) == 1:
            position = position.args[1]  # Or else it is computed once, before the loop.
        if position.op == "index":
            depth, domain = position.detail
            depths.append(depth)
            if len({domain[depth].value, length.value} - {None}) > 1:
                return False
        elif position.value is None or axis not in unrolled:
            return False
    return sorted(depths) == list(range(len(domain)))


class Formula(Tensor):
    """Entries that cost next to nothing, however often they are read."""

    def __init__(
        self,
        dtype: str,
        shape: Shape,
        entry: Callable[[Index], Expr],
        inputs: Sequence[Tensor] = (),
    ):
        self.dtype, self.shape, self._entry = dtype, shape, entry
        self.depth = 1 + max((tensor.depth for tensor in inputs), default=0)

    def at(self, index: Index) -> Expr:
        return self._entry(index)

    def stored(self) -> Strided:
        return self.copy()


def scalar(value: Expr) -> Tensor:
    return Formula(value.dtype, (), lambda index: value)
