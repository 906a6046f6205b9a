"""Emit a program as the function `i32 kernel(ptr frame)`.

The frame is an array of 64-bit words. The caller fills in the address of the
constants, then each input's address, lengths and, if free, strides. After them
the kernel puts each output's numba meminfo and lengths. It returns 0, or else the
number of the error to raise, counted from 1, with all its memory released.
"""

import itertools
import math
import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from rewrites.kernels.codegen.blas import emit_call
from rewrites.kernels.codegen.builder import (
    I8,
    I32,
    I64,
    NULL,
    POINTER,
    VOID,
    Function,
    Module,
    Type,
    Value,
)
from rewrites.kernels.codegen.evaluator import Body, Evaluator
from rewrites.kernels.codegen.loops import LoopEmitter
from rewrites.kernels.codegen.parts import FRAME, HEAP, Parts
from rewrites.kernels.ir.calls import Call
from rewrites.kernels.ir.domain import static_size
from rewrites.kernels.ir.expr import ZERO, cast, product, walk
from rewrites.kernels.ir.schedule import Loop, Program, schedule_body
from rewrites.kernels.ir.statements import (
    Buffer,
    Repeat,
    Require,
    Statement,
)
from rewrites.kernels.ir.tiles import Tiles
from rewrites.kernels.ir.versions import versions

ENTRY = "kernel"
ALIGNMENT = 64
STACK_BUFFER_BYTES, STACK_BYTES = 2**13, 2**16  # Threads may have small stacks.
MAX_ENTRIES = 2.0**53
TOO_LONG = "a matrix has an axis of 2**31 entries or more, which BLAS cannot take"


@dataclass
class Source:
    """LLVM's text for a kernel, and what it leaves to its caller."""

    text: str
    constants: bytes
    errors: list[tuple[type[Exception], str]]
    foreign: dict[str, int]


def emit_kernel(program: Program, lanes: int) -> Source:
    return _KernelEmitter(program, lanes).emit()


class _KernelEmitter:
    def __init__(self, program: Program, lanes: int):
        self.program, self.module = program, Module()
        self.parts = Parts(self.module)
        self.ev = Evaluator(self.parts.functions[0], Body(lanes), self.parts.values)
        self.constants = bytearray()
        self.errors: list[tuple[type[Exception], str]] = []
        self.stack_bytes = 0
        self.heap: dict[Buffer, int] = {}  # Each has a slot in HEAP for its meminfo.

    @property
    def fn(self) -> Function:
        return self.ev.fn

    def emit(self) -> Source:
        ev = self.ev
        words = (self.fn.offset(FRAME, I64, i) for i in itertools.count(1))
        for buffer, parameters in self.program.inputs.items():
            ev.values[buffer] = self.fn.load(POINTER, next(words))
            ev.values.update((n, self.fn.load(I64, next(words))) for n in parameters)
        self._run(self.program.steps, may_split=True)
        for buffer in self.program.outputs:
            self.fn.store(self.fn.load(POINTER, self._slot(buffer)), next(words))
            for length in buffer.shape:
                self.fn.store(ev.scalar(length), next(words))
        self._define_entry(self.parts.finish())
        text, foreign = self.module.text(), self.module.foreign
        return Source(text, bytes(self.constants), self.errors, foreign)

    def _define_entry(self, steps: str) -> None:
        """Run the steps, and release what they hold if they fail."""
        fn, slots = Function(self.module), Type(f"[{len(self.heap)} x ptr]")
        heap = fn.variable(Value(slots, "zeroinitializer"))
        status = fn.call(
            I32, steps, FRAME, heap, fn.allocate(I64, self.parts.shared_words)
        )
        fn.return_unless(fn.binary("icmp ne", status, I32.constant(0)), status)
        with fn.loop(I64.constant(len(self.heap))) as i:
            meminfo = fn.load(POINTER, fn.offset(heap, POINTER, i))
            with fn.when(fn.binary("icmp ne", meminfo, NULL)):
                fn.call(VOID, "NRT_MemInfo_call_dtor", meminfo)
        fn.do(f"ret {status}")
        fn.define(ENTRY, f"i32 @{ENTRY}({FRAME}) noinline")

    def _run(self, steps: list[Statement], may_split: bool = False) -> None:
        """Emit steps. A buffer lives from the first that touches it to the last."""
        touched = [dict.fromkeys([*step.sources(), *step.targets()]) for step in steps]
        last_use = {
            buffer: step
            for step, buffers in zip(steps, touched, strict=True)
            for buffer in buffers
            if buffer not in self.ev.values and buffer not in self.program.outputs
        }
        for step, buffers in zip(steps, touched, strict=True):
            for buffer in buffers:
                if buffer not in self.ev.values:
                    self._provide(buffer)
            if may_split:
                self._evaluate_invariants(step)
            self._step(step)
            for buffer in buffers:
                if last_use.get(buffer) is step and buffer in self.heap:
                    slot = self._slot(buffer)
                    self.fn.call(
                        VOID, "NRT_MemInfo_call_dtor", self.fn.load(POINTER, slot)
                    )
                    self.fn.store(NULL, slot)

    def _evaluate_invariants(self, step: Statement) -> None:
        """One at a time, as a step may need more scalar work than fits in one part."""
        for expr in [*walk(step.expressions(), self.ev.values), ZERO]:
            if not expr.level:
                self.parts.split_if_long()
                self.ev.fn = self.parts.functions[-1]
                self.ev.scalar(expr)

    def _step(self, step: Statement) -> None:
        ev = self.ev
        match step:
            case Loop() if copies := versions(step):
                for condition, loop in copies:
                    with self.fn.when(ev.scalar(condition)), ev.scope():
                        LoopEmitter(ev, loop).emit()
            case Loop():
                LoopEmitter(ev, step).emit()
            case Require():
                self._require(ev.scalar(step.condition), step.error, step.message)
            case Call():
                if not step.fits().value:
                    self._require(ev.scalar(step.fits()), OverflowError, TOO_LONG)
                emit_call(ev, step)
            case Repeat():
                count, done = ev.scalar(step.count), ev.values.get(step.done)
                with self.fn.loop(count, done=done) as counter, ev.scope():
                    ev.values[step.counter] = counter
                    self._run(
                        step.steps if isinstance(step, Tiles) else schedule_body(step)
                    )
            case _:
                ev.evaluate(step.expressions())

    def _require(self, condition: Value, error: type[Exception], message: str) -> None:
        if (error, message) not in self.errors:
            self.errors.append((error, message))
        code = self.errors.index((error, message)) + 1
        self.fn.return_unless(condition, I32.constant(code))

    def _provide(self, buffer: Buffer) -> None:
        """Give a buffer its address: among the constants, on the stack or on the heap."""
        itemsize = np.dtype(buffer.dtype).itemsize
        size = static_size(buffer.shape) * itemsize
        room = min(STACK_BUFFER_BYTES, STACK_BYTES - self.stack_bytes)
        if buffer.content is not None:
            self.constants += bytes(
                -len(self.constants) % (ALIGNMENT if size >= ALIGNMENT else itemsize)
            )
            start = self.fn.load(POINTER, FRAME)
            self.ev.values[buffer] = self.fn.offset(start, I8, len(self.constants))
            self.constants += buffer.content
        elif size <= room and buffer not in self.program.outputs:
            words = max(math.ceil(size / 8), 1)
            words += -words % 8 if words >= 8 else 0  # These are aligned.
            self.stack_bytes += 8 * words
            self.ev.values[buffer] = self.parts.allocate(words)
        else:
            self.ev.values[buffer] = self._allocate(buffer, itemsize)

    def _allocate(self, buffer: Buffer, itemsize: int) -> Value:
        fn, ev = self.fn, self.ev
        if static_size(buffer.shape) > MAX_ENTRIES:
            # Multiplied as integers, the lengths could wrap around.
            lengths = (cast(length, "float64") for length in buffer.shape)
            entries = reduce(operator.mul, lengths)
            self._require(
                ev.scalar(abs(entries) < MAX_ENTRIES), ValueError, "array is too big"
            )
        size = ev.scalar(product(buffer.shape) * itemsize)
        meminfo = fn.call(
            POINTER, "NRT_MemInfo_alloc_aligned", size, I32.constant(ALIGNMENT)
        )
        self._require(fn.binary("icmp ne", meminfo, NULL), MemoryError, "out of memory")
        fn.store(meminfo, self._slot(buffer))
        return fn.call(POINTER, "NRT_MemInfo_data", meminfo)

    def _slot(self, buffer: Buffer) -> Value:
        return self.fn.offset(
            HEAP, POINTER, self.heap.setdefault(buffer, len(self.heap))
        )
