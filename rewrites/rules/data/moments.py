"""Sums that are quadratic in the data, which its mean and covariance determine."""

from math import inf

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.math import Dot, Sum

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import constant, made_by, operands, squared
from rewrites.engine.rows import Place, input_axes, places_behind, sources
from rewrites.rules.data.layouts import COMMON
from shape_infer.facts.traits import Trait, has_trait

# A stand-in row is rounded to the size of the mean, which must not swamp the spread.
MAX_MEAN_OVER_SPREAD = 1e3


def is_quadratic(x: Variable) -> bool:
    """Say whether a row of ``x`` is a polynomial of degree 2 in that row of the data."""
    degrees: dict[Place, float] = {}
    for (v, axis), behind in places_behind(x).items():
        if isinstance(v, Constant):
            degrees[v, axis] = 1
            continue
        if behind is None or v.type.dtype != "float64":
            return False
        pairs = zip(v.owner.inputs, input_axes(v, axis) or (), strict=True)
        degrees[v, axis] = _degree(
            v, [0 if k is None else degrees[u, k] for u, k in pairs]
        )
        if degrees[v, axis] > 2:
            return False
    return degrees.get((x, 0)) == 2


def _degree(x: Variable, of_inputs: list[float]) -> float:
    if not any(of_inputs):
        return 0
    if (
        has_trait(x, Trait.SELECTS | Trait.FREE)
        or has_trait(x, Trait.JOINS)
        or made_by(x, (Dot, Sum))
        or operands(x, (ps.Add, ps.Sub, ps.Neg, ps.Cast))
    ):
        return max(of_inputs)
    if squared(x) is not None:
        return 2 * of_inputs[0]
    core = x.owner.op.core_op if made_by(x, Blockwise) else None
    if operands(x, ps.Mul) or isinstance(core, Dot):
        return sum(of_inputs)
    if operands(x, ps.TrueDiv) and not of_inputs[1]:
        return of_inputs[0]
    if isinstance(core, SolveBase) and not of_inputs[0]:
        return of_inputs[1]
    return inf


def matching_rows(
    x: Variable, n: int, facts: Evidence
) -> tuple[int, dict[Place, Variable]] | None:
    """Return a few rows with the mean and covariance of all ``n``, and their number.

    They lie in pairs on either side of the mean, along the rows of the data's QR factor.
    """
    columns = sources([x], facts).columns
    blocks = [np.moveaxis(facts.data(c), axis, 0) for c, axis in columns]
    widths = [block[0].size for block in blocks]
    p = sum(widths)
    if not (0 < p <= n / 8 and facts.allows(COMMON, p)):
        return None
    table = np.hstack([block.reshape(n, -1) for block in blocks], dtype=float)
    with np.errstate(all="ignore"):
        mean = table.mean(axis=0, dtype=np.longdouble).astype(float)
        table -= mean
        spread = np.sqrt(np.einsum("ij,ij->j", table, table) / n)
    tame = (np.abs(mean) <= MAX_MEAN_OVER_SPREAD * spread) | ~table.any(axis=0)
    if not (np.isfinite(spread) & tame).all():
        return None
    steps = np.linalg.qr(table, mode="r") * np.sqrt(p / n)
    parts = np.split(mean + np.vstack([steps, -steps]), np.cumsum(widths)[:-1], axis=1)
    given = {}
    for column, block, part in zip(columns, blocks, parts, strict=True):
        data = np.moveaxis(part.reshape(2 * p, *block.shape[1:]), 0, column[1])
        given[column] = constant(np.ascontiguousarray(data))
    return 2 * p, given
