"""Sums of residuals and of their squares, from statistics around the best fit."""

from dataclasses import dataclass

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import (
    FLOATS,
    Factors,
    constant,
    factors,
    operands,
    product,
    squared,
    total,
)
from rewrites.engine.selection import Selection
from rewrites.rules.data.layouts import Layout, best_layout
from rewrites.rules.data.least_squares import Compressed, compress
from rewrites.rules.data.terms import Expansion, Term, design_of, merged


@dataclass(frozen=True)
class _Fit:
    """A residual's statistics, and how far its coefficients are from the best ones."""

    layout: Layout
    statistics: Compressed
    select: Selection
    local: list[Variable]
    common: Variable | None


def sum_of_residuals(term: Term, dtype: str, facts: Evidence) -> Variable | None:
    """Return the sum of a term's rows but for its scaling, if it is a residual."""
    if not operands(term.atom, (ps.Add, ps.Sub)) or term.atom.dtype not in FLOATS:
        return None
    if (fit := _fit(term.atom, term, [], dtype, facts)) is None:
        return None
    rows = np.flatnonzero(term.support)
    weight, (Z, X) = term.weight[rows], fit.layout.matrices(rows)
    slopes = [fit.layout.groups.sum(weight * column) for column in Z.T]
    pairs = [*zip(slopes, fit.local, strict=True), (weight @ X, fit.common)]
    parts = [(constant(w, dtype) * d).sum()[None] for w, d in pairs if d is not None]
    return total([constant([weight @ fit.statistics.residual], dtype), *parts])


def sum_of_squares(term: Term, dtype: str, facts: Evidence) -> Variable | None:
    """Likewise, if it is ``outer * (inner * residual) ** 2`` with weights of one sign."""
    sign, outer = np.sign(term.weight[term.support]), factors(term.atom)
    square = next((x for x, k in outer if k == 1 and squared(x) is not None), None)
    if square is None or square.dtype not in FLOATS:  # Integers wrap around.
        return None
    if not (sign[0] != 0 and (sign == sign[0]).all()):
        return None
    outer.remove((square, 1))
    inner, residual = [], None
    for factor, power in factors(squared(square)):
        data = facts.data(factor)
        once = data is not None and term.times(data, power)
        if twice := once and once.times(data, power):
            term = twice
        elif residual is None and power == 1 and _may_be_residual(factor, facts):
            residual = factor
        else:
            inner.append((factor, power))
    scales = [x for x, _ in outer + inner if x.type.shape != (1,)]
    residual = constant([1], dtype) if residual is None else residual
    if (fit := _fit(residual, term, scales, dtype, facts)) is None:
        return None
    result = _squares(fit, inner, outer, bool(scales), dtype)
    return result if sign[0] > 0 else -result


def _may_be_residual(x: Variable, facts: Evidence) -> bool:
    is_linear = operands(x, (ps.Add, ps.Sub)) or design_of(x, facts)
    return x.type.shape != (1,) and bool(is_linear)


def _fit(
    residual: Variable, term: Term, scales: list[Variable], dtype: str, facts: Evidence
) -> _Fit | None:
    n, rows = len(term.weight), np.flatnonzero(term.support)
    offset, mean = np.zeros(n, np.longdouble), []
    for part in Expansion(residual, n, dtype, facts, for_sum=False).terms:
        if part.atom is None and not part.scaling:
            offset += part.weight
        else:
            mean.append(part)
    if (layout := best_layout(merged(mean), scales, rows, dtype, facts)) is None:
        return None
    weight = np.abs(term.weight[rows])
    s = compress(offset[rows], *layout.matrices(rows), weight, layout.groups, dtype)
    if s is None:
        return None
    select = Selection(facts, layout.groups.first)
    centres = (constant(u0, dtype) for u0 in s.u0)
    local = [select(u) - u0 for (_, u), u0 in zip(layout.local, centres, strict=True)]
    b = [pt.specify_shape(b, X.shape[1]) for _, X, b in layout.common]
    common = pt.concatenate(b) - constant(s.b0, dtype) if b else None
    return _Fit(layout, s, select, local, common)


def _squares(
    fit: _Fit, inner: Factors, outer: Factors, is_scaled_by_group: bool, dtype: str
) -> Variable:
    s, du, db = fit.statistics, fit.local, fit.common
    inner, outer = ([(fit.select(x), k) for x, k in each] for each in (inner, outer))

    def summed(*residuals: Variable) -> Variable:
        squares = [pt.sqr(product([(r, 1), *inner])) for r in residuals]
        return product([(total(squares), 1), *outer]).sum(keepdims=True)

    def times_common(matrix: np.ndarray) -> Variable:
        if matrix.shape[1] == 1:
            return constant(matrix[:, 0].copy(), dtype) * db
        return pt.dot(constant(np.ascontiguousarray(matrix), dtype), db)

    local = [
        total(
            [constant(s.local_offset[j], dtype)]
            + [constant(s.triangle[j, k], dtype) * du[k] for k in range(j, len(du))]
            + ([] if db is None else [times_common(s.coupling[j])])
        )
        for j in range(len(du))
    ]
    if is_scaled_by_group:
        return summed(*local, constant(s.remainder, dtype))
    sums = [summed(constant([np.linalg.norm(s.remainder)], dtype))]
    if db is not None:
        sums.append(summed(constant(s.common_offset, dtype) + times_common(s.common)))
    return total([*sums, summed(*local)] if local else sums)
