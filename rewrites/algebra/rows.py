"""Graphs that treat each row on its own: what a row depends on, and fewer rows of it.

A *place* is a variable together with the axis along which its rows run.
"""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedGrad
from pytensor.graph.basic import Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.special import (
    LogSoftmax,
    LogSumExp,
    Softmax,
)
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from rewrites.algebra.folding import evaluate
from rewrites.algebra.groups import Column
from rewrites.algebra.match import (
    ELEMENTWISE,
    constant,
    data_of,
    gathered,
    made_by,
    number_of,
    operands,
)

Place = tuple[Variable, int]

# A walk treats what lies past this many places as opaque.
MAX_PLACES = 2000


def _unless_broadcast(x: Variable, axis: int) -> int | None:
    return axis if axis >= 0 and x.type.shape[axis] != 1 else None


def _input_axes(x: Variable, axis: int) -> list[int | None] | None:
    """Return the row axis of each input, None for one that all rows share.

    Return None if a row of ``x`` is not known to depend on that row alone.
    """
    if x.owner is None or len(x.owner.outputs) > 1:
        return None
    op, inputs = x.owner.op, x.owner.inputs
    shared: list[int | None] = [None] * (len(inputs) - 1)
    if isinstance(op, ELEMENTWISE):
        missing = [x.type.ndim - v.type.ndim for v in inputs]
        return [
            _unless_broadcast(v, axis - k) for v, k in zip(inputs, missing, strict=True)
        ]
    if isinstance(op, Blockwise):
        is_batch = axis < op.batch_ndim(x.owner) and not op.core_op.destroy_map
        return [_unless_broadcast(v, axis) for v in inputs] if is_batch else None
    if isinstance(op, DimShuffle):
        return [op.new_order[axis]]
    if isinstance(op, CheckAndRaise | DisconnectedGrad):
        return [axis, *shared]
    if isinstance(op, Alloc):
        missing_axes = x.type.ndim - inputs[0].type.ndim
        return [_unless_broadcast(inputs[0], axis - missing_axes), *shared]
    if isinstance(op, Dot):
        return [0, None] if axis == 0 else [None, 1]
    if isinstance(op, CAReduce | LogSumExp):
        return [[k for k in range(inputs[0].type.ndim) if k not in op.axis][axis]]
    if isinstance(op, Softmax | LogSoftmax):
        return [axis] if op.axis is not None and axis not in op.axis else None
    if isinstance(op, Join):
        return [axis] * len(inputs) if op.axis != axis else None
    if isinstance(op, Subtensor):
        cuts = [*op.idx_list, *[slice(None)] * inputs[0].type.ndim]
        source = [k for k, cut in enumerate(cuts) if isinstance(cut, slice)][axis]
        return [source, *shared] if cuts[source] == slice(None) else None
    if isinstance(op, AdvancedSubtensor):
        indices = inputs[1:]
        rank = max(index.type.ndim for index in indices)
        leading = op.idx_list == tuple(range(len(indices))) and axis < rank
        if leading and all(index.type.dtype != "bool" for index in indices):
            axes = [_unless_broadcast(i, axis - rank + i.type.ndim) for i in indices]
            return [None, *axes]
    return None


def walk(
    root: Place, done: Container[Place], limit: int = MAX_PLACES
) -> Iterator[tuple[Place, list[int | None] | None]]:
    """Yield the places behind ``root``, inputs first, each with its `_input_axes`."""
    seen: set[Place] = set()
    stack: list[tuple[Place, list[int | None] | None]] = [(root, None)]
    while stack:
        place, axes = stack.pop()
        if axes is not None:
            yield place, axes
        elif place not in seen and place not in done:
            seen.add(place)
            axes = _input_axes(*place) if len(seen) < limit else None
            if axes is None:
                yield place, None
                continue
            stack.append((place, axes))
            pairs = zip(place[0].owner.inputs, axes, strict=True)
            stack += [((v, k), None) for v, k in pairs if k is not None][::-1]


def spans_fewer_than(x: Variable, limit: int) -> bool:
    """Say whether fewer than ``limit`` places lie behind the rows of ``x``."""
    return x.type.shape[0] == 1 or sum(1 for _ in walk((x, 0), (), limit)) < limit


@dataclass(frozen=True)
class Sources:
    """What makes one row differ from another."""

    columns: list[Column]
    only_data: bool  # If so, rows with equal columns are equal.
    masks: list[np.ndarray]  # Data that a switch within depends on.


def sources(*roots: Variable) -> Sources:
    """Trace the rows, along the first axis, of ``roots``."""
    columns, masks, only_data = [], [], True
    done: set[Place] = set()
    for root in roots:
        if root.type.shape[0] == 1:
            continue
        for (x, axis), axes in walk((root, 0), done):
            done.add((x, axis))
            if isinstance(x, Constant):
                columns.append((x, axis))
            elif axes is None:
                only_data = False
            elif operands(x, ps.Switch) and axes[0] is not None:
                mask = data_of(x.owner.inputs[0])
                if mask is not None and mask.size == mask.shape[axis]:
                    masks.append(mask.ravel() != 0)
    return Sources(columns, only_data, masks)


class Selection:
    """Rebuilds graphs to compute the given rows only. Shared parts stay shared.

    What is ``given`` for a place stands in for its rows.
    """

    def __init__(
        self, rows: np.ndarray, given: Mapping[Place, Variable] | None = None
    ) -> None:
        self.rows = rows
        self._built = dict(given or {})

    def __call__(self, x: Variable) -> Variable:
        """Return ``x[rows]``, or ``x`` itself if its first axis broadcasts."""
        if x.type.shape[0] == 1:
            return x
        for place, axes in walk((x, 0), self._built):
            self._built[place] = self._select(*place, axes)
        return self._built[x, 0]

    def _select(
        self, x: Variable, axis: int, axes: list[int | None] | None
    ) -> Variable:
        if isinstance(x, Constant):
            return constant(np.take(x.data, self.rows, axis))
        if axes is None:
            return x[(slice(None),) * axis + (self.rows,)]
        op = x.owner.op
        inputs = [
            v if k is None else self._built[v, k]
            for v, k in zip(x.owner.inputs, axes, strict=True)
        ]
        if isinstance(op, Alloc):
            inputs[1 + axis] = len(self.rows)
        elif isinstance(op, Elemwise):
            return self._stretched(_lean(op, inputs, axis, x), axis)
        elif gathered(x) and _is_every_row(inputs[1], inputs[0]):
            return inputs[0]
        elif gathered(x):
            return self._stretched(op(inputs[0], _one_row(inputs[1], axis)), axis)
        return op(*inputs)

    def _stretched(self, x: Variable, axis: int) -> Variable:
        if x.type.shape[axis] != 1 or len(self.rows) == 1:
            return x
        shape = [x.shape[k] if n is None else n for k, n in enumerate(x.type.shape)]
        shape[axis] = len(self.rows)
        return pt.alloc(x, *shape)


def _is_every_row(index: Variable, a: Variable) -> bool:
    data, length = data_of(index), a.type.shape[0]
    if data is None or data.shape != (length,):
        return False
    return np.array_equal(data, np.arange(length))


def _lean(op: Elemwise, inputs: list[Variable], axis: int, old: Variable) -> Variable:
    """Apply ``op`` once, not for each row, to what is now the same in all rows."""
    if op == pt.switch and (condition := number_of(inputs[0])) is not None:
        branch = inputs[1 if condition else 2]
        others = [k for k in range(old.type.ndim) if k != axis]
        if all(branch.type.shape[k] == old.type.shape[k] for k in others):
            return branch.astype(old.type.dtype)
    result = op(*(_one_row(x, axis) for x in inputs))
    folded = evaluate(result.owner)
    return result if folded is None else folded


def _one_row(x: Variable, axis: int) -> Variable:
    if isinstance(x, Constant) and number_of(x) is not None:
        return constant(np.take(x.data, [0], axis))
    if x.type.ndim == 1 and made_by(x, Alloc):
        value = x.owner.inputs[0]
        if all(value.type.broadcastable):
            return pt.atleast_1d(value)
    return x
