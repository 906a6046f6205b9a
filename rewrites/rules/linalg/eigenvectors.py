"""The slope through `eigh`, where eigenvalues repeat or nearly do.

With `C = V.T @ (slope in V)`, stock divides `C - C.T` by the gaps between eigenvalues.
For a function of the matrix itself, which cares for no choice of basis, both vanish
together. The quotient is then rounding over rounding, and its limit is a derivative.
"""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import NullTypeGradError, pushforward
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import AllocDiag
from pytensor.tensor.linalg.decomposition.eigen import Eigh
from pytensor.tensor.math import Dot

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, negated, operands
from rewrites.engine.rule import Stage, rule
from shape_infer.facts.data import number_of
from shape_infer.facts.matrices.views import (
    Band,
    View,
    are_transposes,
    band_of_ones,
    operation,
    unbatched,
    view_of,
)

#: The rounding error of `C - C.T`, in ulps of the norm of `C`.
NOISE = 8
_FOLDS = [(Band(high=0), Band(low=1)), (Band(low=0), Band(high=-1))]


@rule(pt.add, stages=[Stage.EARLY])
def slope_at_repeated_eigenvalues(node: Apply, facts: Evidence) -> Variable | None:
    """In the gradient of eigh, 0 / 0 at a gap between eigenvalues -> its limit."""
    if len(node.inputs) != 2 or node.out.type.ndim < 2:
        return None
    kept, (mirrored, is_transposed) = node.inputs[0], unbatched(node.inputs[1])
    match operands(kept, ps.Mul), operands(mirrored, ps.Mul):
        case [slope, mask], [same, other] if is_transposed and slope is same:
            is_fold = (band_of_ones(mask), band_of_ones(other)) in _FOLDS
        case _:
            return None
    if not is_fold or slope.type.dtype not in FLOATS:
        return None
    # Folded onto a triangle, only the symmetric part of the slope counts.
    match operands(slope, ps.Sub):
        case [first, rest] if (part := _symmetric_part(first, facts)) is not None:
            whole = (
                part - (rest + rest.mT) / 2
            )  # Of a generalised problem's second matrix.
        case _:
            whole = _symmetric_part(slope, facts)
    return None if whole is None else whole * mask + (whole * other).mT


def _factors(x: Variable) -> list[Variable]:
    return x.owner.inputs if isinstance(operation(x), Dot) else []


def _symmetric_part(slope: Variable, facts: Evidence) -> Variable | None:
    """Return that of `V @ inner @ V.T`, or of `-V @ (inner * w) @ V.T`."""
    if not (outer := _factors(slope)) or not _factors(outer[0]):
        return None
    (left, middle), right = _factors(outer[0]), outer[1]
    vectors = left if (positive := negated(left)) is None else positive
    if not (isinstance(operation(vectors), Eigh) and are_transposes(vectors, right)):
        return None
    values = vectors.owner.outputs[0]
    row, column = values[..., None, :], values[..., None]
    scaled = operands(middle, ps.Mul)
    is_scaled = len(scaled) == 2 and view_of(scaled[1]) == view_of(row)
    if (found := _parts(scaled[0] if is_scaled else middle, values)) is None:
        return None
    diagonal, turns = found
    inner = diagonal + _quotients(turns, values, facts) / 2
    if is_scaled:
        apart = 1 - pt.eye(values.shape[-1], dtype=values.type.dtype)
        inner = inner * (row + column) / 2 + apart * (turns + turns.mT) / 4
    return (left @ inner @ right).astype(slope.type.dtype)


def _parts(inner: Variable, values: Variable) -> tuple[Variable, Variable] | None:
    """Return `D` and `C` of `D + switch(eye, 0, 1 / gaps) * C`, where `D` is diagonal."""
    match operands(inner, ps.Add):
        case [diagonal, rest] if len(operands(rest, ps.Mul)) == 2:
            factor, turns = rest.owner.inputs
        case _:
            return None
    match operands(factor, ps.Switch):
        case [eye, zero, inverse] if operands(inverse, ps.TrueDiv):
            one, gaps = inverse.owner.inputs
        case _:
            return None
    gaps, is_transposed = unbatched(gaps)
    column: View = view_of(values[..., None])
    is_stocks = (
        isinstance(op := operation(unbatched(diagonal)[0]), AllocDiag)
        and (op.offset, number_of(zero), number_of(one)) == (0, 0, 1)
        and band_of_ones(eye) == Band(0, 0)
        and is_transposed
        and list(map(view_of, operands(gaps, ps.Sub))) == [column, column.T]
    )
    return (diagonal, turns) if is_stocks else None


def _quotients(turns: Variable, values: Variable, facts: Evidence) -> Variable:
    """Return `(C - C.T) / gaps`, or the limit wherever that fits `C` within rounding.

    So no result moves by more than the quotient's own error, whatever the function.
    """
    dtype = values.type.dtype
    steps = pt.arange(values.shape[-1]).astype(dtype)
    try:
        rates = pushforward(turns, values, pt.fill(values, steps), "ignore")
    except (NotImplementedError, NullTypeGradError):
        rates = None
    facts.require(rates is not None, "what follows eigh has a second derivative")
    gaps, apart = values[..., None, :] - values[..., None], steps - steps[:, None]
    limit = (rates - rates.mT) / pt.switch(apart, apart, 1)
    norm = pt.sqrt(pt.sqr(turns).sum((-2, -1), keepdims=True))
    twist = turns - turns.mT
    fits = abs(twist - limit * gaps) <= NOISE * np.finfo(dtype).eps * norm
    quotient = twist / pt.switch(fits | pt.eq(apart, 0), 1, gaps)
    return pt.switch(fits, limit, quotient)
