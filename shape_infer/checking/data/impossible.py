"""Data under which the log density is not finite, whatever the parameters are."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pytensor.graph import Variable

from shape_infer.checking.data.evaluation import FromData
from shape_infer.checking.data.origins import trail_of
from shape_infer.checking.data.wording import Wording
from shape_infer.checking.fixes import Fix
from shape_infer.checking.problems import Problem
from shape_infer.errors import DataError


def impossible_data(
    model: Any, terms: Mapping[Variable, Variable], values: FromData
) -> Iterator[Problem]:
    told = set()
    for factor, term in terms.items():
        if not np.any(values(term).not_finite):
            continue
        words = Wording(model, factor, trail_of(term, values), values)
        if words.origin in told:
            continue  # One missing value spoils every term that reads it.
        told.add(words.origin)
        text = (
            f"no parameter value gives a finite log density{words.where()}: "
            f"{words.cause()}.{words.count()}"
        )
        fix = ""
        if words.origin.variable.owner is None and words.origin.at:
            fix = "drop those rows, or fill in their values."
        line = words.line()
        yield Problem(
            DataError(f"{text}\n  {line}" if line else text), Fix(fix), factor.name
        )
