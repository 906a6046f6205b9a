"""Ways to see a mean as linear in coefficients of a group and coefficients of all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.basic import Variable

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import constant, gathered, total
from rewrites.engine.rows import sources
from rewrites.rules.data.terms import Term, design_of
from rewrites.rules.data.weights import weighted
from shape_infer.facts.groups import Groups

#: The graph grows with the square of the first, and compile time with that of the second.
LOCAL = Limit("coefficients that vary by group", 6)
COMMON = Limit("columns of a design", 600)
INDICATORS = Limit("entries of a design that the data holds only as an index", 2**25)


class Local(NamedTuple):
    """``column * value``, where the value is the same throughout a group."""

    column: np.ndarray
    value: Variable


class Common(NamedTuple):
    """``weight * (design @ coefficients)``."""

    weight: np.ndarray
    design: np.ndarray
    coefficients: Variable


@dataclass(frozen=True)
class Layout:
    local: list[Local]
    common: list[Common]
    groups: Groups

    @property
    def width(self) -> int:
        return sum(part.design.shape[1] for part in self.common)

    def work(self, terms: int) -> float:
        """Count multiplications, with a few for each term of the mean."""
        q, k = len(self.local), self.width
        return len(self.groups) * (q * (q + k + 1) + 4 * terms) + k * k

    def matrices(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the local and the common columns."""
        Z = np.empty((len(rows), len(self.local)), order="F")
        for j, (column, _) in enumerate(self.local):
            Z[:, j] = column[rows]
        X = np.empty((len(rows), self.width), order="F")
        pairs = ((part.weight, x) for part in self.common for x in part.design.T)
        for j, (weight, column) in enumerate(pairs):
            X[:, j] = (weight * column)[rows]
        return Z, X


def best_layout(
    mean: list[Term],
    scales: list[Variable],
    rows: np.ndarray,
    dtype: str,
    facts: Evidence,
) -> Layout | None:
    """Return the cheapest layout that at least halves the rows.

    The ``scales`` multiply the residual, and are constant within each group too.
    """
    layouts = []
    for local, common in _Splits(rows, dtype, facts).of(mean, can_pool=not scales):
        traced = sources([*(part.value for part in local), *scales], facts)
        if traced.only_data:
            layout = Layout(local, common, facts.groups(traced.columns, rows))
            left = len(layout.groups) * max(len(local), 1) + layout.width
            if (
                2 * left <= len(rows)
                and facts.allows(LOCAL, len(local))
                and facts.allows(COMMON, layout.width)
            ):
                layouts.append(layout)
    return min(layouts, key=lambda layout: layout.work(len(mean)), default=None)


@dataclass(frozen=True)
class _Splits:
    rows: np.ndarray
    dtype: str
    facts: Evidence

    def of(self, mean: list[Term], can_pool: bool) -> Iterator[tuple[list, list]]:
        """Without ``can_pool``, as for groups that are scaled apart, none is common."""
        pooled = {term: self._common(term) if can_pool else None for term in mean}
        common = [part for part in pooled.values() if part is not None]
        rest = [term for term in mean if pooled[term] is None]
        yield list(map(self._local, rest)), common
        if len(mean) > 1:
            whole = total([weighted(*self._local(term), self.dtype) for term in mean])
            yield [Local(np.ones(len(mean[0].weight)), whole)], []
        if can_pool and len(rest) > 1:
            # Crossed groups: the finest stays local, and the others become indicators.
            levels = {term: self._levels(term) for term in rest}
            finest = max(levels.values(), key=lambda each: len(each[0]))[1]
            others = {
                term: self._indicators(term, *each)
                for term, each in levels.items()
                if len(each[0]) and not np.array_equal(each[1], finest)
            }
            if indicators := [part for part in others.values() if part is not None]:
                local = [self._local(term) for term in rest if not others.get(term)]
                yield local, common + indicators

    def _local(self, term: Term) -> Local:
        value = constant([1], self.dtype) if term.atom is None else term.atom
        return Local(term.weight, term.scaling(value, self.dtype))

    def _common(self, term: Term) -> Common | None:
        if term.atom is None:
            return Common(term.weight, np.ones((1, 1)), self._local(term).value)
        if design := design_of(term.atom, self.facts):
            return Common(term.weight, design[0], term.scaling(design[1], self.dtype))
        return None

    def _levels(self, term: Term) -> tuple[np.ndarray, np.ndarray]:
        """Return the `distinct` of a constant index behind the atom, else no entries."""
        pair = gathered(term.atom)
        if pair and pair[1].ndim == 1 and self.facts.data(pair[1]) is not None:
            return self.facts.distinct(pair[1])
        return np.empty(0), np.empty(0)

    def _indicators(self, term: Any, levels: np.ndarray, label: np.ndarray) -> Any:
        # An entry that only other rows pick may be NaN.
        used = np.flatnonzero(np.bincount(label[self.rows]))
        allows = self.facts.allows
        if not (
            allows(COMMON, len(used)) and allows(INDICATORS, len(used) * len(label))
        ):
            return None
        coefficients = term.scaling(term.atom.owner.inputs[0][levels[used]], self.dtype)
        return Common(term.weight, label[:, None] == used, coefficients)
