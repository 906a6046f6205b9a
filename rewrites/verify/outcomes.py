"""What one call did, and how two calls differ."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from shape_infer import ShapeError
from shape_infer.broadcasting import ONLY_STATIC_ONES

#: The outputs of a call, or what it raised.
type Outcome = list[Any] | Exception

_REFUSALS = (ValueError, IndexError, AssertionError)


def outcome_of(function: Callable[..., Any], arguments: Sequence[Any]) -> Outcome:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return list(function(*(np.copy(each) for each in arguments)))
        except Exception as error:
            return error


def difference(
    before: Outcome, after: Outcome, tolerance: float, keep_nan: bool
) -> str | None:
    """Say how the second outcome is wrong, or return None if it is right."""
    if isinstance(before, Exception):
        if not isinstance(after, Exception):
            return "an error is lost"
        is_alike = isinstance(after, (*_REFUSALS, type(before)))
        return None if is_alike else "the error is of another kind"
    if isinstance(after, Exception):
        # PyTensor forbids this broadcast, though its indexing ops let it through.
        is_due = isinstance(after, ShapeError) and ONLY_STATIC_ONES in str(after)
        return None if is_due else "a valid call raises"
    for old, new in zip(map(np.asarray, before), map(np.asarray, after), strict=True):
        if old.dtype != new.dtype:
            return "the dtypes differ"
        if old.shape != new.shape:
            return "the shapes differ"
        if not _is_close(old, new, tolerance, keep_nan):
            return "the values differ"
    return None


def _is_close(
    old: np.ndarray, new: np.ndarray, tolerance: float, keep_nan: bool
) -> bool:
    if old.dtype.kind not in "fc":
        return np.array_equal(old, new)
    close = np.isclose(new, old, rtol=tolerance, atol=tolerance, equal_nan=True)
    return bool(np.all(close if keep_nan else close | np.isnan(old)))


def show(outcome: Outcome) -> str:
    if isinstance(outcome, Exception):
        first_line = str(outcome).strip().partition("\n")[0]
        return f"raises {type(outcome).__name__}: {first_line}"
    return ", ".join(map(show_value, outcome))


def show_value(value: Any) -> str:
    array = np.asarray(value)
    text = " ".join(np.array2string(array, separator=", ", threshold=50).split())
    return f"{text} ({array.dtype}, shape {array.shape})"
