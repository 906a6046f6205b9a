"""A kernel's machine code together with its constants, and its call from Python."""

import ctypes
import math
from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pytensor.graph.fg import AbstractFunctionGraph
from pytensor.scalar import ScalarType

from rewrites.backends.numba import machine
from rewrites.kernels.codegen.allocation import ALIGNMENT
from rewrites.kernels.codegen.kernel import ENTRY, emit_kernel
from rewrites.kernels.ir.domain import static_size
from rewrites.kernels.ir.schedule import Program
from rewrites.kernels.lowering import lower_program
from rewrites.kernels.regions import is_large
from shape_infer import upstream

# Up to this size, an input that is not in C order is copied rather than compiled for.
MAX_REORDERED = 2**14
# glibc takes no notice of a block of 32 MiB or more.
MAX_KEPT = 31 * 2**20
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p)


def _keep_heap_for(program: Program) -> None:
    """Have glibc keep a kernel's memory between calls, and spare it the page faults.

    It returns free memory to the system past twice the largest block yet freed.
    """
    buffers = {buffer for step in program.steps for buffer in step.targets()}
    sizes = (static_size(b.shape) * np.dtype(b.dtype).itemsize for b in buffers)
    np.empty(int(min(sum(filter(math.isfinite, sizes)), MAX_KEPT)), np.uint8)


# In NumPy's C interface, an array's first field is the address of its entries. Reading it
# takes a fifth of the time of `x.ctypes.data`.
_DATA, _word_at = object.__basicsize__, ctypes.c_int64.from_address


class Version:
    """A kernel for one layout of each input."""

    def __init__(self, program: Program):
        source = emit_kernel(program, machine.Target.host().lanes)
        self.text, self.errors = source.text, source.errors
        size = len(source.constants)
        room = np.empty(size + ALIGNMENT, np.uint8)
        self.constants = room[-room.ctypes.data % ALIGNMENT :][:size]
        self.constants[:] = np.frombuffer(source.constants, np.uint8)
        self.constants_address = self.constants.ctypes.data
        _keep_heap_for(program)

    @cached_property
    def code(self) -> machine.Code:
        return machine.load(self.text)

    @property
    def address(self) -> int:
        return self.code.address(ENTRY)

    @cached_property
    def run(self) -> Any:
        return _SIGNATURE(self.address)


class CompiledKernel:
    """The versions of a kernel that calls have asked for. They live as long as its op."""

    def __init__(self, fgraph: AbstractFunctionGraph, program: Program):
        self.fgraph = fgraph
        self.usual = Version(program)
        self._versions = {"C" * len(fgraph.inputs): self.usual}
        #: Whether each input is read in whatever layout it has.
        self.keeps_layout = [is_large(v, MAX_REORDERED) for v in fgraph.inputs]
        self._inputs = [(np.dtype(v.type.dtype), v.type.ndim) for v in fgraph.inputs]
        self._outputs = [
            (np.dtype(v.type.dtype), v.type.ndim, isinstance(v.type, ScalarType))
            for v in fgraph.outputs
        ]
        self._room = [0] * sum(1 + ndim for _, ndim, _ in self._outputs)
        self._meminfo = upstream.meminfo_type()

    def version(self, layouts: str) -> Version:
        """Each input's layout is a letter, as in `lower_program`."""
        if layouts not in self._versions:
            version = Version(lower_program(self.fgraph, layouts))
            self._versions.setdefault(layouts, version)
        return self._versions[layouts]

    def __call__(self, *values: Any) -> list[Any]:
        words, layouts, arrays = [0], "", []
        for k, (dtype, ndim) in enumerate(self._inputs):
            x, layout = np.asarray(values[k], dtype), "C"
            if x.ndim != ndim:
                raise TypeError(
                    f"got an array of {x.ndim} axes where {ndim} are needed"
                )
            if not ((flags := x.flags).c_contiguous and flags.aligned):
                x, layout = self._readable(x, k)
            arrays.append(x)  # A copy must outlive the call.
            layouts += layout
            words.append(_word_at(id(x) + _DATA).value)
            words += x.shape
            if layout == "A":
                words += [stride // x.itemsize for stride in x.strides]
        version = self.version(layouts)
        words[0] = version.constants_address
        frame = array("q", words + self._room)
        if status := version.run(frame.buffer_info()[0]):
            error, message = version.errors[status - 1]
            raise error(message)
        return self._take_outputs(frame, len(words))

    def _readable(self, x: np.ndarray, position: int) -> tuple[np.ndarray, str]:
        in_steps = x.flags.aligned and not any(n % x.itemsize for n in x.strides)
        if in_steps and self.keeps_layout[position] and x.size > MAX_REORDERED:
            return x, "F" if x.flags.f_contiguous else "A"
        return x.copy(), "C"

    def _take_outputs(self, frame: Sequence[int], at: int) -> list[Any]:
        outputs = []
        for dtype, ndim, is_scalar in self._outputs:
            shape = tuple(frame[at + 1 : at + 1 + ndim])
            output = np.ndarray(shape, dtype, self._meminfo(frame[at]))
            outputs.append(output[()] if is_scalar else output)
            at += 1 + ndim
        return outputs
