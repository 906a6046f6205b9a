"""What the functions are built from."""

import math
from collections.abc import Callable, Sequence
from functools import wraps

from rewrites.kernels.ir.expr import (
    Expr,
    literal,
    make,
    multiply_add,
)

DOUBLE = "float64"
ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest integer in the low bits.


def routine(definition: Callable[..., Expr]) -> Callable[..., Expr]:
    """Have a function compiled once per kernel and called, rather than written out."""

    @wraps(definition)
    def call(*args: Expr) -> Expr:
        return make("routine", DOUBLE, *args, detail=definition)

    return call


def foreign(name: str, *args: Expr, unless: Expr | None = None) -> Expr:
    """Call the C or SciPy function, lane by lane, wherever `unless` is NaN."""
    first_try = literal(math.nan, DOUBLE) if unless is None else unless
    return make("foreign", DOUBLE, first_try, *args, detail=name)


def copysign(magnitude: Expr, sign: Expr) -> Expr:
    return make("copysign", magnitude.dtype, magnitude, sign)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Coefficients from the lowest power. Pairing them shortens the dependent chain."""
    terms = [literal(c, DOUBLE) for c in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms, x = [multiply_add(x, high, low) for low, high in pairs] + odd_one, x * x
    return terms[0]


def to_bits(x: Expr) -> Expr:
    return make("bitcast", "int64", x)


def from_bits(bits: Expr) -> Expr:
    return make("bitcast", DOUBLE, bits)


def exact_product(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded product, and what the rounding lost."""
    return a * b, make("fma", DOUBLE, a, b, -(a * b))


def exact_sum(large: Expr, small: Expr) -> tuple[Expr, Expr]:
    return large + small, small - ((large + small) - large)
