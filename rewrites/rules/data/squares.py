"""Sums of squared residuals from sufficient statistics."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable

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
class _Square:
    """``weight * outer * (inner * (offset + sum(mean))) ** 2`` in each of ``rows``."""

    rows: np.ndarray
    weight: np.ndarray
    outer: Factors
    inner: Factors
    offset: np.ndarray
    mean: list[Term]

    @property
    def varying_scales(self) -> list[Variable]:
        return [x for x, _ in self.outer + self.inner if x.type.shape != (1,)]


def sum_of_squares(term: Term, dtype: str, facts: Evidence) -> Variable | None:
    """Return the sum of a term's rows but for its scaling, if that is less work."""
    sign = np.sign(term.weight[term.support])
    if term.atom is None or not (sign[0] != 0 and (sign == sign[0]).all()):
        return None
    if (square := _match(term.atom, term, dtype, facts)) is None:
        return None
    rows = square.rows
    layout = best_layout(square.mean, square.varying_scales, rows, dtype, facts)
    if layout is None:
        return None
    statistics = compress(
        square.offset[rows],
        *layout.matrices(rows),
        np.abs(square.weight[rows]),
        layout.groups,
        dtype,
    )
    if statistics is None:
        return None
    result = _build(square, layout, statistics, dtype, facts)
    return result if sign[0] > 0 else -result


def _match(atom: Variable, term: Term, dtype: str, facts: Evidence) -> _Square | None:
    outer = factors(atom)
    found = next((f for f in outer if f[1] == 1 and squared(f[0]) is not None), None)
    if found is None or found[0].type.dtype not in FLOATS:  # Integers wrap around.
        return None
    outer.remove(found)
    inner, residual = [], None
    for factor, power in factors(squared(found[0])):
        data = facts.data(factor)
        once = data is not None and term.times(data, power)
        if twice := once and once.times(data, power):
            term = twice
        elif residual is None and power == 1 and _may_be_residual(factor, facts):
            residual = factor
        else:
            inner.append((factor, power))
    n = len(term.weight)
    residual = constant([1], dtype) if residual is None else residual
    offset, mean = np.zeros(n, np.longdouble), []
    for part in Expansion(residual, n, dtype, facts, for_sum=False).terms:
        if part.atom is None and not part.scaling:
            offset += part.weight
        else:
            mean.append(part)
    rows = np.flatnonzero(term.support)
    return _Square(rows, term.weight, outer, inner, offset, merged(mean))


def _may_be_residual(x: Variable, facts: Evidence) -> bool:
    is_linear = operands(x, (ps.Add, ps.Sub)) or design_of(x, facts)
    return x.type.shape != (1,) and bool(is_linear)


def _build(
    square: _Square, layout: Layout, s: Compressed, dtype: str, facts: Evidence
) -> Variable:
    select, stored = (
        Selection(facts, layout.groups.first),
        partial(constant, dtype=dtype),
    )
    inner = [(select(x), power) for x, power in square.inner]
    outer = [(select(x), power) for x, power in square.outer]

    def summed(*residuals: Variable) -> Variable:
        squares = [pt.sqr(product([(r, 1), *inner])) for r in residuals]
        return product([(total(squares), 1), *outer]).sum(keepdims=True)

    du = [select(u) - stored(u0) for (_, u), u0 in zip(layout.local, s.u0, strict=True)]
    local = [
        [stored(s.local_offset[j])]
        + [stored(s.triangle[j, k]) * du[k] for k in range(j, len(du))]
        for j in range(len(du))
    ]
    if square.varying_scales:
        return summed(*map(total, local), stored(s.remainder))
    sums = [summed(stored(np.linalg.norm(s.remainder, keepdims=True)))]
    if layout.common:
        b = [pt.specify_shape(b, X.shape[1]) for _, X, b in layout.common]
        db = pt.concatenate(b) - stored(s.b0)
        for parts, coupling in zip(local, s.coupling, strict=True):
            parts.append(_times(coupling, db))
        sums.append(summed(stored(s.common_offset) + _times(s.common, db)))
    if local:
        sums.append(summed(*map(total, local)))
    return total(sums)


def _times(matrix: np.ndarray, vector: Variable) -> Variable:
    if matrix.shape[1] == 1:
        return constant(matrix[:, 0].copy(), vector.dtype) * vector
    return pt.dot(constant(np.ascontiguousarray(matrix), vector.dtype), vector)
