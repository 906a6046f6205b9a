"""Matrices of a few columns, written out as one vector for each column."""

from functools import reduce
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Variable
from pytensor.tensor.math import Sum
from pytensor.tensor.special import LogSoftmax

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import made_by, total
from rewrites.engine.selection import EVERY, Selection, Step, at

WIDTH = Limit("columns of a matrix that is written out", 8)


class Entries(Selection):
    """Picks one entry of each of `n` rows. A row that all share is computed whole."""

    def __init__(self, facts: Evidence) -> None:
        super().__init__(facts, stops=_is_shared_row)

    def of(self, x: Variable, column: Any) -> Variable:
        """Return ``x[arange(n), column]``, with shape (1,) if all rows agree."""
        n = self.facts.shape(x)[0]
        every = self.positions(np.arange(n)) if isinstance(n, int) else EVERY
        return self.pick(x, [every, self.positions(column)])

    def columns(self, x: Variable) -> list[Variable]:
        return [self.of(x, j) for j in range(x.type.shape[1])]

    def step(self, x: Variable, picks: tuple[Any, ...]) -> Step | None:
        is_by_row = made_by(x, LogSoftmax) and x.owner.op.axis == (1,)
        if not (is_by_row and None not in picks and is_narrow(x, self.facts)):
            return super().step(x, picks)
        [scores], width = x.owner.inputs, x.type.shape[1]
        runs = [(1, scores, j) for j in range(width)]
        chosen, choose = self.among(runs, picks, 1, x.dtype)

        def normalised(*parts: Variable) -> Variable:
            shift, rest = log_sum_exp(list(parts[:width]), x.dtype)
            return choose(*parts[width:]) - shift - rest

        return [*(at(scores, [picks[0], j]) for j in range(width)), *chosen], normalised


def _is_shared_row(x: Variable) -> bool:
    shape = x.type.shape
    return len(shape) == 2 and shape[0] == 1 != shape[1]


def is_narrow(x: Variable, facts: Evidence) -> bool:
    width = x.ndim == 2 and x.type.shape[1]
    return bool(width) and width >= 2 and facts.allows(WIDTH, width)


def log_sum_exp(columns: list[Variable], dtype: str) -> tuple[Variable, Variable]:
    """Return the log-sum-exp of each row in two parts: its maximum, and the rest."""
    shift = reduce(lambda most, x: pt.switch(x > most, x, most), columns)
    # The shift cancels, so no gradient need flow through it.
    shift = disconnected_grad(pt.switch(pt.isinf(shift), 0, shift).astype(dtype))
    # abs keeps PyTensor from seeing a log-sum-exp here, and shifting it again.
    return shift, pt.log(abs(total([pt.exp(x - shift) for x in columns])))


def summed_columns(x: Variable, facts: Evidence) -> list[Variable]:
    """Return the columns, if ``x`` is the sum of a few that need no matrix."""
    if not (made_by(x, Sum) and x.owner.op.axis == (1,)):
        return []
    [matrix], entries = x.owner.inputs, Entries(facts)
    if matrix.dtype != x.dtype or not is_narrow(matrix, facts):
        return []
    columns = entries.columns(matrix)
    return [] if entries.needs_table else columns
