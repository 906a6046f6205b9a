"""nutpie's C functions without numba, for a graph that is one kernel."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pytensor.graph import Variable

from rewrites.backends.numba import machine
from rewrites.kernels.op import Kernel, copied
from rewrites.samplers import entries

type Entry = Literal["density", "trace"]


class Direct:
    """A C function of a point and some arrays, at an `address`."""

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], entry: Entry
    ) -> None:
        point, *self._arrays = inputs
        node = outputs[0].owner
        self._version = node.op.compiled.usual
        self._code = machine.load(entries.text())
        self.address = self._code.address(entry)

        self._places, words = {}, 1
        for var in (*node.inputs, *node.outputs):
            self._places[var], words = words, words + 1 + var.type.ndim
        vector, *scalar = (self._places[var] for var in reversed(outputs))
        [length], place = point.type.shape, self._places[point]
        header = entries.Header(
            self._version.address, length, words, place, vector, sum(scalar)
        )
        self._table = np.array([*header, *[0] * words], np.int64)
        frame = self._table[len(header) :]
        frame[[0, place + 1]] = self._version.constants_address, length

    def user_data(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Return the table for C-contiguous arrays, which the caller must keep alive."""
        table = self._table.copy()
        frame = table[len(entries.Header._fields) :]
        for var, array in zip(self._arrays, arrays, strict=True):
            if place := self._places.get(var):
                frame[place : place + 1 + array.ndim] = array.ctypes.data, *array.shape
        return table


def direct(
    inputs: Sequence[Variable], outputs: Sequence[Variable], entry: Entry
) -> Direct | None:
    """Return None if only numba can call the graph.

    The point comes first, with a static length. It and the outputs are of float64.
    """
    if list(outputs) == [inputs[0]]:
        outputs = [copied(inputs[0])]
    node = outputs[0].owner
    is_one_kernel = (
        node is not None
        and isinstance(node.op, Kernel)
        and set(node.outputs) == set(outputs)
        and inputs[0] in node.inputs
        and len(set(node.inputs).intersection(inputs)) == len(node.inputs)
    )
    return Direct(inputs, outputs, entry) if is_one_kernel else None
