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


def _share(low: Any, high: Any) -> Any:
    return -ps.expm1(ps.switch(ps.eq(low, high), 0, low - high))


class LogSigmoidDifference(Formula):
    """log(sigmoid(high) - sigmoid(low)).

    The difference is sigmoid(high) * sigmoid(-low) * (1 - exp(low - high)).
    """

    nin = 2

    def define(self, low: Any, high: Any) -> Variable:
        # Not abs, whose slope at 0 would mislead JAX when it differentiates this.
        a, b = (ps.exp(ps.switch(x > 0, -x, x)) for x in (low, high))
        exponent = ps.switch(high > 0, 0, high) - ps.switch(low > 0, low, 0)
        return ps.log(_share(low, high) / ((1 + a) * (1 + b))) + exponent

    def slopes(self, result: Any, low: Any, high: Any) -> list[Variable]:
        return [SigmoidDifferenceSlope(side)(low, high) for side in ("low", "high")]


class SigmoidDifferenceSlope(Formula):
    __props__ = ("side",)
    side: str
    nin = 2

    def define(self, low: Any, high: Any) -> Variable:
        x = low if self.side == "low" else high
        decay = ps.exp(ps.switch(x > 0, -x, x))
        above, below = (1, decay) if self.side == "low" else (decay, 1)
        size = ps.switch(x > 0, above, below) / (1 + decay) + (
            1 / _share(low, high) - 1
        )
        return -size if self.side == "low" else size

    def slopes(self, result: Any, low: Any, high: Any) -> list[Variable]:
        x, share = low if self.side == "low" else high, _share(low, high)
        mixed = (1 - share) / (share * share)
        own = -ps.sigmoid(x) * ps.sigmoid(-x) - mixed
        return [own, mixed] if self.side == "low" else [mixed, own]
