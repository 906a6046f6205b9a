"""Ops that rearrange entries: transposes, reshapes, joins, splits and repeats."""

import math
from typing import Any

from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.basic import ExtractDiag, Join, Split
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.type_other import NoneTypeT

from shape_infer.registry import Shapes, register
from shape_infer.scope import Scope
from shape_infer.sizes import SizeLike, eq, maximum, minimum, select

_WRONG_LENGTH = "{axis} has length {m}, but must have length {n}"


@register(DimShuffle)
def dimshuffle(op: DimShuffle, node: Apply, scope: Scope) -> Shapes:
    axes = scope.axes(node.inputs[0])
    for k in op.drop:
        m = axes[k].length
        scope.require(eq(m, 1), _WRONG_LENGTH, axis=axes[k], m=m, n=1)
    return [[1 if k == "x" else axes[k].length for k in op.new_order]]


@register(SpecifyShape)
def specify_shape(op: SpecifyShape, node: Apply, scope: Scope) -> Shapes:
    x, *stated = node.inputs
    shape = list(scope.shape(x))
    for axis, length in zip(scope.axes(x), stated, strict=True):
        if not isinstance(length.type, NoneTypeT):
            m, n = axis.length, scope.value(length)
            scope.require(eq(m, n), _WRONG_LENGTH, axis=axis, m=m, n=n)
            shape[axis.axis] = n if isinstance(n, int) else m
    return [shape]


def _reshaped(
    x: Variable, size: SizeLike, wanted: list[Any], scope: Scope
) -> list[SizeLike]:
    """Return the lengths that `size` entries take. A negative one takes the rest."""
    free = sum(select(n < 0, 1, 0) for n in wanted)
    given = math.prod(select(n < 0, 1, n) for n in wanted)
    divides = (given > 0) & eq(size % given if given != 0 else 0, 0)
    names = [f"n{k}" for k in range(len(wanted))]
    scope.require(
        (eq(free, 0) & eq(given, size)) | (eq(free, 1) & divides),
        f"the {{size}} entries of {{x}} do not fit the shape "
        f"({', '.join(f'{{{name}}}' for name in names)}{',' * (len(names) == 1)})",
        x=x,
        size=size,
        **dict(zip(names, wanted, strict=True)),
    )
    rest = size // given if given != 0 else 0
    return [maximum(select(n < 0, rest, n), 0) for n in wanted]


@register(Reshape)
def reshape(op: Reshape, node: Apply, scope: Scope) -> Shapes:
    x, shape = node.inputs
    lengths = _reshaped(x, scope.size(x), scope.values(shape, op.ndim), scope)
    if 0 in x.type.shape:
        # From an empty input, PyTensor may infer a static length that is wrong.
        for n, static in zip(lengths, node.outputs[0].type.shape, strict=True):
            if static is not None:
                text = "the length {n} is not the {m} that PyTensor gave the type"
                scope.require(eq(n, static), text, n=n, m=static)
    return [lengths]


@register(SplitDims)
def split_dims(op: SplitDims, node: Apply, scope: Scope) -> Shapes:
    x, parts = node.inputs
    shape = scope.shape(x)
    wanted = scope.values(parts, node.outputs[0].type.ndim - len(shape) + 1)
    middle = _reshaped(x, shape[op.axis], wanted, scope)
    return [[*shape[: op.axis], *middle, *shape[op.axis + 1 :]]]


@register(JoinDims)
def join_dims(op: JoinDims, node: Apply, scope: Scope) -> Shapes:
    shape: Any = scope.shape(node.inputs[0])
    return [op.output_shapes(shape, math.prod(shape[k] for k in op.axis_range))]


@register(Join)
def join(op: Join, node: Apply, scope: Scope) -> Shapes:
    return [
        [
            sum(axis.length for axis in axes) if k == op.axis else scope.agree(*axes)
            for k, axes in enumerate(zip(*map(scope.axes, node.inputs), strict=True))
        ]
    ]


@register(Split)
def split(op: Split, node: Apply, scope: Scope) -> Shapes:
    x, splits = node.inputs
    shape, parts = scope.shape(x), scope.values(splits, op.len_splits)
    for n in parts:
        scope.require(n >= 0, "{splits} holds the length {n}", splits=splits, n=n)
    scope.require(
        eq(sum(parts), shape[op.axis]),
        "{splits} sums to {m}, but {axis} has length {n}",
        splits=splits,
        m=sum(parts),
        axis=scope.axis(x, op.axis),
        n=shape[op.axis],
    )
    return [[*shape[: op.axis], maximum(n, 0), *shape[op.axis + 1 :]] for n in parts]


@register(Repeat)
def repeat(op: Repeat, node: Apply, scope: Scope) -> Shapes:
    x, repeats = node.inputs
    shape: list[Any] = list(scope.shape(x))
    scope.agree(scope.axis(repeats, 0), scope.axis(x, op.axis))
    low, _ = scope.extremes(repeats)
    scope.require(low >= 0, "{repeats} holds {n}", repeats=repeats, n=low)
    if isinstance(repeats, Constant):
        shape[op.axis] = int(repeats.data.sum())
    elif (entries := scope.inference.known(repeats).entries) is not None:
        shape[op.axis] = maximum(sum(scope.values(repeats, entries.size)), 0)
    else:
        shape[op.axis] = None
    return [shape]


@register(ExtractDiag)
def extract_diag(op: ExtractDiag, node: Apply, scope: Scope) -> Shapes:
    shape = scope.shape(node.inputs[0])
    rows, columns = shape[op.axis1] + min(op.offset, 0), shape[op.axis2]
    length = maximum(minimum(rows, columns - max(op.offset, 0)), 0)
    kept = [n for k, n in enumerate(shape) if k not in (op.axis1, op.axis2)]
    return [[*kept, length]]
