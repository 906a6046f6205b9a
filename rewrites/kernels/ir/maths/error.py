"""The error function and its complements."""

import math
from functools import cache

import numpy as np
from scipy import special

from rewrites.kernels.ir.expr import (
    Expr,
    multiply_add,
    select,
)
from rewrites.kernels.ir.maths.logarithms import exp
from rewrites.kernels.ir.maths.tools import (
    copysign,
    exact_product,
    polynomial,
    routine,
)

CENTRE = 3.75  # (x - CENTRE) / (x + CENTRE) maps the positive numbers to [-1, 1].
TAYLOR_UP_TO = 0.5


@cache
def _fitted_series(nodes: int = 512, terms: int = 25) -> list[float]:
    """(1 + 2x) erfcx(x) - 1 in the mapped variable, from its Chebyshev series."""
    odd = 2 * np.arange(nodes) + 1
    x = CENTRE / np.tan(odd * np.pi / (4 * nodes)) ** 2
    values = (1 + 2 * x) * special.erfcx(x) - 1
    chebyshev = [
        math.fsum(values * np.cos(n * odd % (4 * nodes) * np.pi / (2 * nodes)))
        * (2 if n else 1)
        / nodes
        for n in range(terms)
    ]
    return list(np.polynomial.chebyshev.cheb2poly(chebyshev))


@routine
def _positive_erfcx(x: Expr) -> Expr:
    bounded = select(x > 1e100, 1e100, x)
    series = polynomial((bounded - CENTRE) / (bounded + CENTRE), _fitted_series())
    return select(x.eq(0), 1, multiply_add(series, 0.5, 0.5) / (x + 0.5))


@routine
def _small_erf(x: Expr) -> Expr:
    scale = 2 / math.sqrt(math.pi)
    taylor = [scale * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(13)]
    return multiply_add(
        x, multiply_add(x * x, polynomial(x * x, taylor[1:]), scale - 1), x
    )


def _exp_of_square(x: Expr, sign: float) -> Expr:
    """exp(sign * x**2), making up for the rounding of the square."""
    bounded = select(abs(x) > 30, 30, abs(x))
    square, lost = exact_product(bounded, bounded)
    return exp(square * sign) * multiply_add(lost, sign, 1)


def _upper_tail(x: Expr) -> Expr:
    return _positive_erfcx(abs(x)) * _exp_of_square(x, -1)


def erf(x: Expr) -> Expr:
    return select(abs(x) < TAYLOR_UP_TO, _small_erf(x), copysign(1 - _upper_tail(x), x))


def erfc(x: Expr) -> Expr:
    tail = select(x < 0, 2 - _upper_tail(x), _upper_tail(x))
    return select(abs(x) < TAYLOR_UP_TO, 1 - _small_erf(x), tail)


def _is_magnitude(x: Expr) -> bool:
    if x.op == "select":
        _, y, _ = x.args
        return x is select(y > 0, y, -y)
    return x.op == "fabs"


def erfcx(x: Expr) -> Expr:
    mirrored = _positive_erfcx(abs(x))
    if _is_magnitude(x):
        return mirrored
    return select(x < 0, _exp_of_square(x, 1) * 2 - mirrored, mirrored)
