"""Emit a program as one function, `i32 kernel(ptr frame)`.

The frame is an array of 64-bit words. The caller fills in the address of the
constants, then each input's address, lengths and, if free, strides. After them
the kernel puts each output's numba meminfo and lengths. It returns 0, or else the
number of the error to raise, counted from 1, with all its memory released.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from rewrites.kernels.codegen.blas import emit_product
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
from rewrites.kernels.codegen.memory import Memory
from rewrites.kernels.ir.domain import static_size
from rewrites.kernels.ir.expr import cast, literal, product
from rewrites.kernels.ir.schedule import Loop, Program, schedule_body
from rewrites.kernels.ir.statements import (
    Buffer,
    MatrixProduct,
    Repeat,
    Require,
    Statement,
)
from rewrites.kernels.ir.versions import versions

ENTRY = "kernel"
ALIGNMENT = 64
STACK_BUFFER_BYTES, STACK_BYTES = 2**13, 2**16  # Threads may have small stacks.
MAX_BYTES = 2.0**56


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
        self.program = program
        self.fn = Function(Module())
        self.ev = Evaluator(self.fn, Body(lanes))
        self.constants = bytearray()
        self.errors: list[tuple[type[Exception], str]] = []
        self.stack_bytes = 0
        self.heap: dict[Buffer, int] = {}  # Each has a slot in `%heap` for its meminfo.
        self.status = self.fn.allocate(I32)
        frame = Value(POINTER, "%frame")
        self.words = (self.fn.offset(frame, I64, i) for i in itertools.count())
        self.constants_pointer = self.fn.load(POINTER, next(self.words))

    def emit(self) -> Source:
        fn, ev = self.fn, self.ev
        for buffer, parameters in self.program.inputs.items():
            ev.memory[buffer] = Memory(
                fn, fn.load(POINTER, next(self.words)), buffer.dtype
            )
            ev.values.update((n, fn.load(I64, next(self.words))) for n in parameters)
        self._run(self.program.steps)
        for buffer in self.program.outputs:
            fn.store(fn.load(POINTER, self._slot(buffer)), next(self.words))
            for length in buffer.shape:
                fn.store(ev.scalar(length), next(self.words))
        fn.do("ret i32 0\nfail:")
        with fn.loop(I64.constant(len(self.heap))) as i:
            meminfo = fn.load(POINTER, fn.offset(Value(POINTER, "%heap"), POINTER, i))
            with fn.when(fn.binary("icmp ne", meminfo, NULL)):
                fn.call(VOID, "NRT_MemInfo_call_dtor", meminfo)
        fn.do(f"ret {fn.load(I32, self.status)}")
        slots = f"[{len(self.heap)} x ptr]"
        fn.on_entry(f"%heap = alloca {slots}\nstore {slots} zeroinitializer, ptr %heap")
        fn.define(ENTRY, f"i32 @{ENTRY}(ptr %frame) noinline")
        return Source(
            fn.module.text(), bytes(self.constants), self.errors, fn.module.foreign
        )

    def _run(self, steps: list[Statement]) -> None:
        """Emit steps. A buffer lives from the first that touches it to the last."""
        touched = [dict.fromkeys([*step.sources(), *step.targets()]) for step in steps]
        last_use = {
            buffer: step
            for step, buffers in zip(steps, touched, strict=True)
            for buffer in buffers
            if buffer not in self.ev.memory and buffer not in self.program.outputs
        }
        for step, buffers in zip(steps, touched, strict=True):
            for buffer in buffers:
                if buffer not in self.ev.memory:
                    self.ev.memory[buffer] = Memory(
                        self.fn, self._provide(buffer), buffer.dtype
                    )
            self._step(step)
            for buffer in buffers:
                if last_use.get(buffer) is step:
                    self._release(buffer)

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
            case MatrixProduct():
                emit_product(ev, step)
            case Repeat():
                with self.fn.loop(ev.scalar(step.count)) as counter, ev.scope():
                    ev.values[step.counter] = counter
                    self._run(schedule_body(step))
            case _:
                ev.evaluate(step.expressions())

    def _require(self, condition: Value, error: type[Exception], message: str) -> None:
        if (error, message) not in self.errors:
            self.errors.append((error, message))
        self.fn.store(
            I32.constant(self.errors.index((error, message)) + 1), self.status
        )
        passed = self.fn.label()
        self.fn.do(f"br {condition}, label %{passed}, label %fail\n{passed}:")

    def _provide(self, buffer: Buffer) -> Value:
        """The address of a buffer: among the constants, on the stack or on the heap."""
        fn, itemsize = self.fn, np.dtype(buffer.dtype).itemsize
        if buffer.content is not None:
            alignment = ALIGNMENT if len(buffer.content) >= ALIGNMENT else itemsize
            self.constants += bytes(-len(self.constants) % alignment)
            pointer = fn.offset(self.constants_pointer, I8, len(self.constants))
            self.constants += buffer.content
            return pointer
        size = static_size(buffer.shape) * itemsize
        fits = size <= min(STACK_BUFFER_BYTES, STACK_BYTES - self.stack_bytes)
        if fits and buffer not in self.program.outputs:
            self.stack_bytes += int(size)
            element = I8 if buffer.dtype == "bool" else Type.of(buffer.dtype)
            return fn.allocate(element, max(int(size) // itemsize, 1))

        if size > MAX_BYTES:  # Multiplied as integers, the lengths could wrap around.
            entries = literal(1, "float64")
            for length in buffer.shape:
                entries *= cast(length, "float64")
            fits_memory = self.ev.scalar(abs(entries) < MAX_BYTES / itemsize)
            self._require(fits_memory, ValueError, "array is too big")
        size_ = self.ev.scalar(product(buffer.shape) * itemsize)
        meminfo = fn.call(
            POINTER, "NRT_MemInfo_alloc_aligned", size_, I32.constant(ALIGNMENT)
        )
        self._require(fn.binary("icmp ne", meminfo, NULL), MemoryError, "out of memory")
        fn.store(meminfo, self._slot(buffer))
        return fn.call(POINTER, "NRT_MemInfo_data_fast", meminfo)

    def _slot(self, buffer: Buffer) -> Value:
        position = self.heap.setdefault(buffer, len(self.heap))
        return self.fn.offset(Value(POINTER, "%heap"), POINTER, position)

    def _release(self, buffer: Buffer) -> None:
        del self.ev.memory[buffer]
        if buffer in self.heap:
            slot = self._slot(buffer)
            self.fn.call(VOID, "NRT_MemInfo_call_dtor", self.fn.load(POINTER, slot))
            self.fn.store(NULL, slot)
