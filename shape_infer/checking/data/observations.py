"""Observations that PyMC cuts to integers, or stretches, and says nothing."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from pytensor.graph import Variable
from pytensor.tensor.random.basic import CategoricalRV

from shape_infer.checking.data.origins import first_of
from shape_infer.checking.data.wording import count_text, row_text
from shape_infer.checking.fixes import RENUMBERING, Fix, column_fix
from shape_infer.checking.problems import Inspection, Problem
from shape_infer.describe import describe, number
from shape_infer.errors import DataError, IndexRangeError, ShapeError
from shape_infer.source_lines import located, own_line
from shape_infer.written import as_written, class_name, distribution_name, is_draw

#: A count may exceed a whole number by this share, as rounding makes it.
_ROUNDING = 1e-6


class Observations:
    """The observations of one random variable."""

    def __init__(self, model: Any, rv: Variable, graph: Inspection) -> None:
        self._model, self._rv, self._current = model, rv, graph.current
        self._draw = as_written(graph.surveyed[rv])[0]
        self._observed = graph.surveyed[model.rvs_to_values[rv]]
        self._shape = self._current.shape(self._observed)
        self._drawn_shape = self._current.shape(self._draw)

    def problems(self) -> Iterator[Problem]:
        yield from self._fractions()
        yield from self._categories()
        yield from self._variates()

    def doubts(self) -> Iterator[str]:
        """Warn of one column that is observed for each of several."""
        shape, drawn = self._shape, self._drawn_shape
        if not all(isinstance(n, int) for n in (*shape, *drawn)):
            return
        if 1 < math.prod(shape) < math.prod(drawn) and self._is_pymcs():
            text = (
                f"In {self._rv.name}, the observations have shape {shape}, but the "
                f"distribution has shape {drawn}, so each counts several times."
            )
            yield located(text, self._rv)

    def squared(self, term_shape: tuple[Any, ...]) -> Iterator[Problem]:
        """Report a log density with a term for each pair of observations."""
        n = math.prod(self._shape)
        if isinstance(n, int) and n > 1 and term_shape == (n, n):
            text = (
                f"the observations have shape {self._shape}, but their log density has "
                f"shape {term_shape}: a column {(n, 1)} meets a vector {(n,)}"
            )
            is_column = self._shape == (n, 1)
            fix = column_fix("the observations" if is_column else "the column", n)
            yield self._problem(DataError, text, fix)

    def _is_pymcs(self) -> bool:
        """A user's own density may read its observations in any way."""
        node = self._draw.owner
        is_own = distribution_name(node) in ("CustomDist", "Simulator")
        return (
            is_draw(self._draw)
            and not is_own
            and "pymc_" not in type(node.op).__module__
        )

    def _problem(
        self, error: type[ShapeError], text: str, fix: str, *lengths: Any
    ) -> Problem:
        place, node = self._rv.name, self._draw.owner
        return Problem(
            error(located(text, self._rv)), Fix(fix), place, node, frozenset(lengths)
        )

    def _fractions(self) -> Iterator[Problem]:
        cast = self._observed
        if not cast.owner or class_name(cast.owner) != "Cast" or own_line(cast):
            return
        [source] = cast.owner.inputs
        data = self._current.value(source)
        if data is None or data.dtype.kind != "f" or "int" not in cast.type.dtype:
            return
        with np.errstate(invalid="ignore"):
            lost = ~(np.abs(data - np.trunc(data)) <= _ROUNDING)
        if lost.any():
            at = first_of(lost)
            row = f" at {row_text(self._model, at, self._rv, source)}" if at else ""
            is_finite = bool(np.isfinite(data[at]))
            cut = f", so it would be fitted as {int(data[at])}" if is_finite else ""
            text = (
                f"{describe(source)} holds {number(data[at])}{row}, but "
                f"{distribution_name(self._draw.owner)} takes whole numbers"
                f"{cut}.{count_text(lost)}"
            )
            fix = "observe the counts themselves, or round them if that is meant."
            yield self._problem(DataError, text, fix * is_finite)

    def _categories(self) -> Iterator[Problem]:
        if not isinstance(self._draw.owner_op, CategoricalRV):
            return
        count = self._current.shape(self._draw.owner.inputs[-1])[-1]
        labels = self._current.value(self._observed)
        if labels is None or not isinstance(count, int):
            return
        if (outside := (labels < 0) | (labels >= count)).any():
            at = first_of(outside)
            row = f" at {row_text(self._model, at, self._rv)}" if at else ""
            text = (
                f"the observations of {self._rv.name} run from {labels.min()} to "
                f"{labels.max()}, but its {count} categories from 0 to {count - 1}: "
                f"{labels[at]} is observed{row}.{count_text(outside)}"
            )
            fix = RENUMBERING if labels.min() >= 0 else "drop the rows with no label."
            yield Problem(IndexRangeError(located(text, self._rv)), Fix(fix))

    def _variates(self) -> Iterator[Problem]:
        """Report observations whose last axes are not those of one draw."""
        rank = getattr(self._draw.owner_op, "ndim_supp", 0)
        if not rank or not self._is_pymcs():
            return
        given, wanted = self._shape[-rank:], self._drawn_shape[-rank:]
        if given == wanted or not all(isinstance(n, int) for n in (*given, *wanted)):
            return
        if _takes_any_length(self._draw) and 1 not in given:
            return
        text = (
            f"the observations have shape {self._shape}, but one draw of "
            f"{distribution_name(self._draw.owner)} has shape {wanted}"
        )
        fix = ""
        if rank == 1 and self._shape[-2:-1] == wanted:
            fix = "transpose the observations, so that each row is one draw."
        elif given == (1,):
            text += f", so one column would stand for all {wanted[0]} variates"
            fix = "observe one column for each variate."
        yield self._problem(ShapeError, text, fix, given[-1], wanted[-1])


def _takes_any_length(draw: Variable) -> bool:
    """The density of a series is that of its observations, whatever its steps say."""
    return type(draw.owner.op).__module__.endswith("timeseries")
