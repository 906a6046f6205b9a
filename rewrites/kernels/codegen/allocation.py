"""Give each buffer its memory: among the constants, on the stack or on the heap."""

import math
import operator
from collections.abc import Callable
from functools import reduce

import numpy as np

from rewrites.kernels.codegen.builder import (
    I8,
    I32,
    NULL,
    POINTER,
    VOID,
    Function,
    Value,
)
from rewrites.kernels.codegen.evaluator import Evaluator
from rewrites.kernels.codegen.parts import FRAME, HEAP, Parts
from rewrites.kernels.ir.domain import static_size
from rewrites.kernels.ir.expr import Expr, cast, product, walk
from rewrites.kernels.ir.statements import Buffer

ALIGNMENT = 64
STACK_BUFFER_BYTES, STACK_BYTES = 2**13, 2**16  # Threads may have small stacks.
KEPT_BYTES = 2**16  # Up to this size, a buffer in a loop serves all of its passes.
MAX_ENTRIES = 2.0**53


class Allocator:
    def __init__(
        self,
        ev: Evaluator,
        parts: Parts,
        outputs: list[Buffer],
        require: Callable[[Value, type[Exception], str], None],
    ):
        self.ev, self.parts, self.outputs, self.require = ev, parts, outputs, require
        self.constants = bytearray()
        self.heap: dict[Buffer, int] = {}  # Each has a slot in HEAP for its meminfo.
        self._stack_bytes = 0
        self._kept: list[Buffer] = []

    def slot(self, buffer: Buffer) -> Value:
        return self.ev.fn.offset(
            HEAP, POINTER, self.heap.setdefault(buffer, len(self.heap))
        )

    def provide(self, buffer: Buffer, in_loop: bool) -> Value:
        fn, itemsize = self.ev.fn, np.dtype(buffer.dtype).itemsize
        size = static_size(buffer.shape) * itemsize
        if buffer.content is not None:
            alignment = ALIGNMENT if size >= ALIGNMENT else itemsize
            self.constants += bytes(-len(self.constants) % alignment)
            start = fn.offset(fn.load(POINTER, FRAME), I8, len(self.constants))
            self.constants += buffer.content
            return start
        room = min(STACK_BUFFER_BYTES, STACK_BYTES - self._stack_bytes)
        if size <= room and buffer not in self.outputs:
            words = max(math.ceil(size / 8), 1)
            words += -words % 8 if words >= 8 else 0  # These are aligned.
            self._stack_bytes += 8 * words
            return self.parts.allocate(words)
        slot = self.slot(buffer)
        if in_loop and not any(x.op in ("load", "counter") for x in walk(buffer.shape)):
            self._kept.append(buffer)
            with (
                fn.when(fn.binary("icmp eq", fn.load(POINTER, slot), NULL)),
                self.ev.scope(),
            ):
                self._allocate(buffer)
        else:
            self._allocate(buffer)
        return fn.call(POINTER, "NRT_MemInfo_data", fn.load(POINTER, slot))

    def release(self, buffer: Buffer) -> None:
        if buffer in self._kept:
            with self.ev.fn.when(self.ev.scalar(_bytes(buffer) > KEPT_BYTES)):
                _free(self.ev.fn, self.slot(buffer))
        elif buffer in self.heap:
            _free(self.ev.fn, self.slot(buffer))

    def release_kept(self) -> None:
        """Once no loop is running."""
        for buffer in self._kept:
            free_if_held(self.ev.fn, self.slot(buffer))
        self._kept.clear()

    def _allocate(self, buffer: Buffer) -> None:
        fn, ev = self.ev.fn, self.ev
        if static_size(buffer.shape) > MAX_ENTRIES:
            # Multiplied as integers, the lengths could wrap around.
            entries = reduce(operator.mul, (cast(n, "float64") for n in buffer.shape))
            self.require(
                ev.scalar(abs(entries) < MAX_ENTRIES), ValueError, "array is too big"
            )
        size, alignment = ev.scalar(_bytes(buffer)), I32.constant(ALIGNMENT)
        meminfo = fn.call(POINTER, "NRT_MemInfo_alloc_aligned", size, alignment)
        self.require(fn.binary("icmp ne", meminfo, NULL), MemoryError, "out of memory")
        fn.store(meminfo, self.slot(buffer))


def _bytes(buffer: Buffer) -> Expr:
    return product(buffer.shape) * np.dtype(buffer.dtype).itemsize


def _free(fn: Function, slot: Value) -> None:
    fn.call(VOID, "NRT_MemInfo_call_dtor", fn.load(POINTER, slot))
    fn.store(NULL, slot)


def free_if_held(fn: Function, slot: Value) -> None:
    with fn.when(fn.binary("icmp ne", fn.load(POINTER, slot), NULL)):
        _free(fn, slot)
