"""Write LLVM's textual IR. llvmlite's builder is slower, and has no masked vectors."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np


class Type(NamedTuple):
    """A scalar type, or with `lanes` a vector of it."""

    element: str
    lanes: int = 0

    @staticmethod
    def of(dtype: str, lanes: int = 0) -> Type:
        named = {"bool": "i1", "float32": "float", "float64": "double"}
        return Type(named.get(dtype) or f"i{8 * np.dtype(dtype).itemsize}", lanes)

    def __str__(self) -> str:
        return f"<{self.lanes} x {self.element}>" if self.lanes else self.element

    @property
    def scalar(self) -> Type:
        return Type(self.element)

    @property
    def suffix(self) -> str:
        """The type as the names of intrinsics spell it."""
        element = {"float": "f32", "double": "f64"}.get(self.element, self.element)
        return f"v{self.lanes}{element}" if self.lanes else element

    def constant(self, number: Any) -> Value:
        return (
            self.vector([number] * self.lanes) if self.lanes else self._number(number)
        )

    def vector(self, numbers: Iterable[Any]) -> Value:
        entries = [str(self.scalar._number(number)) for number in numbers]
        return Value(Type(self.element, len(entries)), f"<{', '.join(entries)}>")

    def _number(self, number: Any) -> Value:
        if self.element in ("float", "double"):
            return Value(self, "0x" + struct.pack(">d", number).hex())
        return Value(self, str(int(number)))


class Value(NamedTuple):
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


VOID, POINTER = Type("void"), Type("ptr")
I1, I8, I32, I64 = (Type(f"i{bits}") for bits in (1, 8, 32, 64))
NULL = Value(POINTER, "null")


class Module:
    def __init__(self) -> None:
        self.functions: dict[str, str] = {}  # Declarations and definitions, by name.
        self.foreign: dict[str, int] = {}  # The functions of doubles, with their arity.
        self.inlined = 0  # How many calls of routines are to be inlined.

    def text(self) -> str:
        # The loops are already vectorised. Unrolling them only costs compile time.
        hints = [
            '!0 = !{!"llvm.loop.unroll.disable"}',
            '!1 = !{!"llvm.loop.isvectorized", i32 1}',
            "!2 = distinct !{!2, !0, !1}",
        ]
        return "\n".join([*self.functions.values(), *hints])


class Function:
    """The body of a function, written from top to bottom."""

    def __init__(self, module: Module):
        self.module = module
        self._entry: list[str] = []
        self._lines: list[str] = []
        self._numbers = itertools.count()

    def define(self, name: str, header: str) -> None:
        lines = [f"define {header} {{", *self._entry, *self._lines, "}"]
        self.module.functions[name] = "\n".join(lines)

    def __len__(self) -> int:
        return len(self._lines)

    @contextmanager
    def on_entry(self) -> Iterator[None]:
        """Write at the top of the function, where the results are visible to all of it."""
        body, self._lines = self._lines, self._entry
        yield
        self._lines = body

    def do(self, instruction: str) -> None:
        self._lines.append(instruction)

    def let(self, type_: Type, instruction: str) -> Value:
        value = Value(type_, f"%v{next(self._numbers)}")
        self.do(f"{value.name} = {instruction}")
        return value

    def binary(self, opcode: str, a: Value, b: Value) -> Value:
        is_comparison = opcode.startswith(("icmp", "fcmp"))
        type_ = Type("i1", a.type.lanes) if is_comparison else a.type
        return self.let(type_, f"{opcode} {a}, {b.name}")

    def convert(self, opcode: str, x: Value, element: Type) -> Value:
        type_ = Type(element.element, x.type.lanes)
        return self.let(type_, f"{opcode} {x} to {type_}")

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        return self.let(a.type, f"select {condition}, {a}, {b}")

    def call(
        self, result: Type, name: str, *args: Value, flags: str = "", hint: str = ""
    ) -> Value:
        parameters = ", ".join(str(arg.type) for arg in args)
        self.module.functions.setdefault(
            name, f"declare {result} @{name}({parameters})"
        )
        instruction = (
            f"call {flags} {result} @{name}({', '.join(map(str, args))}) {hint}"
        )
        if result is VOID:
            self.do(instruction)
            return Value(VOID, "")
        return self.let(result, instruction)

    def lane(self, vector: Value, position: Value | int) -> Value:
        position = I64.constant(position) if isinstance(position, int) else position
        return self.let(vector.type.scalar, f"extractelement {vector}, {position}")

    def with_lane(self, vector: Value, position: Value | int, x: Value) -> Value:
        position = I64.constant(position) if isinstance(position, int) else position
        return self.let(vector.type, f"insertelement {vector}, {x}, {position}")

    def shuffle(self, a: Value, b: Value, picks: Iterable[int]) -> Value:
        mask = I32.vector(picks)
        type_ = Type(a.type.element, mask.type.lanes)
        return self.let(type_, f"shufflevector {a}, {b}, {mask}")

    def splat(self, x: Value, lanes: int) -> Value:
        one = self.with_lane(Value(Type(x.type.element, 1), "poison"), 0, x)
        return self.shuffle(one, one, [0] * lanes)

    def allocate(self, type_: Type, count: int = 1) -> Value:
        """Memory on the stack, which LLVM keeps in registers where it can."""
        alignment = ", align 64" if count >= 8 else ""
        with self.on_entry():
            return self.let(POINTER, f"alloca {type_}, i64 {count}{alignment}")

    def variable(self, initial: Value) -> Value:
        pointer = self.allocate(initial.type)
        self.store(initial, pointer)
        return pointer

    def offset(self, pointer: Value, type_: Type, count: Value | int) -> Value:
        count = I64.constant(count) if isinstance(count, int) else count
        result = Type("ptr", count.type.lanes)
        return self.let(result, f"getelementptr {type_}, {pointer}, {count}")

    def load(self, type_: Type, pointer: Value) -> Value:
        return self.let(type_, f"load {type_}, {pointer}, align 1")

    def store(self, x: Value, pointer: Value) -> None:
        self.do(f"store {x}, {pointer}, align 1")

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def return_unless(self, condition: Value, result: Value) -> None:
        onward, out = self.label(), self.label()
        self.do(f"br {condition}, label %{onward}, label %{out}")
        self.do(f"{out}:\nret {result}\n{onward}:")

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        body, end = self.label(), self.label()
        self.do(f"br {condition}, label %{body}, label %{end}\n{body}:")
        yield
        self.do(f"br label %{end}\n{end}:")

    @contextmanager
    def loop(
        self,
        stop: Value,
        step: int = 1,
        start: Value | None = None,
        done: Value | None = None,
    ) -> Iterator[Value]:
        """Count from `start`, or 0, while below `stop` and any byte at `done` is 0."""
        counter, test = self.variable(start or I64.constant(0)), self.label()
        self.do(f"br label %{test}\n{test}:")
        index = self.load(I64, counter)
        goes_on = self.binary("icmp slt", index, stop)
        if done is not None:
            is_clear = self.binary("icmp eq", self.load(I8, done), I8.constant(0))
            goes_on = self.binary("and", goes_on, is_clear)
        with self.when(goes_on):
            yield index
            self.store(self.binary("add nsw", index, I64.constant(step)), counter)
            self.do(f"br label %{test}, !llvm.loop !2\n{self.label()}:")
