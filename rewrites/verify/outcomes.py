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


def large_offset(dtype: Any) -> float:
    """Return a number whose rounding is well within the tolerance, unlike its square's."""
    return 10.0 ** (2 * np.finfo(dtype).precision // 5)


def is_extreme(argument: np.ndarray) -> bool:
    is_real = argument.dtype.kind in "fc"
    return is_real and bool((abs(argument) > large_offset(argument.dtype) / 2).any())


def outcome_of(function: Callable[..., Any], arguments: Sequence[Any]) -> Outcome:
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            return list(function(*(np.copy(each) for each in arguments)))
        except Exception as error:
            return error


def difference(
    before: Outcome, after: Outcome, is_wrong: Callable[[int, Any, Any], bool]
) -> str | None:
    """Say how the second outcome is wrong, or return None if it is right.

    `is_wrong` judges the floats of one output, by its position and both values.
    """
    if isinstance(before, Exception):
        if not isinstance(after, Exception):
            return "an error is lost"
        is_alike = isinstance(after, (*_REFUSALS, type(before)))
        return None if is_alike else "the error is of another kind"
    if isinstance(after, Exception):
        # PyTensor forbids this broadcast, though its indexing ops let it through.
        is_due = isinstance(after, ShapeError) and ONLY_STATIC_ONES in str(after)
        return None if is_due else "a valid call raises"
    for k, pair in enumerate(zip(before, after, strict=True)):
        old, new = map(np.asarray, pair)
        if old.dtype != new.dtype:
            return "the dtypes differ"
        if old.shape != new.shape:
            return "the shapes differ"
        if is_wrong(k, old, new) if old.dtype.kind in "fc" else (old != new).any():
            return "the values differ"
    return None


def show(outcome: Outcome) -> str:
    if isinstance(outcome, Exception):
        first_line = str(outcome).strip().partition("\n")[0]
        return f"raises {type(outcome).__name__}: {first_line}"
    return ", ".join(map(show_value, outcome))


def show_value(value: Any) -> str:
    array = np.asarray(value)
    text = " ".join(np.array2string(array, separator=", ", threshold=50).split())
    return f"{text} ({array.dtype}, shape {array.shape})"
