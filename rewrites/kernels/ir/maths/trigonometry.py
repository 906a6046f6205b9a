"""Sine and cosine."""

import math

from rewrites.kernels.ir.expr import (
    Expr,
    literal,
    make,
    multiply_add,
    select,
)
from rewrites.kernels.ir.maths.tools import (
    DOUBLE,
    ROUNDER,
    foreign,
    polynomial,
    routine,
    to_bits,
)

HALF_PI_PARTS = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
MAX_REDUCED = 1e6  # Larger arguments are left to the C library.


def _shifted_sine(x: Expr, quarter_turns: int) -> Expr:
    shifted = multiply_add(x, 2 / math.pi, ROUNDER)
    r, quadrant = x, to_bits(shifted) + quarter_turns
    for part in HALF_PI_PARTS:
        r = make("fma", DOUBLE, shifted - ROUNDER, literal(-part, DOUBLE), r)
    taylor = [(-1) ** (n // 2) / math.factorial(n) for n in range(18)]
    sine = multiply_add(r * r * r, polynomial(r * r, taylor[3::2]), r)
    cosine = multiply_add(r * r, polynomial(r * r, taylor[2::2]), 1)
    value = select((quadrant & 1).eq(0), sine, cosine)
    value = select((quadrant & 2).eq(0), value, -value)
    return select(abs(x) < MAX_REDUCED, value, math.nan)


@routine
def _moderate_sin(x: Expr) -> Expr:
    return select(x.eq(0), x, _shifted_sine(x, 0))


@routine
def _moderate_cos(x: Expr) -> Expr:
    return _shifted_sine(x, 1)


def sin(x: Expr) -> Expr:
    return foreign("sin", x, unless=_moderate_sin(x))


def cos(x: Expr) -> Expr:
    return foreign("cos", x, unless=_moderate_cos(x))
