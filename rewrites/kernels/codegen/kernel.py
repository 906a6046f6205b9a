"""Emit a program as the function `i32 kernel(ptr frame)`.

The frame is an array of 64-bit words. The caller fills in the address of the
constants, then each input's address, lengths and, if free, strides. After them
the kernel puts each output's numba meminfo and lengths. It returns 0, or else the
number of the error to raise, counted from 1, with all its memory released.
"""

import itertools
from dataclasses import dataclass

from rewrites.kernels.codegen.allocation import Allocator, free_if_held
from rewrites.kernels.codegen.blas import emit_call
from rewrites.kernels.codegen.builder import (
    I32,
    I64,
    POINTER,
    Function,
    Module,
    Type,
    Value,
)
from rewrites.kernels.codegen.evaluator import Body, Evaluator
from rewrites.kernels.codegen.loops import LoopEmitter
from rewrites.kernels.codegen.parts import FRAME, Parts
from rewrites.kernels.ir.calls import Call
from rewrites.kernels.ir.expr import ZERO, walk
from rewrites.kernels.ir.schedule import Loop, Program, schedule_body
from rewrites.kernels.ir.statements import (
    Repeat,
    Require,
    Statement,
)
from rewrites.kernels.ir.tiles import Tiles
from rewrites.kernels.ir.versions import versions

ENTRY = "kernel"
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
        self.errors: list[tuple[type[Exception], str]] = []
        self.memory = Allocator(self.ev, self.parts, program.outputs, self._require)

    @property
    def fn(self) -> Function:
        return self.ev.fn

    def emit(self) -> Source:
        ev = self.ev
        words = (self.fn.offset(FRAME, I64, i) for i in itertools.count(1))
        for buffer, parameters in self.program.inputs.items():
            ev.values[buffer] = self.fn.load(POINTER, next(words))
            ev.values.update((n, self.fn.load(I64, next(words))) for n in parameters)
        self._run(self.program.steps, in_loop=False)
        for buffer in self.program.outputs:
            self.fn.store(self.fn.load(POINTER, self.memory.slot(buffer)), next(words))
            for length in buffer.shape:
                self.fn.store(ev.scalar(length), next(words))
        self._define_entry(self.parts.finish())
        text, foreign = self.module.text(), self.module.foreign
        return Source(text, bytes(self.memory.constants), self.errors, foreign)

    def _define_entry(self, steps: str) -> None:
        """Run the steps, and release what they hold if they fail."""
        fn, slots = Function(self.module), Type(f"[{len(self.memory.heap)} x ptr]")
        heap = fn.variable(Value(slots, "zeroinitializer"))
        status = fn.call(
            I32, steps, FRAME, heap, fn.allocate(I64, self.parts.shared_words)
        )
        fn.return_unless(fn.binary("icmp ne", status, I32.constant(0)), status)
        with fn.loop(I64.constant(len(self.memory.heap))) as i:
            free_if_held(fn, fn.offset(heap, POINTER, i))
        fn.do(f"ret {status}")
        fn.define(ENTRY, f"i32 @{ENTRY}({FRAME}) noinline")

    def _run(self, steps: list[Statement], in_loop: bool = True) -> None:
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
                    self.ev.values[buffer] = self.memory.provide(buffer, in_loop)
            if not in_loop:
                self._evaluate_invariants(step)
            self._step(step)
            for buffer in buffers:
                if last_use.get(buffer) is step:
                    self.memory.release(buffer)
            if not in_loop:
                self.memory.release_kept()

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
