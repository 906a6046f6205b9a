"""Ways to add up the terms of a sum over rows with less work."""

from collections.abc import Iterator

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

from rewrites.algebra.groups import Groups, equal_rows
from rewrites.algebra.match import constant, total
from rewrites.algebra.missing import has_no_nan, nan_sources, spoilers
from rewrites.algebra.rows import Selection, sources
from rewrites.algebra.squares import sum_of_squares
from rewrites.algebra.terms import Expansion, Term, design_of, merged, weighted

# A term gets a loop of its own if that leaves at most this share of the rows. Loops
# apart share no work, so the best share depends on the terms, and each is tried.
SHARES = (1.0, 0.25, 0.0)


def distinct_rows(parts: list[Variable], rows: np.ndarray) -> Groups:
    """Group ``rows`` so that each of ``parts`` is provably constant within a group."""
    traced = sources(*parts)
    if traced.only_data:
        return equal_rows(traced.columns, rows)
    return Groups(rows, np.arange(len(rows)))


def candidate_sums(expansion: Expansion, n: int, dtype: str) -> Iterator[Variable]:
    """Yield scalar graphs that each give the sum of the expansion's ``n`` rows."""
    closed: list[Variable] = []
    looped: list[tuple[Term, Groups]] = []
    for term in merged(expansion.terms):
        if (value := _closed_form(term)) is not None:
            closed.append(value)
        else:
            looped.append(
                (term, distinct_rows([term.atom], np.flatnonzero(term.support)))
            )
    plain = (t for t, _ in looped if t.support.all() and not t.scaling.gates)
    felt = spoilers(*(term.atom for term in plain))
    silent = [(x, gate) for x, gate in expansion.silenced if x not in felt]
    suspects = [
        (v, gate) for x, gate in silent for v in nan_sources(x) if v not in felt
    ]
    for suspect, gate in dict.fromkeys(suspects):
        closed.append(gate(pt.switch(has_no_nan(suspect), 0, constant([np.nan]))))
    joint = distinct_rows([term.atom for term, _ in looped], np.arange(n))
    choices = (
        tuple(len(groups) <= share * len(joint) for _, groups in looped)
        for share in SHARES
    )
    for apart in dict.fromkeys(choices):
        loops = _Loops(n, dtype)
        for (term, groups), alone in zip(looped, apart, strict=True):
            loops.add(
                term, *((groups, term.support) if alone else (joint, slice(None)))
            )
        result = total([*([total(closed).squeeze(0)] if closed else []), *loops.sums()])
        for check, *conditions in dict.fromkeys(expansion.checks):
            result = check(result, *conditions)
        yield result


class _Loops:
    """Terms by the rows they are computed on, so that those on the same rows share."""

    def __init__(self, n: int, dtype: str) -> None:
        self._n, self._dtype = n, dtype
        self._loops: dict[bytes, tuple[Selection, list[Variable]]] = {}

    def add(self, term: Term, groups: Groups, grouped: np.ndarray | slice) -> None:
        whole = len(groups) == self._n
        key = b"" if whole else groups.first.tobytes()
        select, values = self._loops.setdefault(key, (Selection(groups.first), []))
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


def _closed_form(term: Term) -> Variable | None:
    """Return the sum of a term, with shape (1,), if it needs no loop over the rows."""
    if term.atom is None:
        return term.scaling(constant(term.weight.sum(keepdims=True)))
    if design := design_of(term.atom):
        matrix, b = design
        return term.scaling((constant(term.weight @ matrix) * b).sum(keepdims=True))
    return sum_of_squares(term)
