"""nutpie's C functions without numba, for a function whose work is one kernel.

All that does not depend on the point, such as the guard, runs once for each set of data.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pytensor.graph import Apply, FunctionGraph, Variable

from rewrites.backends.numba import machine, stepwise
from rewrites.guard.ops import After, Check
from rewrites.kernels.op import Kernel
from rewrites.samplers import entries
from rewrites.samplers.nutpie_results import Handover
from shape_infer.probes import Measure

type Entry = Literal["density", "trace"]
_RESULTS = {"density": [("float64", 0), ("float64", 1)], "trace": [("float64", 1)]}


class Table(np.ndarray):
    """Words that a C function reads. It keeps alive all that they point to."""

    held: Any


class Direct:
    """A C function at an `address`, of a point of a static length and some arrays."""

    def __init__(self, fgraph: FunctionGraph, node: Apply, entry: Entry) -> None:
        point = fgraph.inputs[0]
        self._version = node.op.compiled.usual
        self._code = machine.load(entries.text())
        self.address = self._code.address(entry)

        checks = [n.outputs[0] for n in fgraph.toposort() if isinstance(n.op, Check)]
        before = FunctionGraph(fgraph.inputs, [*node.inputs, *checks])
        self._prepare, self._count = stepwise.function_of(before), len(node.inputs)

        places, words = {}, 1
        for var in (*node.inputs, *node.outputs):
            places[_origin(var)], words = words, words + 1 + var.type.ndim
        vector, *scalar = (places[_origin(var)] for var in reversed(fgraph.outputs))
        self._header = entries.Header(
            self._version.address,
            point.type.shape[0],
            words,
            places[point],
            vector,
            sum(scalar),
        )

    def user_data(self, arrays: Sequence[np.ndarray]) -> Table:
        """Return the table for the other inputs, or raise what the guard finds in them."""
        inputs = self._prepare(np.zeros(self._header.length), *arrays)[: self._count]
        inputs = [np.require(x, requirements="CA") for x in inputs]
        words = [*self._header, self._version.constants_address]
        words += [word for x in inputs for word in (x.ctypes.data, *x.shape)]
        table = np.zeros(len(self._header) + self._header.words, np.int64).view(Table)
        table[: len(words)] = words
        table.held = self, inputs
        return table


def direct(fgraph: FunctionGraph, entry: Entry) -> Direct | None:
    """Take a function's rewritten graph. Return None if only numba can call it."""
    point, results = fgraph.inputs[0], list(map(_origin, fgraph.outputs))
    node = results[0].owner
    is_suitable = (
        [(v.type.dtype, v.type.ndim) for v in results] == _RESULTS[entry]
        and (point.type.dtype, point.type.ndim) == ("float64", 1)
        and point.type.shape[0] is not None
        and _users_of_entries(fgraph, point) == [node]
        and isinstance(node.op, Kernel)
        and set(node.outputs) == set(results)
        and list(map(_origin, node.inputs)).count(point) == 1
        and not any(_users_of_entries(fgraph, result) for result in results)
        and not any(each.op.destroy_map for each in fgraph.apply_nodes)
        and stepwise.suits(fgraph)
    )
    return Direct(fgraph, node, entry) if is_suitable else None


def _origin(var: Variable) -> Variable:
    while var.owner and isinstance(var.owner.op, After | Handover):
        var = var.owner.inputs[var.index]
    return var


def _users_of_entries(fgraph: FunctionGraph, var: Variable) -> list[Apply]:
    """Return the nodes that read a variable. Checking the point's length is no reading."""

    def reads(node: Apply, k: int) -> bool:
        if isinstance(node.op, Check) and not var.owner:
            readings = node.op.readings
            return any(
                r.source == k and r.measure is not Measure.LENGTH for r in readings
            )
        return not isinstance(node.op, After | Handover)

    return [
        node
        for node in fgraph.apply_nodes
        if any(_origin(x) is var and reads(node, k) for k, x in enumerate(node.inputs))
    ]
