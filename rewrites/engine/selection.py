"""Pushing an index through a graph, so that only what it picks is computed."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.subtensor import Subtensor

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import constant, gathered, static_size
from rewrites.engine.rows import MAX_PLACES, Place, input_axes
from shape_infer.facts.data import evaluate
from shape_infer.facts.ranges.order import fixed_slice
from shape_infer.facts.traits import Trait, has_trait
from shape_infer.facts.walk import Walk

FOLDED_ENTRIES = Limit("entries of a folded constant", 2**26)


@dataclass(frozen=True, eq=False)
class Positions:
    """A position for each row of the result."""

    array: np.ndarray

    @cached_property
    def count_up(self) -> bool:
        return np.array_equal(self.array, np.arange(len(self.array)))


#: Each position in turn, on an axis whose length is not known.
EVERY = Positions(np.empty(0, np.int64))

#: On one axis: the same position for all rows, one for each, or None for the whole axis.
type Pick = int | Positions | None
#: Picks on one axis, where the rows then run, or on every axis, which gives a vector.
type Picked = tuple[Variable, tuple[Pick, ...]]
#: What must be picked first, and how to go on from that.
type Step = tuple[list[Picked], Callable[..., Variable]]


def folded(node: Apply, facts: Evidence) -> Variable | None:
    """Return the value of a node whose inputs are constants, broadcast or not."""
    values, size = list(map(facts.data, node.inputs)), static_size(node.outputs[0])
    if node.nout > 1 or size is None or any(value is None for value in values):
        return None
    if not facts.allows(FOLDED_ENTRIES, max(size, *(value.size for value in values))):
        return None
    return constant(results[0]) if (results := evaluate(node, values)) else None


class Selection:
    """Rebuilds graphs for some rows or entries only. Shared parts stay shared.

    Within, what is the same in all rows has one row. What is `given` for a place stands
    in for its rows. A variable for which `stops` holds is computed whole, and indexed.
    """

    def __init__(
        self,
        facts: Evidence,
        rows: np.ndarray | None = None,
        given: Mapping[Place, Variable] | None = None,
        stops: Callable[[Variable], bool] = lambda x: False,
    ) -> None:
        self.facts, self._given, self._stops = facts, given or {}, stops
        #: Whether entries were picked from some table that is still computed whole.
        self.needs_table = False
        self._built: dict[Picked, Variable] = {}
        self._positions: dict[bytes, Positions] = {}
        self._rows = None if rows is None else Positions(rows)

    def __call__(self, x: Variable) -> Variable:
        """Return ``x[rows]``, or ``x`` itself if its first axis broadcasts."""
        if x.type.shape[0] == 1:
            return x
        picks = (self._rows, *[None] * (x.type.ndim - 1))
        return _stretched(self.pick(x, picks), picks)

    def entries(self, x: Variable, *indices: np.ndarray) -> Variable:
        """Return ``x[*indices]``, with an index for each axis."""
        picks = list(map(self.positions, indices))
        return _stretched(self.pick(x, picks), picks)

    def positions(self, array: Any) -> Any:
        """Return the pick for an int or an array, the same one for the same values."""
        if not np.ndim(array):
            return int(array)
        array = np.asarray(array, np.int64)
        return self._positions.setdefault(array.tobytes(), Positions(array))

    def pick(self, x: Variable, picks: Sequence[Pick]) -> Variable:
        builders: dict[Picked, Callable[..., Variable]] = {}

        def behind(picked: Picked) -> list[Picked] | None:
            is_end = picked in self._built or _is_whole(*picked) or not picked[0].owner
            step = None if is_end or self._stops(picked[0]) else self.step(*picked)
            if step is None:
                return None
            builders[picked] = step[1]
            return step[0]

        root = at(x, picks)
        for picked, parts in Walk([root], behind, MAX_PLACES).items():
            if parts is not None:
                self._built[picked] = builders[picked](*map(self._built.get, parts))
            elif picked not in self._built:
                self._built[picked] = self._indexed(*picked)
        return self._built[root]

    def step(self, x: Variable, picks: tuple[Any, ...]) -> Step | None:
        """Return how to push the picks through the op that makes `x`, if they can be."""
        op, inputs = x.owner.op, x.owner.inputs
        axes = [k for k, pick in enumerate(picks) if pick is not None]
        if (routes := input_axes(x, axes[0])) is not None and len(axes) == 1:
            parts = [
                at(v, [picks[axes[0]] if j == k else None for j in _axes(v)])
                for v, k in zip(inputs, routes, strict=True)
            ]
        elif len(axes) == 1 or x.owner.nout > 1:
            return None
        elif has_trait(x, Trait.ELEMENTWISE) or isinstance(op, Alloc):
            parts = [at(v, picks[len(picks) - v.type.ndim :]) for v in inputs]
        elif has_trait(x, Trait.PASSES_ON) and routes is not None:
            parts = [at(inputs[0], picks), *((v, ()) for v in inputs[1:])]
        else:
            return self._step_of_entries(x, picks)
        return parts, lambda *new: self._rebuilt(x, picks, list(new))

    def _step_of_entries(self, x: Variable, picks: tuple[Any, ...]) -> Step | None:
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, DimShuffle):
            moved = dict(zip(op.new_order, picks, strict=True))
            own = [moved.get(k, 0) for k in _axes(inputs[0])]
            return [at(inputs[0], own)], pt.atleast_1d
        if pair := gathered(x):
            table, index = pair
            if all(isinstance(pick, int) for pick in picks[index.type.ndim :]):
                column = (
                    table[:, *picks[index.type.ndim :]] if table.ndim > 1 else table
                )
                own = list(picks[: index.type.ndim])
                return [at(index, own)], lambda i: column[pt.atleast_1d(i)]
        elif isinstance(op, Join):
            runs = [(v.type.shape[op.axis], v, 0) for v in inputs]
            if all(length is not None for length, _, _ in runs):
                return self.among(runs, picks, op.axis, x.type.dtype)
        elif isinstance(op, Subtensor) and (cut := fixed_slice(x)):
            if (length := inputs[0].type.shape[axis := cut[0]]) is not None:
                start, _, stride = cut[1].indices(length)
                moved = self.positions(start + stride * _array(picks[axis]))
                own = [*picks[:axis], moved, *picks[axis + 1 :]]
                return [at(inputs[0], own)], lambda entries: entries
        elif isinstance(op, Dot) and isinstance(picks[1], int) and x.type.shape[1] != 1:
            column = inputs[1][:, picks[1]]
            return [at(inputs[0], [picks[0], None])], lambda rows: pt.dot(rows, column)
        return None

    def among(
        self, runs: list[Any], picks: tuple[Any, ...], axis: int, dtype: str
    ) -> Step:
        """Choose among adjacent runs along an axis: (how many, of what, from where)."""
        parts, masks, start, position = [], [], 0, _array(picks[axis])
        for length, part, first in runs:
            if np.any(here := (start <= position) & (position < start + length)):
                within = np.clip(position - start, 0, length - 1) if length > 1 else 0
                own = [
                    *picks[:axis],
                    self.positions(first + within),
                    *picks[axis + 1 :],
                ]
                parts.append(at(part, own))
                masks.append(here)
            start += length

        def choose(chosen: Variable, *others: Variable) -> Variable:
            for mask, other in zip(masks[1:], others, strict=True):
                chosen = pt.switch(mask, other, chosen)
            return chosen.astype(dtype)

        return parts, choose

    def _rebuilt(self, x: Variable, picks: tuple[Any, ...], new: list[Any]) -> Variable:
        op, is_vector = x.owner.op, None not in picks
        axis = next(k for k, pick in enumerate(picks) if pick is not None)
        if isinstance(op, Alloc):
            if is_vector:
                return pt.atleast_1d(new[0])
            new[1 + axis] = pt.atleast_Nd(new[0], n=x.type.ndim).type.shape[axis]
        elif isinstance(op, Elemwise):
            if op == pt.switch and (test := self.facts.number(new[0])) is not None:
                branch = new[1 if test else 2]
                shapes = zip(picks, branch.type.shape, x.type.shape, strict=False)
                if all(pick is not None or m == n for pick, m, n in shapes):
                    return branch.astype(x.type.dtype)
            node = op.make_node(*new)
            return node.out if (value := folded(node, self.facts)) is None else value
        elif gathered(x) and self._is_every_row(new[1], new[0]):
            return new[0]
        elif has_trait(x, Trait.ELEMENTWISE) or isinstance(op, Join):
            # These do not broadcast, or PyTensor cannot differentiate them if they do.
            rank = 1 if is_vector else x.type.ndim
            new = [pt.atleast_Nd(v, n=rank) for v in new]
            if any(v.type.shape[axis] != 1 for v in new):
                new = [_stretched(v, picks) for v in new]
        return op(*new)

    def _is_every_row(self, index: Variable, table: Variable) -> bool:
        data = self.facts.data(index)
        is_as_long = data is not None and data.shape == table.type.shape[:1]
        return is_as_long and Positions(data).count_up

    def _indexed(self, x: Variable, picks: tuple[Any, ...]) -> Variable:
        if _is_whole(x, picks):
            return x
        axes = [k for k, pick in enumerate(picks) if pick is not None]
        if isinstance(x, Constant):
            if (x, axes[0]) in self._given:
                return self._given[x, axes[0]]
            index = [
                slice(None) if p is None else np.atleast_1d(_array(p)) for p in picks
            ]
            data = constant(np.ascontiguousarray(self.facts.data(x)[*index]))
            is_uniform = self.facts.number(data) is not None
            return constant(data.data.take([0], axes[0])) if is_uniform else data
        if len(axes) > 1:
            long = [k for k in axes if x.type.shape[k] != 1] or axes[:1]
            x, picks = x.dimshuffle(long), tuple(picks[k] for k in long)
            if len(long) == 1:
                return self._indexed(x, picks)
            self.needs_table = True
            if EVERY in picks:
                return x[pt.arange(x.shape[0]), _array(picks[1])]
            if static_size(x) is not None and not any(
                isinstance(p, int) for p in picks
            ):
                flat = np.ravel_multi_index(tuple(map(_array, picks)), x.type.shape)
                return x.ravel()[flat]
            return pt.atleast_1d(x[*map(_array, picks)])
        result = x[*[slice(None)] * axes[0], _array(pick := picks[axes[0]])]
        return pt.expand_dims(result, axes[0]) if isinstance(pick, int) else result


def at(x: Variable, picks: Sequence[Pick]) -> Picked:
    """Pair a variable with its picks, which are all 0 on an axis that broadcasts."""
    pairs = zip(picks, getattr(x.type, "shape", ()), strict=True)
    return x, tuple(0 if n == 1 and pick is not None else pick for pick, n in pairs)


def _axes(x: Variable) -> range:
    return range(len(getattr(x.type, "shape", ())))


def _array(pick: Any) -> Any:
    return pick.array if isinstance(pick, Positions) else pick


def _is_whole(x: Variable, picks: tuple[Pick, ...]) -> bool:
    match [(pick, x.type.shape[k]) for k, pick in enumerate(picks) if pick is not None]:
        case [] | [(0, 1)]:
            return True
        case [(Positions() as pick, length)]:
            return pick is EVERY or (len(pick.array) == length and pick.count_up)
    return False


def _stretched(x: Variable, picks: Sequence[Pick]) -> Variable:
    """Give the result of some picks all of its rows."""
    count = max((len(p.array) for p in picks if isinstance(p, Positions)), default=1)
    axis = next(k for k, pick in enumerate(picks) if pick is not None)
    if x.type.shape[axis] != 1 or count == 1:
        return x
    shape = [x.shape[k] if n is None else n for k, n in enumerate(x.type.shape)]
    return pt.alloc(x, *shape[:axis], count, *shape[axis + 1 :])
