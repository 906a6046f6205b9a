"""Logs of the regularised incomplete gamma and beta functions.

The tail on the near side of the mean is ``exp(front) / fraction``, and the other is its
complement. The value is the library's until that underflows. The fractions are
Legendre's, and the even part of the usual one for the beta function, with its limit.
"""

from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.gradient import grad_not_implemented
from pytensor.graph import Variable

from rewrites.rules.tails.formula import Formula, is_not, number
from rewrites.rules.tails.fractions import (
    Dual,
    choose,
    far_value,
    value_and_log_slope,
)

#: Above this, the near tail has too few digits for its complement.
NEARLY_ALL = 0.99


# In these, a shape stands on the left of each operator: it may be a `Dual`.
def _gamma_terms(m: Any, a: Any, x: Any, is_left: Any) -> tuple[Any, Any]:
    gap = a - x
    if m is None:
        return None, choose(is_left, a * (gap + 1) / (a + 1), -gap + 1)
    below, above = a + (2 * m - 1), a + (2 * m + 1)
    scaled = (a + (m - 1)) * (m * x) / below
    left = scaled * x / below
    left_b = (below + x) * m / below + (a + m) * (gap + (2 * m + 1)) / above
    return choose(is_left, left, (a - m) * m), choose(
        is_left, left_b, -gap + (2 * m + 1)
    )


def _beta_terms(m: Any, a: Any, b: Any, x: Any, y: Any) -> tuple[Any, Any]:
    gap = a * y - b * x + 1
    if m is None:
        return None, a * gap / (a + 1)
    below, above = a + (2 * m - 1), a + (2 * m + 1)
    even = (b - m) * (m * x) / below
    odd = (a + (m - 1)) * (a + b + (m - 1)) * x / below
    return even * odd, even + m + (a + m) * (gap + m * (1 + y)) / above


def _is_left_of_gamma(a: Any, x: Any) -> Any:
    return x < a + number(0.875, x)


def _is_left_of_beta(a: Any, b: Any, x: Any, y: Any) -> Any:
    return (b + 1) * x < (a + 1) * y


def _logs(x: Any, y: Any) -> tuple[Any, Any]:
    """Return the logs of two numbers that add up to 1, from the smaller."""
    small = ps.switch(x < y, x, y)
    own, other = ps.log(small), ps.log1p(-small)
    return ps.switch(x < y, own, other), ps.switch(x < y, other, own)


def _log_beta(a: Any, b: Any) -> Any:
    return ps.gammaln(a) + ps.gammaln(b) - ps.gammaln(a + b)


def _is_far(tail: Any) -> Any:
    return tail < number(np.finfo(tail.type.dtype).tiny ** 0.9, tail)


def _log_tail(small: Any, far: Any, is_wanted: Any) -> Any:
    """Return the log of the smaller tail or of its complement."""
    far = ps.switch(ps.isnan(far), number(-np.inf, small), far)  # An infinite argument.
    near = ps.log(ps.switch(_is_far(small), 1, small))
    return ps.switch(is_wanted, ps.switch(_is_far(small), far, near), ps.log1p(-small))


def _times(power: Any, log: Any) -> Any:
    """Return the log of a power, in which 0 ** 0 is 1."""
    return power * ps.switch(ps.eq(power, 0) & ps.isinf(log), 0, log)


def _is_remote(log_tail: Any) -> Any:
    """Say whether one term of the fraction is closer than a difference of such logs."""
    return log_tail < number(-(np.finfo(log_tail.type.dtype).eps ** -0.5), log_tail)


def _shape_slope(
    log_tail: Any, front: Dual, fraction: tuple[Any, Any], is_near: Any
) -> Any:
    value, log_slope = fraction
    share = ps.exp(front.value - log_tail) / value
    slope = (front.slope - log_slope) * ps.switch(is_near, 1, -share)
    return ps.switch(ps.eq(log_tail, 0), 0, slope)


class LogGammaInc(Formula):
    """log(gammainc(a, x)), or with `upper` that of `gammaincc`."""

    __props__ = ("upper",)
    upper: bool
    nin = 2

    def define(self, a: Any, x: Any) -> Variable:
        # At 0 the library returns at once. Unused operands stay harmless, for JAX's grad.
        is_left = _is_left_of_gamma(a, x)
        lower = ps.gammainc(a, ps.switch(is_left, x, 0))
        is_lower = is_left & (lower < number(NEARLY_ALL, x))
        small = ps.switch(is_lower, lower, ps.gammaincc(a, ps.switch(is_lower, 0, x)))
        shape, at = (ps.switch(_is_far(small), each, 1) for each in (a, x))
        fraction = far_value(_gamma_terms, shape, at, is_left)
        far = a * ps.log(at) - at - ps.gammaln(a) - ps.log(fraction)
        return _log_tail(small, far, is_not(is_lower) if self.upper else is_lower)

    def slopes(self, result: Any, a: Any, x: Any) -> list[Variable]:
        log_density = _times(a - 1, ps.log(x)) - x - ps.gammaln(a)
        remote = a * (a - x + 1) / (a + 1) if not self.upper else x - a + 1
        ratio = ps.switch(_is_remote(result), remote / x, ps.exp(log_density - result))
        ratio = ps.switch(ps.isinf(x), int(self.upper), ratio)
        shape = GammaShapeSlope(self.upper)(result, a, x)
        return [shape, -ratio if self.upper else ratio]


class _ShapeSlope(Formula):
    def slopes(self, result: Any, *inputs: Any) -> list[Variable]:
        return [grad_not_implemented(self, k, x) for k, x in enumerate(inputs)]


class GammaShapeSlope(_ShapeSlope):
    __props__ = ("upper",)
    upper: bool
    nin = 3

    def define(self, log_tail: Any, a: Any, x: Any) -> Variable:
        is_left = _is_left_of_gamma(a, x)
        front = Dual(a * ps.log(x) - x - ps.gammaln(a), ps.log(x) - ps.psi(a))
        shape = Dual(a, number(1, a))
        side = ps.cast(is_left, x.type.dtype)  # numba's loops take no bool.
        fraction = value_and_log_slope(_gamma_terms, [shape], [x, side])
        return _shape_slope(
            log_tail, front, fraction, is_not(is_left) if self.upper else is_left
        )


class LogBetaInc(Formula):
    """log(betainc(a, b, x)), or that of its complement. It takes ``y = 1 - x`` too."""

    __props__ = ("upper",)
    upper: bool
    nin = 4

    def define(self, a: Any, b: Any, x: Any, y: Any) -> Variable:
        is_left = _is_left_of_beta(a, b, x, y)
        p, q, u, v = (
            ps.switch(is_left, *two) for two in ((a, b), (b, a), (x, y), (y, x))
        )
        near = ps.betainc(p, q, u)
        # With u close to 1, only v has the digits.
        is_turned = near > ps.switch(
            v < 2**-14, number(2**-10, x), number(NEARLY_ALL, x)
        )
        other = ps.betainc(q, p, ps.switch(is_turned, v, 0))
        small = ps.switch(is_turned, other, near)
        is_far, half = _is_far(small), number(0.5, x)
        p, q = (ps.switch(is_far, each, 1) for each in (p, q))
        u, v = (ps.switch(is_far, each, half) for each in (u, v))
        log_u, log_v = _logs(u, v)
        far = p * log_u + q * log_v - _log_beta(a, b)
        far = far - ps.log(far_value(_beta_terms, p, q, u, v))
        is_lower = is_left ^ is_turned
        return _log_tail(small, far, is_not(is_lower) if self.upper else is_lower)

    def slopes(self, result: Any, a: Any, b: Any, x: Any, y: Any) -> list[Variable]:
        log_x, log_y = _logs(x, y)
        log_density = _times(a - 1, log_x) + _times(b - 1, log_y) - _log_beta(a, b)
        first = _beta_terms(None, *((b, a, y, x) if self.upper else (a, b, x, y)))[1]
        ratio = ps.switch(
            _is_remote(result), first / (x * y), ps.exp(log_density - result)
        )
        ratio = -ratio if self.upper else ratio
        shapes = (BetaShapeSlope(self.upper, k)(result, a, b, x, y) for k in (0, 1))
        # Either would do. The smaller one has the more accurate slope of its own.
        return [*shapes, ps.switch(x < y, ratio, 0), ps.switch(x < y, 0, -ratio)]


class BetaShapeSlope(_ShapeSlope):
    __props__ = ("upper", "position")
    upper: bool
    position: int
    nin = 5

    def define(self, log_tail: Any, a: Any, b: Any, x: Any, y: Any) -> Variable:
        is_left, logs = _is_left_of_beta(a, b, x, y), _logs(x, y)
        front = Dual(
            a * logs[0] + b * logs[1] - _log_beta(a, b),
            logs[self.position] - ps.psi((a, b)[self.position]) + ps.psi(a + b),
        )
        p, q = (Dual(s, number(k == self.position, s)) for k, s in enumerate((a, b)))
        fraction = value_and_log_slope(
            _beta_terms,
            [choose(is_left, p, q), choose(is_left, q, p)],
            [choose(is_left, x, y), choose(is_left, y, x)],
        )
        return _shape_slope(
            log_tail, front, fraction, is_not(is_left) if self.upper else is_left
        )
