"""Turning a graph's data into inputs, so that one compilation serves other data too."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort

from rewrites.reuse.copies import remade
from rewrites.reuse.roles import (
    SHORT,
    Role,
    axis_order,
    fixed_lengths,
    lengths_indexed_inside,
    role_of,
    value_of,
)
from rewrites.slopes.hold import is_held
from shape_infer import Dim, tensor

type Use = tuple[Apply, int]


class Lifted:
    """A copy of a graph with inputs for its arrays and numbers, and any number of rows.

    At the values in `slots`, its `outputs` are those of the graph that was given.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.slots: dict[Variable, np.ndarray] = {}
        self._fixed = fixed_lengths(inputs, outputs)
        #: For each open length: its name, and a variable that reads it off a slot.
        self._rows: dict[int, tuple[Dim, Variable]] = {}

        nodes = list(toposort(outputs, blockers=inputs))
        self._indexed = lengths_indexed_inside(nodes)
        uses: dict[Role, list[Use]] = defaultdict(list)
        for node in nodes:
            for k in range(len(node.inputs)):
                uses[role_of(node, k)].append((node, k))
        lifted = self._arrays(uses[Role.ARRAY]) | self._numbers(
            uses[Role.NUMBER], nodes
        )
        for role in (Role.LENGTHS, Role.UNIFORM, Role.COUNTING):
            lifted |= {use: self._from_lengths(role, *use) for use in uses[role]}

        copies: dict[Variable, Variable] = {}
        for node in nodes:
            operands = [
                lifted.get((node, k), copies.get(old, old))
                for k, old in enumerate(node.inputs)
            ]
            for old, new in zip(node.outputs, remade(node, operands), strict=True):
                copies[old] = self._pinned(old, new)
        self.outputs = [copies.get(output, output) for output in outputs]

    def _is_open(self, length: int | None) -> bool:
        return length is None or (length > SHORT and length not in self._fixed)

    def _arrays(self, uses: list[Use]) -> dict[Use, Variable]:
        users = defaultdict(list)
        for node, k in uses:
            users[node.inputs[k]].append(node)
        arrays = {old: self._array(old, nodes) for old, nodes in users.items()}
        return {(node, k): arrays[node.inputs[k]] for node, k in uses}

    def _array(self, old: Variable, users: list[Apply]) -> Variable:
        order = axis_order(old.data.shape, users)
        value = old.data.transpose(order)
        dims = {n: dim for n, (dim, _) in self._rows.items()}
        for n in filter(self._is_open, value.shape):
            dims.setdefault(n, Dim(f"rows{len(dims)}", min=SHORT + 1))
        slot = tensor(old.name, [dims.get(n, n) for n in value.shape], old.type.dtype)
        for axis, n in enumerate(value.shape):
            if n in dims and n not in self._rows:
                self._rows[n] = dims[n], slot.shape[axis]
        self.slots[slot] = value
        return self._bounded(slot, value).transpose(*np.argsort(order).tolist())

    def _bounded(self, slot: Variable, value: np.ndarray) -> Variable:
        """State the range of labels, or a scan would check them at each step."""
        if not self._indexed or value.dtype.kind not in "iu" or value.min() < 0:
            return slot
        highest = value.max()
        ends = [
            n - 1 for n in self._indexed if highest < n <= np.iinfo(value.dtype).max
        ]
        return slot.clip(*np.array([0, min(ends)], value.dtype)) if ends else slot

    def _numbers(self, uses: list[Use], nodes: list[Apply]) -> dict[Use, Variable]:
        """Give each use its own entry, so that equal numbers need not stay equal.

        Only nodes that compute the same share one, as they will be merged.
        """
        first = _first_alike(nodes)
        by_dtype = defaultdict(list)
        for node, k in dict.fromkeys((first[node], k) for node, k in uses):
            by_dtype[node.inputs[k].type.dtype].append((node, k))
        numbers = {}
        for dtype, places in by_dtype.items():
            slot = tensor("numbers", [len(places)], dtype)
            olds = [node.inputs[k] for node, k in places]
            self.slots[slot] = np.hstack([np.array(value_of(x)).ravel() for x in olds])
            for at, (use, old) in enumerate(zip(places, olds, strict=True)):
                numbers[use] = _like(old, pt.atleast_Nd(slot[at], n=old.type.ndim))
        return {(node, k): numbers[first[node], k] for node, k in uses}

    def _from_lengths(self, role: Role, node: Apply, k: int) -> Variable:
        old = node.inputs[k]
        value = np.asarray(value_of(old))
        if role is not Role.LENGTHS:
            shape = list(map(self._length, value.shape))
            if role is Role.UNIFORM:
                return pt.alloc(value.flat[0], *shape)
            counts = pt.arange(self._length(value.size), dtype=old.type.dtype)
            return counts.dimshuffle([0 if n > 1 else "x" for n in value.shape])
        shapes = (getattr(x.type, "shape", ()) for x in (*node.inputs, *node.outputs))
        if value.ndim > 1 or not any(self._is_open(n) for s in shapes for n in s):
            return old
        lengths = [self._length(int(n)) for n in value.flat]
        if all(isinstance(n, int) for n in lengths):
            return old
        return _like(old, pt.stack(lengths) if value.ndim else lengths[0])

    def _length(self, n: int) -> Any:
        """Return an integer in terms of a nearby number of rows, as for `n + 1` states."""
        near = min(self._rows, key=lambda rows: abs(rows - abs(n)), default=None)
        if near is None or not self._is_open(abs(n)) or abs(near - abs(n)) > SHORT:
            return n
        rows = self._rows[near][1]
        length = rows if near == abs(n) else rows + np.int64(abs(n) - near)
        return length if n > 0 else -length

    def _pinned(self, old: Variable, new: Variable) -> Variable:
        """Restore the fixed lengths that a type has lost. A lost 1 would not broadcast."""
        if type(old.type) is not pt.TensorType or new.type == old.type:
            return new
        shape = [None if self._is_open(n) else n for n in old.type.shape]
        return old.type.clone(shape=shape).filter_variable(new.astype(old.type.dtype))


def _like(old: Variable, new: Variable) -> Variable:
    new = new.astype(old.type.dtype)
    return pt.scalar_from_tensor(new) if isinstance(old.type, ps.ScalarType) else new


def _first_alike(nodes: list[Apply]) -> dict[Apply, Apply]:
    """Map each node to the first with the same op and inputs, holds aside."""
    same: dict[Variable, Variable] = {}
    seen: dict[Hashable, Apply] = {}

    def name(x: Variable) -> Hashable:
        value = value_of(x)
        if value is not None and value.size == 1:
            return x.type, value.tobytes()
        return same.get(x, x)

    first = {}
    for node in nodes:
        first[node] = seen.setdefault((node.op, *map(name, node.inputs)), node)
        same.update(zip(node.outputs, first[node].outputs, strict=True))
        if is_held(node.outputs[0]):
            same[node.outputs[0]] = same.get(node.inputs[1], node.inputs[1])
    return first
