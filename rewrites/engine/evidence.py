"""The facts as a rule sees them, and the conditions that it states."""

from collections.abc import Iterable
from enum import Enum
from math import prod
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Apply, Constant, FunctionGraph, Variable

from rewrites.engine.cost import Change
from rewrites.engine.limits import Limit
from shape_infer import facts_of
from shape_infer.facts.data import data_of, number_of
from shape_infer.facts.groups import Column, Groups, distinct
from shape_infer.facts.known import Shape
from shape_infer.facts.matrices import Matrix
from shape_infer.facts.ranges import Interval
from shape_infer.probes import Measure
from shape_infer.sizes import ClaimLike, SizeLike, Symbol

#: A replacement must save this share of what it replaces, so that rewriting ends.
LEAST_SAVING = 0.05


class Kind(Enum):
    RIGHT = "right"
    WORTHWHILE = "worthwhile"
    LIMIT = "limit"


class Condition(NamedTuple):
    kind: Kind
    #: A claim, its meaning in words, or a `Limit`.
    about: object
    holds: bool
    #: Of a limit: how many there are.
    amount: int | None = None

    def __str__(self) -> str:
        return str(self.about) + (
            "" if self.amount is None else f", not {self.amount:,}"
        )


class HeldBack(Exception):
    """A rule matched, but the last of its conditions does not hold."""


class Evidence:
    """A graph's facts, and what one attempt of a rule has stated and asked."""

    def __init__(self, fgraph: FunctionGraph) -> None:
        self.fgraph = fgraph
        self._facts = facts_of(fgraph)
        #: The ranges of real values. What is asked here does not show in `explain`.
        self.ranges = self._facts.ranges
        self.conditions: list[Condition] = []
        #: The facts that were asked for, each with the variable that it is about.
        self.consulted: list[tuple[Variable, object]] = []
        #: The work that the replacement from `cheapest` saves.
        self.saving = 0.0

    @property
    def may_be_differentiated(self) -> bool:
        """Whether a gradient may yet be taken, as it cannot be of a function's graph."""
        return self.fgraph.update_mapping is None

    def shape(self, variable: Variable) -> Shape:
        """Return a tuple of ints where lengths are known, and else of sizes."""
        return self._facts.shape(variable)

    def size(self, variable: Variable) -> SizeLike:
        return prod(self.shape(variable))

    def value(self, variable: Variable) -> Any:
        """Return an integer scalar as an int or a size, and None for other variables."""
        return self._facts.value(variable)

    def variable(self, size: SizeLike) -> Variable:
        """Return an int64 scalar that computes a size."""
        return self._facts.variable(size)

    def sources(self, size: SizeLike) -> list[Variable]:
        """Return the variables that a size is read off."""
        return self._facts.inference.sources(self._facts.in_probes(size))

    def length_called(self, size: SizeLike) -> Variable | None:
        """Return the length of an axis, if a size is no more than that."""
        size = self._facts.in_probes(size)
        probe = isinstance(size, Symbol) and self._facts.inference.probes[size]
        return probe.graph() if probe and probe.measure is Measure.LENGTH else None

    def is_all(self, variable: Variable, truth: bool) -> ClaimLike:
        """Return a claim on integers that makes every entry true, or every one false."""
        return self._facts.is_all(variable, truth)

    def data(self, variable: Variable) -> Any:
        """Return the array of a constant, broadcast or not, and None for others."""
        return data_of(variable)

    def number(self, variable: Variable) -> float | None:
        """Return the number in every entry, if the variable is such a constant."""
        return number_of(variable)

    def range(self, variable: Variable) -> Interval:
        """Return bounds on every entry, and whether one may be NaN."""
        self.consulted.append((variable, interval := self.ranges(variable)))
        return interval

    def matrix(self, variable: Variable) -> Matrix:
        """Return what is proved of a matrix: its symmetry, zeros, rank and factors."""
        self.consulted.append((variable, matrix := Matrix(variable, self.fgraph)))
        return matrix

    def holds(self, test: Variable) -> bool | None:
        """Say whether every entry is true, or every entry false; None if unknown."""
        if (answer := self.ranges.holds(test)) is not None and test.owner:
            for operand in test.owner.inputs:
                if number_of(operand) is None:
                    self.range(operand)
        return answer

    def groups(self, columns: Iterable[Column], rows: np.ndarray) -> Groups:
        """Group some rows by their data: constants, each with the axis of its rows."""
        return self._facts.groups(columns, rows)

    def distinct(self, index: Variable) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted values of constant integers, and which each entry has."""
        if isinstance(index, Constant):
            return self._facts.cached(distinct, index)
        return distinct(self.data(index))

    def users(self, variable: Variable) -> list[Apply]:
        """Return a node for each use of a variable, as an output of the graph too."""
        return [user for user, _ in self.fgraph.clients[variable]]

    def proves(self, claim: ClaimLike) -> bool:
        if isinstance(claim, bool | np.bool_):
            return bool(claim)
        return self._facts.proves(claim)

    def require(self, claim: ClaimLike, meaning: str | None = None) -> None:
        """State what makes the rule right. `meaning` puts the claim in words."""
        self._state(Kind.RIGHT, claim, meaning)

    def worth(self, claim: ClaimLike, meaning: str | None = None) -> None:
        """State what makes the rule worthwhile."""
        self._state(Kind.WORTHWHILE, claim, meaning)

    def allows(self, limit: Limit, amount: int) -> bool:
        """Say whether an amount is within a limit. If not, `explain` tells of it."""
        if amount > limit.most:
            self.conditions.append(Condition(Kind.LIMIT, limit, False, amount))
        return amount <= limit.most

    def within(self, limit: Limit, amount: int) -> None:
        """Hold the rule back past a limit."""
        if not self.allows(limit, amount):
            raise HeldBack

    def cheapest(
        self,
        old: Variable,
        candidates: Iterable[Variable],
        rows: int = 1000,
        least: float = LEAST_SAVING,
    ) -> Variable:
        """Return the replacement that saves most work, which must be a `least` share.

        Work that something else needs is not saved. An unknown size counts as `rows`.
        """
        changes = {new: Change(self.fgraph, old, new) for new in candidates}
        costs = {new: c.costs(rows) for new, c in changes.items() if c.keeps_checks}
        if changes and not costs:
            self.require(False, "no assertion is lost")
        savings = {new: a - b for new, (a, b) in costs.items() if b < a * (1 - least)}
        self.worth(bool(savings), "it saves work")
        best, self.saving = max(savings.items(), key=lambda pair: pair[1])
        return best

    def _state(self, kind: Kind, claim: ClaimLike, meaning: str | None) -> None:
        holds = self.proves(claim)
        self.conditions.append(Condition(kind, meaning or claim, holds))
        if not holds:
            raise HeldBack
