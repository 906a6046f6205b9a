"""Scalar expressions. Equal ones are the same object, so none is computed twice."""

from __future__ import annotations

import operator
import threading
from collections.abc import Callable, Container, Iterable
from functools import reduce
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

INDEX = "int64"

# Rough cycles per vector, to choose between keeping a value and computing it again.
_COSTS = {"routine": 20, "foreign": 20, "div": 4, "sqrt": 4, "index": 0}
_GATHER_COST = 8


class Expr:
    """One operation on scalars. Build it with `make`, or with Python's operators.

    `level` counts the loops that it has to be inside. `step` is the difference
    between neighbouring lanes of a vector: 0 if they agree, None if it is irregular.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "cost",
        "detail",
        "dtype",
        "level",
        "op",
        "step",
    )

    def __init__(self, op: str, dtype: str, args: tuple[Expr, ...], detail: Any):
        self.op, self.dtype, self.args, self.detail = op, dtype, args, detail
        self.level: int = max((arg.level for arg in args), default=0)
        self.step: int | None = _step(op, dtype, args)
        if op == "index":
            depth, domain = detail
            self.level, self.step = depth + 1, int(depth + 1 == len(domain))
        is_gather = op == "load" and args[0].step is None
        own_cost = _GATHER_COST if is_gather else _COSTS.get(op, 1)
        total_cost = own_cost + sum(arg.cost for arg in args)
        self.cost: int = min(total_cost, 1000) if self.level else 0

    @property
    def value(self) -> Any:
        """The Python number if this is a literal, else None."""
        return self.detail if self.op == "literal" else None

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until the kernel runs")

    def __add__(self, other: Operand) -> Expr:
        return binary("add", self, other)

    def __sub__(self, other: Operand) -> Expr:
        return binary("sub", self, other)

    def __rsub__(self, other: Operand) -> Expr:
        return binary("sub", other, self)

    def __mul__(self, other: Operand) -> Expr:
        return binary("mul", self, other)

    def __truediv__(self, other: Operand) -> Expr:
        return binary("div", self, other)

    def __rtruediv__(self, other: Operand) -> Expr:
        return binary("div", other, self)

    def __and__(self, other: Operand) -> Expr:
        return binary("and", self, other)

    def __or__(self, other: Operand) -> Expr:
        return binary("or", self, other)

    def __xor__(self, other: Operand) -> Expr:
        return binary("xor", self, other)

    def __lt__(self, other: Operand) -> Expr:
        return binary("lt", self, other)

    def __le__(self, other: Operand) -> Expr:
        return binary("le", self, other)

    def __gt__(self, other: Operand) -> Expr:
        return binary("lt", other, self)

    def __ge__(self, other: Operand) -> Expr:
        return binary("le", other, self)

    def __neg__(self) -> Expr:
        return unary("neg", self) if self.is_float else 0 - self

    def __invert__(self) -> Expr:
        return self ^ -1

    def __abs__(self) -> Expr:
        if not self.is_float:
            return maximum(self, -self)
        return abs(self.args[0]) if self.op == "neg" else unary("fabs", self)

    def eq(self, other: Operand) -> Expr:
        return binary("eq", self, other)

    __radd__, __rmul__ = __add__, __mul__


type Operand = Expr | float
type Index = tuple[Expr, ...]
type Shape = tuple[Expr, ...]


def _step(op: str, dtype: str, args: tuple[Expr, ...]) -> int | None:
    steps = [arg.step for arg in args if arg.step is not None]
    if len(steps) < len(args) or op == "lanes":
        return None
    if not any(steps):
        return 0
    if dtype == INDEX and op in ("add", "sub"):
        return _FOLDS[op](*steps)
    if dtype == INDEX and op == "mul" and args[1].value is not None:
        return steps[0] * args[1].value
    return None


_interned: WeakValueDictionary[tuple, Expr] = WeakValueDictionary()
_lock = threading.Lock()


def make(op: str, dtype: str, *args: Expr, detail: Any = None) -> Expr:
    """Return the one expression with these parts, as it is."""
    key = (op, dtype, *map(id, args), _key(detail))
    with _lock:
        if (expr := _interned.get(key)) is None:
            expr = _interned[key] = Expr(op, dtype, args, detail)
    return expr


def _key(detail: Any) -> Any:
    """Keys hold no objects, or a loop that refers to itself would never be freed."""
    if isinstance(detail, tuple):
        return tuple(map(_key, detail))
    # As text, NaN equals itself and the two zeros differ.
    return repr(detail) if isinstance(detail, int | float | str) else id(detail)


def literal(value: Any, dtype: str = INDEX) -> Expr:
    if dtype != INDEX or type(value) is not int or value.bit_length() > 63:
        with np.errstate(all="ignore"):
            value = np.asarray(value).astype(dtype).item()
    return make("literal", dtype, detail=value)


ZERO, ONE = literal(0), literal(1)


def _alike(a: Operand, b: Operand) -> tuple[Expr, Expr]:
    """Give a Python number the type of the expression beside it."""
    dtype = next((x.dtype for x in (a, b) if isinstance(x, Expr)), None)
    dtype = dtype or np.result_type(a, b).name  # type: ignore[arg-type]
    x, y = (x if isinstance(x, Expr) else literal(x, dtype) for x in (a, b))
    assert x.dtype == y.dtype
    return x, y


_COMPARISONS = ("lt", "le", "eq")
_COMMUTATIVE = ("add", "mul", "and", "or", "max", "min")
_FOLDS: dict[str, Callable] = {"max": max, "min": min} | {
    name.rstrip("_"): getattr(operator, name)
    for name in ("add", "sub", "mul", "and_", "or_", "xor", *_COMPARISONS)
}


def unary(op: str, x: Expr) -> Expr:
    return make(op, x.dtype, x)


def binary(op: str, left: Operand, right: Operand) -> Expr:
    a, b = _alike(left, right)
    dtype = "bool" if op in _COMPARISONS else a.dtype
    if a.dtype == "bool":
        op = {"add": "or", "max": "or", "mul": "and", "min": "and"}.get(op, op)
    if a.dtype in (INDEX, "bool") and op in _FOLDS:
        if a.value is not None and b.value is not None:
            value = _FOLDS[op](a.value, b.value)
            return literal((value + 2**63) % 2**64 - 2**63, dtype)
        if a.value is not None and op in _COMMUTATIVE:
            a, b = b, a
        if a.dtype == INDEX and (simpler := _simplify_index(op, a, b)) is not None:
            return simpler
    return make(op, dtype, a, b)


def _simplify_index(op: str, a: Expr, b: Expr) -> Expr | None:
    """Keep addresses in the form `base + literal`, and drop what signs decide."""
    (a_base, a_offset), (b_base, b_offset) = split_offset(a), split_offset(b)
    if op in _COMPARISONS and a is b:
        return literal(op != "lt", "bool")
    if b is ZERO and op in ("lt", "max") and _is_natural(a):
        return a if op == "max" else literal(False, "bool")
    if a is ZERO and op == "le" and _is_natural(b):
        return literal(True, "bool")
    if op == "mul" and b.value is not None:
        if b.value in (0, 1):
            return a if b.value else ZERO
        return a_base * b + literal(a_offset) * b if a_offset else None
    if op not in ("add", "sub"):
        return None
    if b is ZERO:
        return a
    if op == "sub" and a is b:
        return ZERO
    if op == "add" and b.value is not None and not a_offset:
        return None
    if op == "sub" and a.value is not None and not b_offset:
        return None
    if a_offset or b_offset:
        return binary(op, a_base, b_base) + binary(op, a_offset, b_offset)
    return None


def _is_natural(x: Expr) -> bool:
    return x.op in ("index", "length") or (x.op == "max" and x.args[1] is ZERO)


def split_offset(address: Expr) -> tuple[Expr, int]:
    if address.value is not None:
        return ZERO, address.value
    if address.op == "add" and address.args[1].value is not None:
        return address.args[0], address.args[1].value
    return address, 0


def maximum(a: Operand, b: Operand) -> Expr:
    return binary("max", a, b)


def minimum(a: Operand, b: Operand) -> Expr:
    return binary("min", a, b)


def identity(op: str, dtype: str) -> Expr:
    """The value that leaves any other as it is under an associative operation."""
    if op in ("max", "min") and dtype != "bool":
        if dtype.startswith("float"):
            return literal(-np.inf if op == "max" else np.inf, dtype)
        return literal(
            np.iinfo(dtype).min if op == "max" else np.iinfo(dtype).max, dtype
        )
    return literal({"mul": 1, "and": -1, "min": 1}.get(op, 0), dtype)


def select(condition: Expr, if_true: Operand, if_false: Operand) -> Expr:
    a, b = _alike(if_true, if_false)
    if condition.value is not None or a is b:
        return a if condition.value else b
    return make("select", a.dtype, condition, a, b)


def stretched(position: Expr, is_full: Expr) -> Expr:
    """Where to read an axis that either is as long as the loop or has length 1."""
    if is_stretched(position):
        is_full, position = is_full & position.args[0], position.args[1]
    return select(is_full, position, ZERO)


def is_stretched(x: Expr) -> bool:
    return x.op == "select" and not x.args[0].level and x.args[2] is ZERO


def multiply_add(a: Expr, b: Operand, c: Operand) -> Expr:
    """a * b + c, rounded once where the processor can."""
    if not a.is_float:
        return a * b + c
    return make("fmuladd", a.dtype, *_alike(a, b), _alike(a, c)[1])


def cast(x: Expr, dtype: str) -> Expr:
    if x.op == "cast" and x.detail == "lossless":
        x = x.args[0]
    if x.dtype == dtype:
        return x
    if x.value is not None:
        return literal(np.asarray(x.value, x.dtype), dtype)
    return ~x.eq(0) if dtype == "bool" else make("cast", dtype, x)


def divide_floor(a: Expr, b: Operand) -> tuple[Expr, Expr]:
    """The quotient and remainder of integers as in NumPy, where n // 0 is 0."""
    a, b = _alike(a, b)
    if a.value is not None and b.value and abs(a.value) < 2**63:
        return literal(a.value // b.value, a.dtype), literal(a.value % b.value, a.dtype)
    if b.value == 1:
        return a, literal(0, a.dtype)
    # The processor traps on a division by 0, and of the least integer by -1.
    is_signed = a.dtype.startswith("int")
    trivial = b.eq(0) | b.eq(-1) if is_signed else b.eq(0)
    quotient = select(trivial, a * b, binary("div", a, select(trivial, 1, b)))
    remainder = select(trivial, 0, a - quotient * b)
    rounded_up = ~remainder.eq(0) & ((remainder ^ b) < 0)
    return (
        select(rounded_up, quotient - 1, quotient),
        select(rounded_up, remainder + b, remainder),
    )


def product(factors: Iterable[Expr]) -> Expr:
    return reduce(operator.mul, factors, ONE)


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """List the expressions under the roots, operands first, stopping at known ones."""
    order: dict[Expr, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        expr, expanded = pending.pop()
        if expanded:
            order[expr] = None
        elif expr not in order and expr not in known:
            pending.append((expr, True))
            pending.extend((arg, False) for arg in reversed(expr.args))
    return list(order)


def substitute(roots: list[Expr], replacements: dict[Expr, Expr]) -> list[Expr]:
    new = dict(replacements)
    for expr in walk(roots, replacements):
        args = (new[arg] for arg in expr.args)
        new[expr] = make(expr.op, expr.dtype, *args, detail=expr.detail)
    return [new[root] for root in roots]
