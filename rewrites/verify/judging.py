"""Whether one call shows a rewrite to be wrong, in a value or in a gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewrites.verify.outcomes import Outcome, difference, is_extreme, outcome_of, show
from rewrites.verify.trials import Compiled, Trial

#: How many times the effect of rounding the arguments a result may be off.
_NOISE = 100


class Call:
    def __init__(
        self, trial: Trial, arguments: Sequence[Any], tolerance: float
    ) -> None:
        self._trial, self._arguments, self._tolerance = trial, arguments, tolerance
        self._is_extreme = any(map(is_extreme, arguments))
        self._before = outcome_of(trial.before, arguments)
        self._after = outcome_of(trial.after, arguments)
        self.is_valid = not isinstance(self._after, Exception)

    def problem(self) -> str | None:
        before, after = self._before, self._after
        problem = difference(before, after, self._is_wrong)
        if self.is_valid and not problem and (slopes := self._trial.slopes):
            before, after = (outcome_of(each, self._arguments) for each in slopes[:2])
            if self._is_slope_wrong(before, after):
                problem, before, after = (
                    "the gradients differ",
                    *map(_slopes, (before, after)),
                )
        return (
            problem and f"{problem}\n  before: {show(before)}\n  after:  {show(after)}"
        )

    def _differs(self, old: Any, new: Any) -> np.ndarray:
        return ~np.isclose(new, old, self._tolerance, self._tolerance, equal_nan=True)

    def _is_wrong(self, k: int, old: np.ndarray, new: np.ndarray) -> bool:
        wrong = self._differs(old, new)
        if not self._trial.keeps_nan:
            wrong &= ~np.isnan(old)
        if self._is_extreme and wrong.any():
            wrong &= self._is_beyond_noise(self._trial.before, k, old, new)
            wrong &= self._is_right_on_stock(self._trial.stock, k, old)
        return bool(wrong.any())

    def _is_slope_wrong(self, before: Outcome, after: Outcome) -> bool:
        """Only a slope that was right counts, which at a kink or a pole none is."""
        if isinstance(before, Exception) or not np.isfinite(before[0]):
            return False
        if isinstance(after, Exception):
            return True
        reference, _, stock, positions = self._trial.slopes
        for k, position in enumerate(positions, start=1):
            if np.shape(before[k]) != self._arguments[position].shape:
                continue
            if np.shape(before[k]) != np.shape(after[k]):
                return True
            if (wrong := self._differs(before[k], after[k])).any():
                wrong &= self._is_beyond_noise(reference, k, before[k], after[k])
                wrong &= self._is_right_on_stock(stock, k, before[k])
            for at in map(tuple, np.argwhere(wrong)[:4]):
                rises = self._rises(reference, position, at, before[0])
                off = np.abs(rises - before[k][at]).max()
                if not off >= abs(after[k][at] - before[k][at]) / 10 and off < 1e-2 * (
                    1 + abs(before[k][at])
                ):
                    return True
        return False

    def _rises(self, cost: Compiled, position: int, at: tuple, here: float) -> Any:
        """Return the slopes of the cost on either side of one entry of an argument."""
        rises = []
        for step in (-30 * self._tolerance, 30 * self._tolerance):
            moved = [np.copy(each) for each in self._arguments]
            moved[position][at] += step
            there = outcome_of(cost, moved)
            rises.append(
                np.nan if isinstance(there, Exception) else (there[0] - here) / step
            )
        return np.array(rises)

    def _is_beyond_noise(self, function: Compiled, k: int, old: Any, new: Any) -> Any:
        """Say where a finite result has moved by more than rounding could explain."""
        rng, noise = np.random.default_rng(0), np.zeros(np.shape(old))
        with np.errstate(all="ignore"):
            for _ in range(4):
                nearby = outcome_of(
                    function, [_rounded(x, rng) for x in self._arguments]
                )
                if (
                    not isinstance(nearby, Exception)
                    and np.shape(nearby[k]) == noise.shape
                ):
                    noise = np.fmax(noise, abs(nearby[k] - old))
            return np.isfinite(old) & ~(abs(new - old) <= _NOISE * noise)

    def _is_right_on_stock(self, stock: Compiled | None, k: int, old: Any) -> Any:
        outcome = stock and outcome_of(stock, self._arguments)
        return ~self._differs(old, outcome[k]) if isinstance(outcome, list) else True


def _slopes(outcome: Outcome) -> Outcome:
    return outcome if isinstance(outcome, Exception) else outcome[1:]


def _rounded(x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if x.dtype.kind != "f":
        return x
    ulps = rng.integers(-3, 4, x.shape)
    return np.asarray(x * (1 + np.finfo(x.dtype).eps * ulps), x.dtype)
