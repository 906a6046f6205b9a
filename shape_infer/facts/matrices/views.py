"""Matrices that are views of one another, and masks that are one on a band."""

from math import inf
from typing import NamedTuple

import pytensor.scalar as ps
from pytensor.graph import Op, Variable
from pytensor.tensor.basic import ARange, Eye
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from shape_infer.facts.data import number_of


class Band(NamedTuple):
    """The entries `[i, j]` with `low <= j - i <= high`."""

    low: float = -inf
    high: float = inf

    @property
    def T(self) -> "Band":
        return Band(-self.high, -self.low)


class View(NamedTuple):
    """A variable, and for each axis of a view the axis that it shows, if any."""

    source: Variable
    axes: tuple[int | None, ...]

    @property
    def T(self) -> "View":
        return View(self.source, (*self.axes[:-2], *self.axes[:-3:-1]))


def view_of(x: Variable) -> View:
    """Look through dimshuffles. Two views are equal if they broadcast alike."""
    axes: list[int | None] = list(range(x.type.ndim))
    while isinstance(x.owner_op, DimShuffle):
        order = x.owner.op.new_order
        axes = [None if k is None or order[k] == "x" else order[k] for k in axes]
        x = x.owner.inputs[0]
    axes = [None if k is None or x.type.shape[k] == 1 else k for k in axes]
    while len(axes) > 2 and axes[0] is None:
        del axes[0]
    return View(x, tuple(axes))


def are_transposes(a: Variable, b: Variable) -> bool:
    return view_of(a) == view_of(b).T


def is_scalar(x: Variable) -> bool:
    return all(x.type.broadcastable)


def operation(x: Variable) -> Op | None:
    """Return the op that makes `x`, or what that applies to each entry or matrix."""
    op = x.owner_op
    if isinstance(op, Elemwise):
        return op.scalar_op
    return op.core_op if isinstance(op, Blockwise) else op


def unbatched(x: Variable) -> tuple[Variable, bool]:
    """Look through transposes and leading axes of 1, and say whether it was transposed."""
    source, axes = view_of(x)
    own = view_of(source) if source.type.ndim >= 2 else None
    if own is None or None in axes[-2:]:
        return x, False
    if axes == own.axes or axes == own.T.axes:
        return source, axes != own.axes
    return x, False


def band_of_ones(x: Variable) -> Band | None:
    """Return the band of a mask from `eye`, `tri`, `tril` or `triu`."""
    x, is_transposed = unbatched(x)
    op, band = operation(x), None
    if isinstance(op, ps.Cast):
        band = band_of_ones(x.owner.inputs[0])
    elif isinstance(op, Eye) and (k := number_of(x.owner.inputs[2])) is not None:
        band = Band(k, k)
    elif isinstance(op, ps.GE):
        row, column = map(_start, x.owner.inputs, (-2, -1))
        band = None if row is None or column is None else Band(high=row - column)
    elif isinstance(op, ps.Sub) and number_of(x.owner.inputs[0]) == 1:
        rest = band_of_ones(x.owner.inputs[1])
        band = Band(low=rest.high + 1) if rest and rest.low == -inf else None
    return band.T if band and is_transposed else band


def _start(x: Variable, axis: int) -> float | None:
    """Return the first entry, if `x` counts up along this axis alone."""
    source, axes = view_of(x)
    if not isinstance(operation(source), ARange) or len(axes) < 2:
        return None
    start, _, step = source.owner.inputs
    is_along = axes[axis] == source.type.ndim - 1 and axes[-3 - axis] is None
    return number_of(start) if is_along and number_of(step) == 1 else None
