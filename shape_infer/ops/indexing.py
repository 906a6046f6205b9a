"""All of NumPy's indexing, for reading and for writing."""

import math
from collections.abc import Sequence
from typing import Any

from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorType
from pytensor.tensor.basic import Choose, Nonzero, PermuteRowElements
from pytensor.tensor.extra_ops import (
    RavelMultiIndex,
    SearchsortedOp,
    Unique,
    UnravelIndex,
)
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    BaseSubtensor,
    IncSubtensor,
    Subtensor,
    unflatten_index_variables,
)

from shape_infer.broadcasting import stretches_to
from shape_infer.describe import describe
from shape_infer.errors import IndexRangeError
from shape_infer.obligations import Axis
from shape_infer.probes import Measure
from shape_infer.registry import Shapes, register
from shape_infer.scope import UNEQUAL, Scope, Shape, is_static_one
from shape_infer.sizes import (
    FALSE,
    TRUE,
    SizeLike,
    any_of,
    eq,
    maximum,
    minimum,
    ne,
    select,
)
from shape_infer.stretching import Stretching


def range_length(start: SizeLike, stop: SizeLike, step: SizeLike) -> SizeLike:
    """Return ``len(range(start, stop, step))``, for a step other than 0."""
    if isinstance(step, int) and step == 0:
        return 0
    up = (maximum(stop - start, 0) + step - 1) // step
    down = (maximum(start - stop, 0) - step - 1) // -step
    return select(step > 0, up, down)


def slice_length(
    n: SizeLike, start: SizeLike | None, stop: SizeLike | None, step: SizeLike
) -> SizeLike:
    """Return the length of a slice of an axis of length `n`."""

    # Each bound is clamped on one side only: on the other, the slice is empty anyway.
    def near(bound: SizeLike, least: int) -> SizeLike:
        return select(bound < 0, maximum(bound + n, least), bound)

    def far(bound: SizeLike, greatest: SizeLike) -> SizeLike:
        return select(bound < 0, bound + n, minimum(bound, greatest))

    def forward() -> SizeLike:
        first = 0 if start is None else near(start, 0)
        return range_length(first, n if stop is None else far(stop, n), step)

    def backward() -> SizeLike:
        first = n - 1 if start is None else far(start, n - 1)
        return range_length(first, -1 if stop is None else near(stop, -1), step)

    if isinstance(step, int):
        return forward() if step > 0 else backward()
    return select(step > 0, forward(), backward())


def indexed_shape(
    op: BaseSubtensor, x: Variable, variables: Sequence[Variable], scope: Scope
) -> Shape:
    """Return the shape of ``x[index]``, and require that the index fits."""
    remaining = scope.axes(x)
    kept: list[SizeLike] = []
    # Index arrays and scalars form one block: in place if adjacent, or else in front.
    places: set[int] = set()
    arrays: list[tuple[Variable, Axis]] = []
    operands: dict[int, list[Axis]] = {}
    entries = unflatten_index_variables(variables, op.idx_list)
    for slot, entry in zip(op.idx_list, entries, strict=True):
        if isinstance(entry, slice):
            kept.append(_sliced(remaining.pop(0), entry, scope))
            continue
        places.add(len(kept))
        position = len(scope.node.inputs) - len(variables) + slot
        if entry.type.dtype == "bool" and entry.type.ndim:
            axes = [remaining.pop(0) for _ in range(entry.type.ndim)]
            operands[position] = [_masked(entry, axes, scope)]
        else:
            arrays.append((entry, remaining.pop(0)))
            operands[position] = scope.axes(entry)

    before = len(scope.obligations)
    block = scope.broadcast_at_run_time(operands.values())
    scope.reclassify(before, IndexRangeError)
    for position, axes in operands.items():
        _may_stretch(position, axes, block, scope)
    for index, axis in arrays:
        # NumPy does not look at an array that is broadcast against an empty one.
        own = scope.axes(index)
        stretched = [*block[: len(block) - len(own)]]
        ends = zip(own, block[len(stretched) :], strict=True)
        stretched += [n for each, n in ends if each.length != n]
        unless = any_of(eq(n, 0) for n in stretched) if own else FALSE
        scope.index_into(index, axis, unless=unless)

    kept += [axis.length for axis in remaining]
    at = min(places) if len(places) == 1 else 0
    return (*kept[:at], *block, *kept[at:])


def _may_stretch(
    position: int,
    axes: list[Axis],
    shape: Shape,
    scope: Scope,
    target: str | None = None,
) -> None:
    """State that an input stretches to a shape. With a name for it, also require that."""
    for axis in axes:
        back = axis.axis - len(axes)
        m, n = axis.length, shape[back]
        if not is_static_one(axis) and m != n:
            b = f"axis {len(shape) + back} of {target}"
            scope.obligations.append(
                Stretching(
                    scope.node,
                    TRUE if target is None else stretches_to(m, n),
                    UNEQUAL,
                    {"a": axis, "m": m, "b": b, "n": n},
                    position=position,
                    axis=back,
                )
            )


def _sliced(axis: Axis, entry: slice, scope: Scope) -> SizeLike:
    start, stop, step = (
        None if bound is None else scope.value(bound)
        for bound in (entry.start, entry.stop, entry.step)
    )
    if step is not None:
        scope.require(ne(step, 0), "the step of a slice of {axis} is 0", axis=axis)
    return slice_length(axis.length, start, stop, 1 if step is None else step)


def _masked(mask: Variable, axes: list[Axis], scope: Scope) -> Axis:
    """Require that a mask fits its axes, and return the one axis that it makes."""
    for own, axis in zip(scope.axes(mask), axes, strict=True):
        scope.require(
            # NumPy takes an empty mask for an axis of any length.
            eq(own.length, axis.length) | eq(own.length, 0),
            "{own} has length {m}, but it masks {axis}, which has length {n}",
            error=IndexRangeError,
            own=own,
            m=own.length,
            axis=axis,
            n=axis.length,
        )
    count = scope.inference.count(mask)
    static = count if isinstance(count, int) else None
    picks = TensorType("int64", (static,))(f"nonzero({describe(mask)})")
    return Axis(picks, 0, count)


@register(Subtensor)
@register(AdvancedSubtensor)
def read(op: BaseSubtensor, node: Apply, scope: Scope) -> Shapes:
    x, *index = node.inputs
    return [indexed_shape(op, x, index, scope)]


@register(IncSubtensor)
@register(AdvancedIncSubtensor)
def write(op: BaseSubtensor, node: Apply, scope: Scope) -> Shapes:
    x, y, *index = node.inputs
    region = indexed_shape(op, x, index, scope)
    _may_stretch(1, scope.axes(y), region, scope, f"the indexed part of {describe(x)}")
    return [scope.shape(x)]


@register(Nonzero)
def nonzero(op: Nonzero, node: Apply, scope: Scope) -> Shapes:
    return [[scope.inference.count(node.inputs[0])]] * len(node.outputs)


@register(Unique)
def unique(op: Unique, node: Apply, scope: Scope) -> Shapes:
    shape = (
        [scope.size(node.inputs[0])] if op.axis is None else scope.shape(*node.inputs)
    )
    axis = (op.axis or 0) % len(shape)
    n = shape[axis]
    fresh = scope.inference.probe(node.outputs[0], Measure.LENGTH, axis)
    distinct = minimum(maximum(fresh, 1), n) if len(shape) == 1 else minimum(fresh, n)
    extras = [(op.return_index, distinct), (op.return_inverse, n)]
    extras.append((op.return_counts, distinct))
    return [
        [*shape[:axis], distinct, *shape[axis + 1 :]],
        *([length] for wanted, length in extras if wanted),
    ]


@register(SearchsortedOp)
def searchsorted(op: SearchsortedOp, node: Apply, scope: Scope) -> Shapes:
    table, values, *sorter = node.inputs
    for order in sorter:
        scope.agree(scope.axis(order, 0), scope.axis(table, 0))
        scope.index_into(order, scope.axis(table, 0), wraps=False)
    return [scope.shape(values)]


@register(PermuteRowElements)
def permute_rows(op: PermuteRowElements, node: Apply, scope: Scope) -> Shapes:
    x, order = map(scope.axes, node.inputs)
    rows = scope.broadcast([x[:-1], order[:-1]])
    n = scope.agree(x[-1], order[-1])
    scope.index_into(node.inputs[1], x[-1], unless=any_of(eq(m, 0) for m in rows))
    return [[*rows, n]]


@register(Choose)
def choose(op: Choose, node: Apply, scope: Scope) -> Shapes:
    index, choices = node.inputs
    if not isinstance(choices.type, TensorType):
        return [None]
    options, *each = scope.axes(choices)
    shape = scope.broadcast_at_run_time([scope.axes(index), each])
    if op.mode == "raise":
        is_empty = any_of(eq(n, 0) for n in shape)
        scope.index_into(index, options, unless=is_empty, wraps=False)
    return [shape]


@register(UnravelIndex)
def unravel_index(op: UnravelIndex, node: Apply, scope: Scope) -> Shapes:
    index, dims = node.inputs
    size: Any = math.prod(scope.values(dims, len(node.outputs)))
    flat = TensorType("int64", (None,))(f"a flat array of shape {describe(dims)}")
    scope.index_into(index, Axis(flat, 0, size), wraps=False)
    return [scope.shape(index)] * len(node.outputs)


@register(RavelMultiIndex)
def ravel_multi_index(op: RavelMultiIndex, node: Apply, scope: Scope) -> Shapes:
    *indices, dims = node.inputs
    lengths = scope.values(dims, len(indices))
    shape = scope.broadcast_at_run_time(map(scope.axes, indices))
    if op.mode == "raise":
        name = f"an array of shape {describe(dims)}"
        array = TensorType("int64", (None,) * len(lengths))(name)
        is_empty = any_of(eq(n, 0) for n in shape)
        for k, index in enumerate(indices):
            axis = Axis(array, k, lengths[k])
            scope.index_into(index, axis, unless=is_empty, wraps=False)
    return [shape]
