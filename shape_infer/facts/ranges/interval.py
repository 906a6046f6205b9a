"""The set of values that the entries of a tensor may take."""

from dataclasses import dataclass
from math import inf, nextafter
from typing import Any

import numpy as np

# Past this an integer may not have a float of its own.
EXACT_INTEGERS = 2.0**53


@dataclass(frozen=True)
class Interval:
    """Every entry lies in ``[low, high]``, infinities included, or is NaN if ``nan``."""

    low: float
    high: float
    nan: bool = False

    @staticmethod
    def at(point: Any) -> "Interval":
        return Interval(point, point)

    @staticmethod
    def of_dtype(dtype: str) -> "Interval":
        kind = np.dtype(dtype).kind
        if kind == "b":
            return EITHER
        if kind in "iu":
            limits = np.iinfo(dtype)
            return _of_integers(limits.min, limits.max)
        return ANYTHING

    @staticmethod
    def of_array(data: np.ndarray) -> "Interval":
        if data.size == 0 or data.dtype.kind not in "biuf":
            return Interval.of_dtype(data.dtype.name)
        if data.dtype.kind != "f":
            return _of_integers(int(data.min()), int(data.max()))
        missing = np.isnan(data)
        if missing.all():
            return NAN
        return Interval(
            float(np.nanmin(data)), float(np.nanmax(data)), bool(missing.any())
        )

    @property
    def only_nan(self) -> bool:
        return self.low > self.high

    @property
    def unbounded(self) -> bool:
        return self.low == -inf or self.high == inf

    @property
    def is_point(self) -> bool:
        return self.low == self.high and not self.nan

    def __str__(self) -> str:
        if self.only_nan:
            return "is NaN"
        return f"is in [{self.low:g}, {self.high:g}]" + " or NaN" * self.nan

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def __or__(self, other: "Interval") -> "Interval":
        low, high = min(self.low, other.low), max(self.high, other.high)
        return Interval(low, high, self.nan or other.nan)

    def __and__(self, other: "Interval") -> "Interval":
        low, high = max(self.low, other.low), min(self.high, other.high)
        if low > high:
            low, high = inf, -inf
        return Interval(low, high, self.nan and other.nan)


def _of_integers(least: int, greatest: int) -> Interval:
    low, high = float(least), float(greatest)
    return Interval(
        low if abs(low) < EXACT_INTEGERS else nextafter(low, -inf),
        high if abs(high) < EXACT_INTEGERS else nextafter(high, inf),
    )


ANYTHING = Interval(-inf, inf, nan=True)
NAN = Interval(inf, -inf, nan=True)
FALSE, TRUE, EITHER = Interval(0, 0), Interval(1, 1), Interval(0, 1)
