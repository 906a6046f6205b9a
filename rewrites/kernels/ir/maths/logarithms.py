"""Exponentials, logarithms and powers."""

import math

import numpy as np

from rewrites.kernels.ir.expr import (
    Expr,
    Operand,
    binary,
    cast,
    literal,
    make,
    multiply_add,
    select,
)
from rewrites.kernels.ir.maths.tools import (
    DOUBLE,
    ROUNDER,
    copysign,
    exact_product,
    exact_sum,
    foreign,
    from_bits,
    polynomial,
    routine,
    to_bits,
)

MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
# ln 2 in two parts. The first has few bits, so that its small multiples are exact.
LN2_HIGH, LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10


def _power_of_two(exponent: Expr) -> Expr:
    return from_bits(binary("shl", exponent + EXPONENT_BIAS, MANTISSA_BITS))


def _reduce_exp(x: Expr, lowest: float) -> tuple[Expr, Expr]:
    """Return k and p such that exp(x) = 2**k * (1 + p)."""
    x = select(x < lowest, lowest, select(x > 710, 710, x))
    shifted = multiply_add(x, 1 / math.log(2), ROUNDER)
    k = shifted - ROUNDER
    r = multiply_add(k, -LN2_LOW, multiply_add(k, -LN2_HIGH, x))
    series = polynomial(r, [1 / math.factorial(n) for n in range(2, 14)])
    exponent = to_bits(shifted) - np.float64(ROUNDER).view("int64").item()
    return exponent, multiply_add(r * r, series, r)


@routine
def exp(x: Expr) -> Expr:
    k, p = _reduce_exp(x, -746)
    half = binary("ashr", k, 1)  # 2**k itself may be out of range.
    # A product that underflows takes a hundred cycles, and one with 0 does not.
    return (p + 1) * _power_of_two(half) * select(x < -746, 0, _power_of_two(k - half))


@routine
def expm1(x: Expr) -> Expr:
    k, p = _reduce_exp(x, -40)
    half_scale = _power_of_two(k - 1)
    return select(abs(x) < 2**-54, x, multiply_add(half_scale, p, half_scale - 0.5) * 2)


def _reduce_log(x: Expr) -> tuple[Expr, Expr]:
    """Return k and f such that x = 2**k * (1 + f), and 1 + f is within sqrt(2) of 1."""
    is_subnormal = x < 2.0**-1022
    bits = to_bits(select(is_subnormal, x * 2.0**54, x))
    lowest = np.sqrt(0.5).view("int64").item()
    k = binary("ashr", bits - lowest, MANTISSA_BITS)
    f = from_bits(bits - binary("shl", k, MANTISSA_BITS)) - 1
    return cast(cast(k, "int32"), DOUBLE) - select(is_subnormal, 54.0, 0.0), f


def _log_plus(x: Expr, correction: Operand) -> Expr:
    """log(x) plus a tiny correction, from log(1 + f) = 2 atanh(f / (2 + f))."""
    k, f = _reduce_log(x)
    s, half_square = f / (f + 2), f * f * 0.5
    series = polynomial(s * s, [2 / n for n in range(3, 23, 2)])
    small = multiply_add(k, LN2_LOW, correction)
    small = multiply_add(s, multiply_add(s * s, series, half_square), small)
    value = multiply_add(k, LN2_HIGH, f - (half_square - small))
    at_edge = select(x.eq(0), -math.inf, select(x < 0, math.nan, x))
    return select((x > 0) & (x < math.inf), value, at_edge)


@routine
def log(x: Expr) -> Expr:
    return _log_plus(x, 0)


@routine
def log1p(x: Expr) -> Expr:
    rounded = x + 1
    return select(abs(x) < 2**-54, x, _log_plus(rounded, (x - (rounded - 1)) / rounded))


def sigmoid(x: Expr) -> Expr:
    decay = exp(-abs(x))  # Shared with softplus, and between x and -x.
    return select(x >= 0, 1, decay) / (decay + 1)


@routine
def _log1p_of_fraction(f: Expr) -> Expr:
    """Between 0 and 1 the series needs no reduction, and there are no edge cases."""
    s = f / (f + 2)
    series = polynomial(s * s, [2 / n for n in range(3, 35, 2)])
    return multiply_add(s, multiply_add(s * s, series, -f), f)


def softplus(x: Expr) -> Expr:
    return select(x > 0, x, 0) + _log1p_of_fraction(exp(-abs(x)))


def log1mexp(x: Expr) -> Expr:
    return select(x < -math.log(2), log1p(-exp(x)), log(-expm1(x)))


def tanh(x: Expr) -> Expr:
    growth = expm1(select(abs(x) > 20, 20, abs(x)) * 2)
    return copysign(growth / (growth + 2), x)


@routine
def _ordinary_power(x: Expr, y: Expr) -> Expr:
    """exp(y * log(x)) with the logarithm in two parts, or NaN for a special case."""
    k, f = _reduce_log(x)
    divisor, divisor_low = exact_sum(literal(2, DOUBLE), f)
    s = f / divisor
    s_low = (make("fma", DOUBLE, -s, divisor, f) - s * divisor_low) / divisor
    square, square_low = exact_product(s, s)
    cube, cube_low = exact_product(square, s)
    third, third_low = exact_product(cube, literal(2 / 3, DOUBLE))
    third_low += (cube_low + square_low * s) * (2 / 3) + cube * (2**-53 / 3)
    rest = cube * square * polynomial(square, [2 / n for n in range(5, 27, 2)])
    high, low = exact_sum(s * 2, third)
    high, lower = exact_sum(k * LN2_HIGH, high)
    small = third_low + s_low * 2 / (1 - square) + k * LN2_LOW
    high, low = exact_sum(high, rest + (low + lower + small))
    exponent, exponent_low = exact_product(y, high)
    value = exp(exponent)
    value = multiply_add(value, multiply_add(y, low, exponent_low), value)
    return select((x > 0) & (x < math.inf) & (abs(exponent) < 700), value, math.nan)


def power(x: Expr, y: Expr) -> Expr:
    if y.value in (2, 3, 4):
        return {2: x * x, 3: x * x * x, 4: (x * x) * (x * x)}[y.value]
    return foreign("pow", x, y, unless=_ordinary_power(x, y))
