"""Symmetry and zeros of a matrix, from how it was built and from constant data."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor import assumptions
from pytensor.graph import Constant, FunctionGraph, Variable
from pytensor.tensor.basic import AllocDiag
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import FillDiagonal
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.products import KroneckerProduct
from pytensor.tensor.math import Dot
from pytensor.tensor.type import DenseTensorType

from shape_infer.facts.data import number_of
from shape_infer.facts.feature import facts_of
from shape_infer.facts.matrices.views import (
    Band,
    are_transposes,
    band_of_ones,
    operation,
    unbatched,
)
from shape_infer.facts.traits import Trait, source_of
from shape_infer.facts.walk import Walk

#: How many matrices the analysis looks back through.
MAX_MATRICES = 200


class Pattern(NamedTuple):
    is_symmetric: bool = False
    #: The entries outside of it are 0.
    band: Band = Band()
    #: At most this share of the entries is not 0.
    density: float = 1.0

    @property
    def T(self) -> "Pattern":
        return self._replace(band=self.band.T)


ZERO = Pattern(True, Band(inf, -inf), 0.0)
_DECLARED = {
    assumptions.LOWER_TRIANGULAR: Band(high=0),
    assumptions.UPPER_TRIANGULAR: Band(low=0),
    assumptions.TRIDIAGONAL: Band(-1, 1),
}


def pattern_of(x: Variable, fgraph: FunctionGraph) -> Pattern:
    patterns: dict[Variable, Pattern] = {}
    for each, behind in Walk([x], _matrices_behind, MAX_MATRICES).items():
        if isinstance(each, Constant) and isinstance(each.type, DenseTensorType):
            patterns[each] = facts_of(fgraph).cached(_of_data, each)
            continue
        derived = _derived(each, [patterns[y] for y in behind] if behind else [])
        bands = [b for key, b in _DECLARED.items() if key.holds(each, fgraph)]
        band = _common([derived.band, *bands])
        is_square = each.type.shape[-1] == each.type.shape[-2] is not None
        patterns[each] = derived._replace(
            band=band,
            is_symmetric=derived.is_symmetric
            or (band == Band(0, 0) and is_square)
            or assumptions.SYMMETRIC.holds(each, fgraph),
        )
    return patterns[x]


def _matrices_behind(x: Variable) -> list[Variable] | None:
    if (source := unbatched(x)[0]) is not x:
        return [source]
    if (same := source_of(x, Trait.PASSES_ON, waiting=True)) is not None:
        return [same]
    op = operation(x)
    if isinstance(op, Cholesky | FillDiagonal):
        return x.owner.inputs[:1]
    if isinstance(x.owner_op, Elemwise) or isinstance(op, Dot | KroneckerProduct):
        return x.owner.inputs if min(y.type.ndim for y in x.owner.inputs) > 1 else None
    return None


def _derived(x: Variable, inputs: list[Pattern]) -> Pattern:
    op, (source, is_transposed) = operation(x), unbatched(x)
    if band := band_of_ones(x):
        return Pattern(band=band)
    if isinstance(op, AllocDiag):
        rank = op.inner_outputs[0].type.ndim
        is_last = (op.axis1, op.axis2) == (rank - 2, rank - 1)
        return (
            Pattern(not op.offset, Band(op.offset, op.offset)) if is_last else Pattern()
        )
    if not inputs:
        return Pattern()
    first = inputs[0]
    if source is not x:
        return first.T if is_transposed else first
    if isinstance(x.owner_op, Elemwise):
        return _elementwise(x, inputs)
    if isinstance(op, Dot):
        return _product(x, *inputs)
    if isinstance(op, KroneckerProduct):
        return Pattern(
            all(p.is_symmetric for p in inputs),
            density=first.density * inputs[1].density,
        )
    if isinstance(op, Cholesky):  # It stays within the band.
        band = _common([first.band, Band(high=0) if op.lower else Band(low=0)])
        return Pattern(band=_widest([band, Band(0, 0)]))
    if isinstance(op, FillDiagonal):
        return Pattern(first.is_symmetric, _widest([first.band, Band(0, 0)]))
    return first


def _elementwise(x: Variable, inputs: list[Pattern]) -> Pattern:
    op, operands = operation(x), x.owner.inputs
    inputs = [_broadcast(y, p) for y, p in zip(operands, inputs, strict=True)]
    lopsided = [y for y, p in zip(operands, inputs, strict=True) if not p.is_symmetric]
    is_symmetric = not lopsided or (
        isinstance(op, ps.Add | ps.Mul)
        and len(lopsided) == 2
        and are_transposes(*lopsided)
    )
    if isinstance(op, ps.Mul):
        band, density = (
            _common([p.band for p in inputs]),
            min(p.density for p in inputs),
        )
        return Pattern(is_symmetric, band, density)
    if isinstance(op, ps.Add | ps.Sub | ps.Switch):
        terms = inputs[1:] if isinstance(op, ps.Switch) else inputs
        density = min(sum(p.density for p in terms), 1)
        return Pattern(is_symmetric, _widest([p.band for p in terms]), density)
    if isinstance(op, ps.TrueDiv | ps.Cast) or (
        isinstance(op, ps.UnaryScalarOp) and op.preserves_zero
    ):
        return inputs[0]._replace(is_symmetric=is_symmetric)
    return Pattern(is_symmetric)


def _broadcast(x: Variable, pattern: Pattern) -> Pattern:
    stretches = x.type.broadcastable[-2:]
    if not any(stretches):
        return pattern
    return ZERO if number_of(x) == 0 else Pattern(is_symmetric=all(stretches))


def _product(x: Variable, left: Pattern, right: Pattern) -> Pattern:
    if not (left.density and right.density):
        return ZERO._replace(is_symmetric=False)
    low, high = left.band.low + right.band.low, left.band.high + right.band.high
    band = Band(low, high) if low <= high else Band()
    return Pattern(are_transposes(*x.owner.inputs), band)


def _common(bands: Sequence[Band]) -> Band:
    return Band(max(b.low for b in bands), min(b.high for b in bands))


def _widest(bands: Sequence[Band]) -> Band:
    return Band(min(b.low for b in bands), max(b.high for b in bands))


def _of_data(data: np.ndarray) -> Pattern:
    is_symmetric = np.array_equal(data, data.mT)
    filled = data != 0
    anywhere = filled.any(axis=tuple(range(data.ndim - 2)))
    rows = np.flatnonzero(anywhere.any(axis=1))
    if not rows.size:
        return ZERO._replace(is_symmetric=is_symmetric)
    first = anywhere.argmax(axis=1)[rows]
    last = data.shape[-1] - 1 - anywhere[:, ::-1].argmax(axis=1)[rows]
    band = Band(int((first - rows).min()), int((last - rows).max()))
    return Pattern(is_symmetric, band, np.count_nonzero(filled) / filled.size)
