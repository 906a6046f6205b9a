"""Elementary and gamma functions of float64, free of branches so that they vectorise.

A value has the same bits in any lane and outside a loop. Graphs rely on that: the
gradient of a maximum compares values that may have been computed in different loops.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps

import numpy as np
from scipy import special

from rewrites.kernels.ir.expr import (
    Expr,
    Operand,
    binary,
    cast,
    literal,
    make,
    multiply_add,
    select,
    unary,
)

DOUBLE = "float64"
MANTISSA_BITS, EXPONENT_BIAS = 52, 1023
# ln 2 in two parts. The first has few bits, so that its small multiples are exact.
LN2_HIGH, LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
ROUNDER = 1.5 * 2**52  # Adding this leaves the nearest integer in the low bits.
STIRLING_FROM = 10
DIGAMMA_ROOT = 1.4616321449683623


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


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Coefficients from the lowest power. Pairing them shortens the dependent chain."""
    terms = [literal(c, DOUBLE) for c in coefficients]
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        odd_one = terms[-1:] if len(terms) % 2 else []
        terms, x = [multiply_add(x, high, low) for low, high in pairs] + odd_one, x * x
    return terms[0]


def _bits(x: Expr) -> Expr:
    return make("bitcast", "int64", x)


def _from_bits(bits: Expr) -> Expr:
    return make("bitcast", DOUBLE, bits)


def _power_of_two(exponent: Expr) -> Expr:
    return _from_bits(binary("shl", exponent + EXPONENT_BIAS, MANTISSA_BITS))


def _reduce_exp(x: Expr, lowest: float) -> tuple[Expr, Expr]:
    """Return k and p such that exp(x) = 2**k * (1 + p)."""
    x = select(x < lowest, lowest, select(x > 710, 710, x))
    shifted = multiply_add(x, 1 / math.log(2), ROUNDER)
    k = shifted - ROUNDER
    r = multiply_add(k, -LN2_LOW, multiply_add(k, -LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(n) for n in range(2, 14)])
    exponent = _bits(shifted) - np.float64(ROUNDER).view("int64").item()
    return exponent, multiply_add(r * r, series, r)


@routine
def exp(x: Expr) -> Expr:
    k, p = _reduce_exp(x, -746)
    half = binary("ashr", k, 1)  # 2**k itself may be out of range.
    return (p + 1) * _power_of_two(half) * _power_of_two(k - half)


@routine
def expm1(x: Expr) -> Expr:
    k, p = _reduce_exp(x, -40)
    half_scale = _power_of_two(k - 1)
    return select(abs(x) < 2**-54, x, multiply_add(half_scale, p, half_scale - 0.5) * 2)


def _reduce_log(x: Expr) -> tuple[Expr, Expr]:
    """Return k and f such that x = 2**k * (1 + f), and 1 + f is within sqrt(2) of 1."""
    is_subnormal = x < 2.0**-1022
    bits = _bits(select(is_subnormal, x * 2.0**54, x))
    lowest = np.sqrt(0.5).view("int64").item()
    k = binary("ashr", bits - lowest, MANTISSA_BITS)
    f = _from_bits(bits - binary("shl", k, MANTISSA_BITS)) - 1
    return cast(cast(k, "int32"), DOUBLE) - select(is_subnormal, 54.0, 0.0), f


def _log_plus(x: Expr, correction: Operand) -> Expr:
    """log(x) plus a tiny correction, from log(1 + f) = 2 atanh(f / (2 + f))."""
    k, f = _reduce_log(x)
    s, half_square = f / (f + 2), f * f * 0.5
    series = _polynomial(s * s, [2 / n for n in range(3, 23, 2)])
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
    series = _polynomial(s * s, [2 / n for n in range(3, 35, 2)])
    return multiply_add(s, multiply_add(s * s, series, -f), f)


def softplus(x: Expr) -> Expr:
    return select(x > 0, x, 0) + _log1p_of_fraction(exp(-abs(x)))


def log1mexp(x: Expr) -> Expr:
    return select(x < -math.log(2), log1p(-exp(x)), log(-expm1(x)))


def tanh(x: Expr) -> Expr:
    growth = expm1(select(abs(x) > 20, 20, abs(x)) * 2)
    return copysign(growth / (growth + 2), x)


def _exact_product(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded product, and what the rounding lost."""
    return a * b, make("fma", DOUBLE, a, b, -(a * b))


def _exact_sum(large: Expr, small: Expr) -> tuple[Expr, Expr]:
    return large + small, small - ((large + small) - large)


@routine
def _ordinary_power(x: Expr, y: Expr) -> Expr:
    """exp(y * log(x)) with the logarithm in two parts, or NaN for a special case."""
    k, f = _reduce_log(x)
    divisor, divisor_low = _exact_sum(literal(2, DOUBLE), f)
    s = f / divisor
    s_low = (make("fma", DOUBLE, -s, divisor, f) - s * divisor_low) / divisor
    square, square_low = _exact_product(s, s)
    cube, cube_low = _exact_product(square, s)
    third, third_low = _exact_product(cube, literal(2 / 3, DOUBLE))
    third_low += (cube_low + square_low * s) * (2 / 3) + cube * (2**-53 / 3)
    rest = cube * square * _polynomial(square, [2 / n for n in range(5, 27, 2)])
    high, low = _exact_sum(s * 2, third)
    high, lower = _exact_sum(k * LN2_HIGH, high)
    small = third_low + s_low * 2 / (1 - square) + k * LN2_LOW
    high, low = _exact_sum(high, rest + (low + lower + small))
    exponent, exponent_low = _exact_product(y, high)
    value = exp(exponent)
    value = multiply_add(value, multiply_add(y, low, exponent_low), value)
    return select((x > 0) & (x < math.inf) & (abs(exponent) < 700), value, math.nan)


def power(x: Expr, y: Expr) -> Expr:
    if y.value in (2, 3, 4):
        return {2: x * x, 3: x * x * x, 4: (x * x) * (x * x)}[y.value]
    return foreign("pow", x, y, unless=_ordinary_power(x, y))


def _reduce_gamma(x: Expr) -> tuple[Expr, Expr, Expr]:
    """Return t in [-1/2, 1/2], a product p and its derivative, for small x > 0.

    gamma(x) is gamma(2 + t) * p from 1.5 up, and gamma(2 + t) / p below that.
    """
    nearest = unary("floor", x + 0.5)
    p = select(nearest < 1, multiply_add(x, x, x), select(nearest < 2, x, 1))
    slope = select(nearest < 1, x * 2 + 1, select(nearest < 2, 1.0, 0.0))
    for n in range(1, STIRLING_FROM - 1):
        applies = nearest >= n + 2
        slope = select(applies, multiply_add(slope, x - n, p), slope)
        p = select(applies, p * (x - n), p)
    return x - nearest, p, slope


def _gamma_series() -> tuple[np.ndarray, np.ndarray]:
    """Coefficients of digamma(2 + t) in t, and the even Bernoulli numbers from 1/6."""
    n = np.arange(2, 30)
    taylor = np.append(1 - np.euler_gamma, (-1.0) ** n * special.zetac(n))
    n = np.arange(2, 18, 2)
    bernoulli = -2 * (-1.0) ** (n // 2) * special.factorial(n) * special.zeta(n)
    return taylor, bernoulli / (2 * np.pi) ** n


@routine
def _positive_gammaln(x: Expr) -> Expr:
    taylor, bernoulli = _gamma_series()
    t, p, _ = _reduce_gamma(x)
    is_large, n = x >= STIRLING_FROM, np.arange(2, 18, 2)
    logarithm, inverse = log(select(is_large, x, p)), 1 / x
    near_two = t * _polynomial(t, list(taylor / np.arange(1, len(taylor) + 1)))
    small = near_two + select(x + 0.5 < 2, -logarithm, logarithm)
    tail = inverse * _polynomial(inverse * inverse, list(bernoulli / (n * (n - 1))))
    large = multiply_add(x - 0.5, logarithm - 1, tail + (math.log(math.tau) - 1) / 2)
    return select(x > 0, select(is_large, large, small), math.nan)


@routine
def _positive_digamma(x: Expr) -> Expr:
    taylor, bernoulli = _gamma_series()
    t, p, slope = _reduce_gamma(x)
    is_large, n = x >= STIRLING_FROM, np.arange(2, 18, 2)
    ratio = select(is_large, 1, slope) / select(is_large, x, p)
    small = _polynomial(t, list(taylor)) + select(x + 0.5 < 2, -ratio, ratio)
    tail = _polynomial(ratio * ratio, list(bernoulli / n))
    large = log(x) - ratio * multiply_add(ratio, tail, 0.5)
    cancels = abs(x - DIGAMMA_ROOT) < 0.05
    return select((x > 0) & ~cancels, select(is_large, large, small), math.nan)


def gammaln(x: Expr) -> Expr:
    return foreign("lgamma", x, unless=_positive_gammaln(x))


def digamma(x: Expr) -> Expr:
    return foreign("scipy.special.psi", x, unless=_positive_digamma(x))
