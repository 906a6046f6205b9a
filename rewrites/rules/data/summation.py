"""Ways to add up the terms of a sum over rows with less work."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import constant, total
from rewrites.engine.rows import sources
from rewrites.engine.selection import Selection
from rewrites.rules.checks.nans import has_no_nan, nan_sources, whose_nan_reaches
from rewrites.rules.data.squares import sum_of_residuals, sum_of_squares
from rewrites.rules.data.terms import Expansion, Term, design_of, merged
from rewrites.rules.data.weights import precision_of_statistics, statistic, weighted
from shape_infer.facts.groups import Groups

# A term gets a loop of its own if that leaves at most this share of the rows. Loops
# apart share no work, so the best share depends on the terms, and each is tried.
SHARES = (1.0, 0.25, 0.0)


def candidate_sums(x: Variable, n: int, dtype: str, facts: Evidence) -> list[Variable]:
    """Return scalar graphs that each give the sum of the ``n`` rows of ``x``."""
    precision = precision_of_statistics(dtype)
    expansion = Expansion(x, n, precision, facts, for_sum=True)
    closed: list[Variable] = []
    looped: dict[Term, Groups] = {}
    for term in merged(expansion.terms):
        if (value := _closed_form(term, precision, facts)) is not None:
            closed.append(value)
        else:
            looped[term] = _distinct([term.atom], np.flatnonzero(term.support), facts)
    plain = [t.atom for t in looped if t.support.all() and not t.scaling.gates]
    shown = whose_nan_reaches(plain, facts)
    hidden = [(v, gate) for v, gate in expansion.times_zero if v not in shown]
    suspects = [(s, gate) for v, gate in hidden for s in nan_sources(v, facts)]
    for suspect, gate in dict.fromkeys(suspects):
        if suspect not in shown:
            nan = constant([np.nan], precision)
            closed.append(gate(pt.switch(has_no_nan(suspect), 0, nan), precision))
    joint = _distinct([term.atom for term in looped], np.arange(n), facts)
    choices = (
        tuple(len(groups) <= share * len(joint) for groups in looped.values())
        for share in SHARES
    )
    results = []
    for apart in dict.fromkeys(choices):
        loops = _Loops(n, dtype, facts)
        for (term, groups), alone in zip(looped.items(), apart, strict=True):
            loops.add(
                term, *((groups, term.support) if alone else (joint, slice(None)))
            )
        result = total([*([total(closed).squeeze(0)] if closed else []), *loops.sums()])
        for check, *conditions in dict.fromkeys(expansion.checks):
            result = check(result, *conditions)
        results.append(result)
    return results


def _distinct(parts: list[Variable], rows: np.ndarray, facts: Evidence) -> Groups:
    """Group ``rows`` so that each of ``parts`` is provably constant within a group."""
    if (traced := sources(parts, facts)).only_data:
        return facts.groups(traced.columns, rows)
    return Groups(rows, np.arange(len(rows)))


class _Loops:
    """Terms by the rows they are computed on, so that those on the same rows share."""

    def __init__(self, n: int, dtype: str, facts: Evidence) -> None:
        self._n, self._dtype, self._facts = n, dtype, facts
        self._loops: dict[bytes, tuple[Selection, list[Variable]]] = {}

    def add(self, term: Term, groups: Groups, grouped: np.ndarray | slice) -> None:
        whole = len(groups) == self._n
        key = b"" if whole else groups.first.tobytes()
        fresh = Selection(self._facts, groups.first)
        select, values = self._loops.setdefault(key, (fresh, []))
        if whole:
            weight, atom, support = term.weight, term.atom, term.support
        else:
            weight, atom = groups.sum(term.weight[grouped]), select(term.atom)
            support = groups.sum(term.support[grouped]) > 0
        value = weighted(weight, atom, self._dtype)
        value = value if support.all() else pt.switch(support, value, 0)
        values.append(term.scaling(value, value.type.dtype))

    def sums(self) -> list[Variable]:
        return [total(values).sum() for _, values in self._loops.values()]


def _closed_form(term: Term, dtype: str, facts: Evidence) -> Variable | None:
    """Return the sum of a term, with shape (1,), if it needs no loop over the rows."""
    if term.atom is None:
        value = statistic(term.weight.sum(keepdims=True), dtype)
    elif design := design_of(term.atom, facts):
        coefficients = design[1].astype(dtype)
        value = (statistic(term.weight @ design[0], dtype) * coefficients).sum()[None]
    elif (value := sum_of_residuals(term, dtype, facts)) is None:
        value = sum_of_squares(term, dtype, facts)
    return None if value is None else term.scaling(value, value.dtype)
