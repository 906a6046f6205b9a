"""Ways to see a mean as linear in coefficients of a group and coefficients of all."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pytensor.graph.basic import Variable

from rewrites.algebra.groups import Groups, equal_rows
from rewrites.algebra.match import constant, data_of, gathered, total
from rewrites.algebra.rows import sources
from rewrites.algebra.terms import Term, design_of, weighted

MAX_LOCAL = 6  # Coefficients that vary by group. The graph grows with its square.
MAX_COMMON = 600  # Columns of the design. Compiling takes rows * columns ** 2 steps.
MAX_INDICATORS = 2**25  # Entries of a design that the data holds only as an index.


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
    mean: list[Term], scales: list[Variable], rows: np.ndarray
) -> Layout | None:
    """Return the cheapest layout that at least halves the rows.

    The ``scales`` multiply the residual, and are constant within each group too.
    """
    layouts = []
    for local, common in _splits(mean, rows, can_pool=not scales):
        traced = sources(*(part.value for part in local), *scales)
        if traced.only_data and len(local) <= MAX_LOCAL:
            layout = Layout(local, common, equal_rows(traced.columns, rows))
            left = len(layout.groups) * max(len(local), 1) + layout.width
            if layout.width <= MAX_COMMON and 2 * left <= len(rows):
                layouts.append(layout)
    return min(layouts, key=lambda layout: layout.work(len(mean)), default=None)


def _splits(
    mean: list[Term], rows: np.ndarray, can_pool: bool
) -> Iterator[tuple[list[Local], list[Common]]]:
    """Without ``can_pool``, as for groups that are scaled apart, nothing is common."""
    pooled = {term: _as_common(term) if can_pool else None for term in mean}
    common = [part for part in pooled.values() if part is not None]
    rest = [term for term in mean if pooled[term] is None]
    yield list(map(_as_local, rest)), common
    if len(mean) > 1:
        whole = total([weighted(*_as_local(term)) for term in mean])
        yield [Local(np.ones(len(mean[0].weight)), whole)], []
    if can_pool and len(rest) > 1:
        # Crossed groups: the finest stays local, and the others become indicators.
        finest = max(rest, key=lambda term: len(np.unique(_index_of(term))))
        others = {
            term: _as_indicators(term, rows)
            for term in rest
            if not np.array_equal(_index_of(term), _index_of(finest))
        }
        if indicators := [part for part in others.values() if part is not None]:
            local = [_as_local(term) for term in rest if others.get(term) is None]
            yield local, common + indicators


def _as_local(term: Term) -> Local:
    value = constant(np.ones(1)) if term.atom is None else term.atom
    return Local(term.weight, term.scaling(value))


def _as_common(term: Term) -> Common | None:
    if term.atom is None:
        return Common(term.weight, np.ones((1, 1)), _as_local(term).value)
    if design := design_of(term.atom):
        return Common(term.weight, design[0], term.scaling(design[1]))
    return None


def _index_of(term: Term) -> np.ndarray:
    """Return the constant index if the term's atom is a gather, else no entries."""
    pair = gathered(term.atom)
    index = data_of(pair[1]) if pair else None
    return np.empty(0) if index is None or index.ndim != 1 else index


def _as_indicators(term: Term, rows: np.ndarray) -> Common | None:
    index = _index_of(term)
    if term.atom is None or not len(index):
        return None
    used = np.unique(index[rows])  # An entry that only other rows pick may be NaN.
    if len(used) > MAX_COMMON or len(used) * len(index) > MAX_INDICATORS:
        return None
    table = term.atom.owner.inputs[0]
    return Common(term.weight, index[:, None] == used, term.scaling(table[used]))
