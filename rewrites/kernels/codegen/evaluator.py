"""Emit the instructions for expressions, each once in the scope that first needs it."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rewrites.kernels.codegen.arithmetic import across_lanes, convert, operate
from rewrites.kernels.codegen.builder import I32, I64, Function, Type, Value
from rewrites.kernels.codegen.memory import Memory, runs
from rewrites.kernels.ir.expr import Expr, make, split_offset, walk
from rewrites.kernels.ir.statements import Buffer

FOREIGN_PREFIX = "shapeproof."


class Body(NamedTuple):
    """How the code that is being emitted treats vectors."""

    lanes: int
    mask: Value | None = None  # The lanes in use, if not all. The first always is.
    inlines: bool = False  # Whether routines are worth their compile time here.


class Evaluator:
    """An irregular expression is held as a vector, any other as its first lane."""

    def __init__(self, fn: Function, body: Body, values: dict[Any, Value]):
        self.fn, self.body = fn, body
        self.values = ChainMap(values)  # Of expressions, and the addresses of buffers.

    def memory(self, buffer: Buffer) -> Memory:
        return Memory(self.fn, self.values[buffer], buffer.dtype)

    @contextmanager
    def scope(self, body: Body | None = None) -> Iterator[None]:
        outer = self.values, self.body
        self.values, self.body = self.values.new_child(), body or self.body
        yield
        self.values, self.body = outer

    def evaluate(self, roots: Iterable[Expr], level: float = float("inf")) -> None:
        """Emit what the roots need, as far as it varies in at most `level` loops."""
        exprs = [expr for expr in walk(roots, self.values) if expr.level <= level]
        rows = self._rows(exprs)
        for expr in exprs:
            if expr in rows and expr not in self.values:
                columns = self.memory(expr.detail).read_columns(
                    self.addresses(rows[expr][0].args[0]), len(rows[expr])
                )
                self.values.update(zip(rows[expr], columns, strict=True))
            elif expr not in self.values:
                self.values[expr] = self._emit(expr)

    def scalar(self, expr: Expr) -> Value:
        self.evaluate([expr])
        return self.values[expr]

    def vector(self, expr: Expr) -> Value:
        if expr.value is not None:
            return Type.of(expr.dtype, self.body.lanes).constant(expr.value)
        value = self.values[expr]
        if expr.step is None:
            return value
        same = self.fn.splat(value, self.body.lanes)
        ramp = [_wrapped(lane * expr.step) for lane in range(self.body.lanes)]
        return self.fn.binary("add", same, I64.vector(ramp)) if expr.step else same

    def addresses(self, address: Expr) -> list[Value]:
        """Each lane's address. A lane that is not in use repeats the first."""
        fn, (base, offset) = self.fn, split_offset(address)
        if base.step is not None and self.body.mask is None:
            distances = [lane * base.step + offset for lane in range(self.body.lanes)]
            return [
                fn.binary("add", self.values[base], I64.constant(d)) for d in distances
            ]
        if self.body.mask is None and (lanes := self._lane_by_lane(base)):
            return [fn.binary("add", lane, I64.constant(offset)) for lane in lanes]
        vector = self.vector(base)
        if self.body.mask is not None:
            vector = fn.select(
                self.body.mask,
                vector,
                fn.shuffle(vector, vector, [0] * self.body.lanes),
            )
        lanes = [fn.lane(vector, lane) for lane in range(self.body.lanes)]
        return [fn.binary("add", lane, I64.constant(offset)) for lane in lanes]

    def _lane_by_lane(self, expr: Expr, depth: int = 0) -> list[Value] | None:
        """A plain index, read anew as scalars: that beats taking its vector apart."""
        fn, lanes = self.fn, range(self.body.lanes)
        if expr.op == "load" and expr.args[0].step == 1:
            return list(
                map(self.memory(expr.detail).read, self.addresses(expr.args[0]))
            )
        if expr.step == 0:
            return [self.values[expr] for _ in lanes]
        if expr.op not in ("cast", "add", "mul") or depth > 2:
            return None
        args = [self._lane_by_lane(arg, depth + 1) or [] for arg in expr.args]
        if not all(args):
            return None
        dtype = expr.args[0].dtype
        if expr.op == "cast":
            return [convert(fn, x, dtype, expr.dtype) for x in args[0]]
        return [operate(fn, expr.op, dtype, *pair) for pair in zip(*args, strict=True)]

    def _rows(self, exprs: list[Expr]) -> dict[Expr, list[Expr]]:
        """Find the scattered loads that read neighbours, and so can share a row."""
        by_base: dict[tuple, dict[int, Expr]] = defaultdict(dict)
        for expr in exprs:
            if expr.op == "load" and expr.args[0].step not in (0, 1):
                base, offset = split_offset(expr.args[0])
                by_base[expr.detail, base][offset] = expr
        return {
            loads[offset]: [loads[neighbour] for neighbour in run]
            for loads in by_base.values()
            for run in runs(list(loads), self.body.lanes)
            if len(run) > 1
            for offset in run
        }

    def _emit(self, expr: Expr) -> Value:
        fn, op = self.fn, expr.op
        if op == "literal":
            return Type.of(expr.dtype).constant(expr.value)
        if op == "load":
            return self._load(self.memory(expr.detail), expr.args[0])
        is_wide = expr.step is None
        args = [self.vector(arg) if is_wide else self.values[arg] for arg in expr.args]
        if op == "checked":
            return args[0]
        if op == "cast":
            return convert(fn, args[0], expr.args[0].dtype, expr.dtype)
        if op == "bitcast":
            return fn.convert("bitcast", args[0], Type.of(expr.dtype))
        if op == "routine":
            return self._routine(expr, args)
        if op == "foreign":
            return self._foreign(expr.detail, *args)
        return operate(fn, op, expr.args[0].dtype, *args)

    def _load(self, memory: Memory, address: Expr) -> Value:
        if address.step == 0:
            return memory.read(self.values[address])
        if address.step == 1:
            return memory.read(self.values[address], self.body.lanes, self.body.mask)
        return memory.gather(self.addresses(address))

    def _routine(self, expr: Expr, args: list[Value]) -> Value:
        definition, type_ = expr.detail, args[0].type
        name = f"{definition.__name__}.{type_.suffix}"
        if name not in self.fn.module.functions:
            values = [Value(type_, f"%x{i}") for i in range(len(args))]
            op = "lanes" if type_.lanes else "parameter"
            parameters = [make(op, expr.dtype, detail=i) for i in range(len(args))]
            bound = dict(zip(parameters, values, strict=True))
            inner = Evaluator(
                Function(self.fn.module), Body(type_.lanes, inlines=True), bound
            )
            inner.fn.do(f"ret {inner.scalar(definition(*parameters))}")
            header = f"internal {type_} @{name}({', '.join(map(str, values))})"
            inner.fn.define(name, header)
        hint = "alwaysinline" if self.body.inlines else "noinline"
        return self.fn.call(type_, name, *args, hint=hint)

    def _foreign(self, name: str, first_try: Value, *args: Value) -> Value:
        fn, lanes = self.fn, first_try.type.lanes
        fn.module.foreign[name] = len(args)

        def call(*scalars: Value) -> Value:
            # Cython's functions take a last flag. Those of C never look at it.
            symbol = FOREIGN_PREFIX + name
            return fn.call(first_try.type.scalar, symbol, *scalars, I32.constant(1))

        result = fn.variable(first_try)
        missing = fn.binary("fcmp uno", first_try, first_try)
        if not lanes:
            with fn.when(missing):
                fn.store(call(*args), result)
            return fn.load(first_try.type, result)
        if self.body.mask is not None:
            missing = fn.binary("and", missing, self.body.mask)
        with fn.when(across_lanes(fn, "or", "bool", missing)):
            # Lanes are picked from memory, and `result` must stay in a register.
            patched, *copies = (fn.variable(x) for x in (first_try, *args))
            element, flags = first_try.type.scalar, fn.convert("zext", missing, I64)
            wanted = fn.variable(flags)
            with fn.loop(I64.constant(lanes)) as lane:
                flag = fn.load(I64, fn.offset(wanted, I64, lane))
                with fn.when(fn.binary("icmp ne", flag, I64.constant(0))):
                    scalars = [
                        fn.load(element, fn.offset(x, element, lane)) for x in copies
                    ]
                    fn.store(call(*scalars), fn.offset(patched, element, lane))
            fn.store(fn.load(first_try.type, patched), result)
        return fn.load(first_try.type, result)


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63
