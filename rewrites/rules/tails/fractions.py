"""Continued fractions ``b0 + a1 / (b1 + a2 / (b2 + ...))``, and their slopes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Variable
from pytensor.scalar.loop import ScalarLoop

from rewrites.rules.tails.formula import is_not, number

#: Gives ``a_m, b_m`` from `m` and the arguments, and ``b0`` second if `m` is None.
type Terms = Callable[..., tuple[Any, Any]]

#: Where a tail underflows, each term gains three digits on a log of 600 or more.
FAR_TERMS = 3
#: Near the centre, the terms needed grow as the root of the shape, to 1e11 here.
MAX_TERMS = 100_000


class FractionLoop(ScalarLoop):
    """Unlike stock's loops, it is known to JAX."""


@dataclass
class Dual:
    """A scalar, and its slope in one argument."""

    value: Any
    slope: Any

    def __add__(self, other: Any) -> "Dual":
        if isinstance(other, Dual):
            return Dual(self.value + other.value, self.slope + other.slope)
        return Dual(self.value + other, self.slope)

    def __neg__(self) -> "Dual":
        return Dual(-self.value, -self.slope)

    def __sub__(self, other: Any) -> "Dual":
        return self + -other

    def __mul__(self, other: Any) -> "Dual":
        if isinstance(other, Dual):
            slope = self.slope * other.value + self.value * other.slope
            return Dual(self.value * other.value, slope)
        return Dual(self.value * other, self.slope * other)

    def __truediv__(self, other: "Dual") -> "Dual":
        return self * other.reciprocal()

    def reciprocal(self) -> "Dual":
        inverse = 1 / self.value
        return Dual(inverse, -self.slope * inverse * inverse)


def choose(test: Variable, a: Any, b: Any) -> Any:
    if isinstance(a, Dual):
        return Dual(choose(test, a.value, b.value), choose(test, a.slope, b.slope))
    return ps.switch(test, a, b)


def far_value(terms: Terms, *arguments: Any) -> Variable:
    """Return the fraction of a tail that is too small for a float."""
    rest = None
    for m in range(FAR_TERMS, 0, -1):
        a, b = terms(m, *arguments)
        rest = a / (b if rest is None else b + rest)
    return terms(None, *arguments)[1] + rest


def value_and_log_slope(
    terms: Terms, shapes: Sequence[Dual], others: Sequence[Variable]
) -> tuple[Variable, Variable]:
    """Return a fraction and the slope of its log, by Lentz's method, or else NaN."""
    first = terms(None, *shapes, *others)[1]
    zero, tolerance = number(0, first.value), 8 * np.finfo(first.value.type.dtype).eps
    state = [number(1, zero), first.value, first.slope / first.value]
    state += [first.value, first.slope, zero, zero]
    given = [*(part for x in shapes for part in (x.value, x.slope)), *others]

    before, inside = ([x.type() for x in group] for group in (state, given))
    m, value, log_slope, *ratios = before
    parts = iter(inside)
    a, b = terms(m, *(Dual(next(parts), next(parts)) for _ in shapes), *parts)
    c = b + a / Dual(*ratios[:2])
    d = (b + a * Dual(*ratios[2:])).reciprocal()
    factor, step = c.value * d.value, c.slope / c.value + d.slope / d.value
    scale = abs(log_slope) + abs(c.slope / c.value)
    goes_on = (abs(factor - 1) > tolerance) | (abs(step) > scale * tolerance)
    after = [
        m + 1,
        value * factor,
        log_slope + step,
        c.value,
        c.slope,
        d.value,
        d.slope,
    ]
    after = [ps.cast(x, zero.type.dtype) for x in after]

    loop = FractionLoop(before, after, inside, until=is_not(goes_on), name="fraction")
    _, value, log_slope, *_, has_converged = loop(MAX_TERMS, *state, *given)
    return value, ps.switch(has_converged, log_slope, number(np.nan, zero))
