"""Spread a long kernel over functions, since LLVM's time outgrows a function's size."""

from collections.abc import Hashable
from typing import Any

from rewrites.kernels.codegen.builder import (
    I32,
    I64,
    POINTER,
    Function,
    Module,
    Value,
)

PART_SIZE = 2000  # Instructions, after which the next step begins a new function.
# Every part takes the frame, a slot for each heap buffer, and words that all share.
FRAME, HEAP, SHARED = (Value(POINTER, f"%{n}") for n in ("frame", "heap", "shared"))


class Parts:
    """Functions that run in turn. The first calls the rest, so its stack outlives them."""

    def __init__(self, module: Module):
        self.functions = [Function(module)]
        self.values = _Values(self)
        self.shared_words = 0
        self.passed: dict[Hashable, int] = {}
        self.earlier: dict[Hashable, tuple[Function, Value]] = {}

    def split_if_long(self) -> None:
        current = self.functions[-1]
        if len(current) > PART_SIZE:
            for key, value in self.values.items():
                self.earlier.setdefault(key, (current, value))
            self.functions.append(Function(current.module))
            self.values.clear()

    def allocate(self, words: int) -> Value:
        """Memory on the stack that lasts for the rest of the call."""
        fn = self.functions[-1]
        if len(self.functions) == 1:
            return fn.allocate(I64, words)
        self.shared_words += words
        return fn.offset(SHARED, I64, self.shared_words - words)

    def fetch(self, key: Hashable) -> Value:
        """Have an earlier part pass a scalar on, and the present part pick it up."""
        source, value = self.earlier[key]
        if key not in self.passed:
            self.passed[key] = self.shared_words
            self.shared_words += 1
            source.store(value, source.offset(SHARED, I64, self.passed[key]))
        fn = self.functions[-1]
        with fn.on_entry():
            return fn.load(value.type, fn.offset(SHARED, I64, self.passed[key]))

    def finish(self) -> str:
        """Define the functions. Return the name of the one that runs them all."""
        first, parameters = self.functions[0], f"({FRAME}, {HEAP}, {SHARED})"
        for i, fn in enumerate(self.functions[1:], start=1):
            fn.do("ret i32 0")
            fn.define(f"part{i}", f"internal i32 @part{i}{parameters} noinline")
            status = first.call(I32, f"part{i}", FRAME, HEAP, SHARED)
            first.return_unless(
                first.binary("icmp eq", status, I32.constant(0)), status
            )
        first.do("ret i32 0")
        first.define("part0", f"internal i32 @part0{parameters}")
        return "part0"


class _Values(dict[Any, Value]):
    """The values at the top level of the present part, with those of earlier parts."""

    def __init__(self, parts: Parts):
        self._parts = parts

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._parts.earlier

    def __missing__(self, key: Hashable) -> Value:
        self[key] = self._parts.fetch(key)
        return self[key]
