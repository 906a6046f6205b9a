"""Tails of the normal, the logistic and the Cauchy distribution."""

import math
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Variable

from rewrites.rules.tails.formula import Formula, number

_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _scaled_tail(x: Any) -> tuple[Any, Any]:
    """Return the two factors of erfc(|x|): one that cannot underflow, and exp(-x**2)."""
    return ps.erfcx(ps.switch(x > 0, x, -x)), ps.exp(-ps.sqr(x))


class LogHalfErfc(Formula):
    """log(erfc(x) / 2), the normal's upper tail at x * sqrt(2)."""

    nin = 1

    def define(self, x: Any) -> Variable:
        scaled, decay = _scaled_tail(x)
        # One log1p serves both sides. What it loses of a small factor, x**2 outweighs.
        least = number(4 * np.finfo(x.type.dtype).eps, x)
        change = ps.switch(
            x > 0, ps.maximum(scaled, least) / 2 - 1, -scaled * decay / 2
        )
        return ps.log1p(change) - ps.switch(x > 0, ps.sqr(x), 0)

    def slopes(self, result: Any, x: Any) -> list[Variable]:
        return [-ErfcHazard()(x)]


class ErfcHazard(Formula):
    """-erfc'(x) / erfc(x)."""

    nin = 1

    def define(self, x: Any) -> Variable:
        scaled, decay = _scaled_tail(x)
        divisor = ps.switch(x > 0, scaled, 2 - scaled * decay)
        return number(_ERF_SLOPE, x) * ps.switch(x > 0, 1, decay) / divisor

    def slopes(self, result: Any, x: Any) -> list[Variable]:
        is_far = x > number(
            np.finfo(x.type.dtype).eps ** (-1 / 6), x
        )  # It would cancel.
        return [ps.switch(is_far, 2 - 1 / (x * x), result * (result - 2 * x))]


class LogErf(Formula):
    """log(erf(x)), with all its digits near 0 and far out."""

    nin = 1

    def define(self, x: Any) -> Variable:
        far = ps.log1p(-ps.erfc(ps.switch(x < 1, 1, x)))
        return ps.switch(x < 1, ps.log(ps.erf(x)), far)

    def slopes(self, result: Any, x: Any) -> list[Variable]:
        return [number(_ERF_SLOPE, x) * ps.exp(-x * x - result)]


class LogCauchyTail(Formula):
    """log(1 / 2 - arctan(x) / pi)."""

    nin = 1

    def define(self, x: Any) -> Variable:
        small = ps.arctan2(number(1, x), ps.switch(x > 0, x, -x)) / number(math.pi, x)
        return ps.switch(x > 0, ps.log(small), ps.log1p(-small))

    def slopes(self, result: Any, x: Any) -> list[Variable]:
        return [-ps.exp(-result) / (number(math.pi, x) * (1 + x * x))]


def _sigmoid_parts(low: Any, high: Any) -> tuple[Any, Any, Any, Any]:
    """Return a, b, n, t: the difference is exp(-t) * n / ((1 + a) * (1 + b)).

    Far out a sigmoid is an exponential, so two ends on one side can move in by `t`.
    """
    # Not abs, whose slope at 0 would mislead whoever differentiates this.
    u, v = (ps.switch(x > 0, x, -x) for x in (low, high))
    nearer = ps.switch((low > 0) ^ (high > 0), 0, ps.switch(u < v, u, v))
    t = ps.clip(nearer - 40, 0, number(np.finfo(low.type.dtype).max, low))
    a, b = ps.exp(t - u), ps.exp(t - v)
    n = ps.switch(high > 0, 1, b) * ps.switch(low > 0, a, 1)
    return a, b, n - ps.switch(low > 0, 1, a) * ps.switch(high > 0, b, 1), t


class LogSigmoidDifference(Formula):
    """log(sigmoid(high) - sigmoid(low))."""

    nin = 2

    def define(self, low: Any, high: Any) -> Variable:
        a, b, n, t = _sigmoid_parts(low, high)
        return ps.log(n / ((1 + a) * (1 + b))) - t

    def slopes(self, result: Any, low: Any, high: Any) -> list[Variable]:
        return [-SigmoidDensityRatio(0)(low, high), SigmoidDensityRatio(1)(low, high)]


class SigmoidDensityRatio(Formula):
    """The sigmoid's slope at one of two ends, over its difference between them."""

    __props__ = ("position",)
    position: int
    nin = 2

    def define(self, low: Any, high: Any) -> Variable:
        a, b, n, _ = _sigmoid_parts(low, high)
        inverse = 1 / ((1 + a) * (1 + b) * n)  # One division serves both ends.
        return (b * ps.sqr(1 + a) if self.position else a * ps.sqr(1 + b)) * inverse

    def slopes(self, result: Any, *ends: Any) -> list[Variable]:
        slopes = list(LogSigmoidDifference().slopes(None, *ends))
        slopes[self.position] += ps.tanh(ends[self.position] / 2)
        return [-result * slope for slope in slopes]
