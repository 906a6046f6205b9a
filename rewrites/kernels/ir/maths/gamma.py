"""The logarithm of the gamma function, its derivative, and its incomplete forms."""

import math

import numpy as np
from scipy import special

from rewrites.kernels.ir.expr import (
    Expr,
    multiply_add,
    select,
    unary,
)
from rewrites.kernels.ir.maths.logarithms import log
from rewrites.kernels.ir.maths.tools import (
    foreign,
    polynomial,
    routine,
)

STIRLING_FROM = 10
DIGAMMA_ROOT = 1.4616321449683623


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
    near_two = t * polynomial(t, list(taylor / np.arange(1, len(taylor) + 1)))
    small = near_two + select(x + 0.5 < 2, -logarithm, logarithm)
    tail = inverse * polynomial(inverse * inverse, list(bernoulli / (n * (n - 1))))
    large = multiply_add(x - 0.5, logarithm - 1, tail + (math.log(math.tau) - 1) / 2)
    return select(x > 0, select(is_large, large, small), math.nan)


@routine
def _positive_digamma(x: Expr) -> Expr:
    taylor, bernoulli = _gamma_series()
    t, p, slope = _reduce_gamma(x)
    is_large, n = x >= STIRLING_FROM, np.arange(2, 18, 2)
    ratio = select(is_large, 1, slope) / select(is_large, x, p)
    small = polynomial(t, list(taylor)) + select(x + 0.5 < 2, -ratio, ratio)
    tail = polynomial(ratio * ratio, list(bernoulli / n))
    large = log(x) - ratio * multiply_add(ratio, tail, 0.5)
    cancels = abs(x - DIGAMMA_ROOT) < 0.05
    return select((x > 0) & ~cancels, select(is_large, large, small), math.nan)


def gammaln(x: Expr) -> Expr:
    return foreign("lgamma", x, unless=_positive_gammaln(x))


def digamma(x: Expr) -> Expr:
    return foreign("scipy.special.psi", x, unless=_positive_digamma(x))


def incomplete(name: str, at_zero: float, *args: Expr) -> Expr:
    """Call an incomplete gamma or beta function, but not for lanes that are idle at 0."""
    *shapes, x = args
    is_idle = x.eq(0)
    for shape in shapes:
        is_idle &= (shape > 0) & (shape < math.inf)
    return foreign(name, *args, unless=select(is_idle, at_zero, math.nan))
