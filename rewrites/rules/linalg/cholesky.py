"""Cholesky factors whose uses have a cheaper slope than the general one."""

from math import prod

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import FLOATS
from rewrites.engine.replacements import Replacements
from rewrites.engine.rule import Stage, rule
from rewrites.linalg.densities import DenseDensity, Density
from rewrites.linalg.factor_times import FactorTimes
from rewrites.linalg.kronecker import KroneckerDensity
from rewrites.linalg.woodbury import LowRankDensity
from rewrites.rules.linalg.uses import OtherUseError, Uses, uses_of
from shape_infer.facts.matrices.views import operation
from shape_infer.sizes import eq

VECTORS = Limit("vectors that one Cholesky factor multiplies", 4)
#: Below these sizes, a dense factorisation costs less than the other way's overheads.
LEAST_STRUCTURED, LEAST_MULTIPLIED = 48, 16
#: An eigendecomposition takes about as long as a dense density of so many times the size.
EIGH_COST = 4


@rule(Blockwise, Cholesky, stages=[Stage.BEFORE_GRADIENT])
def low_rank_density(node: Apply, facts: Evidence) -> Replacements | None:
    """A density of W @ W.T + diag(d) -> one of W's few columns, by Woodbury."""
    if not (found := _density_uses(node, facts)):
        return None
    covariance, uses = found
    if (parts := facts.matrix(covariance).low_rank) is None:
        return None
    n, k = facts.shape(parts.columns)
    facts.worth(n >= LEAST_STRUCTURED)
    facts.worth(4 * k <= n)
    return _replaced(LowRankDensity(), [_fixed(x, facts) for x in parts], uses)


@rule(Blockwise, Cholesky, stages=[Stage.BEFORE_GRADIENT])
def kronecker_density(node: Apply, facts: Evidence) -> Replacements | None:
    """A density of kron(A, B) + c * eye -> one of the spectra of A and B."""
    if not (found := _density_uses(node, facts)):
        return None
    covariance, uses = found
    if (parts := facts.matrix(covariance).kronecker) is None:
        return None
    for factor in parts[:2]:
        facts.require(facts.matrix(factor).is_symmetric, "each factor is symmetric")
        facts.require(eq(*facts.shape(factor)))
    a, b = (facts.shape(factor)[0] for factor in parts[:2])
    facts.worth(a * b >= LEAST_STRUCTURED)
    facts.worth(EIGH_COST**2 * (a * a + b * b) <= a * b * a * b)
    return _replaced(KroneckerDensity(), [_fixed(x, facts) for x in parts], uses)


@rule(Blockwise, Cholesky, stages=[Stage.BEFORE_GRADIENT])
def density_in_closed_form(node: Apply, facts: Evidence) -> Replacements | None:
    """log(det(K)) and b @ inv(K) @ b by Cholesky -> the same, with slopes from inv(K)."""
    if not (found := _density_uses(node, facts)):
        return None
    return _replaced(DenseDensity(), [found[0]], found[1])


@rule(Blockwise, Cholesky, stages=[Stage.BEFORE_GRADIENT])
def factor_times_vector(node: Apply, facts: Evidence) -> Replacements | None:
    """cholesky(K) @ z -> the same, with a slope from the factor's inverse."""
    if not (found := _uses(node, facts)):
        return None
    covariance, uses = found
    if uses.of_determinant or uses.of_rows or not uses.products:
        return None
    olds, columns, _ = zip(*uses.products, strict=True)
    widths = [n for z in columns if isinstance(n := facts.shape(z)[-1], int) and n]
    if len(widths) < len(columns) or not all(map(_is_one, olds)):
        return None
    facts.within(VECTORS, sum(widths))
    facts.worth(
        not facts.proves(facts.shape(covariance)[0] < LEAST_MULTIPLIED), "it is large"
    )
    facts.require(not set(olds) & set(ancestors(columns)), "no vector needs another")
    joined = pt.join(1, *(_matrix(z).astype(covariance.dtype) for z in columns))
    whole = FactorTimes()(covariance, pt.specify_shape(joined, (None, sum(widths))))
    replacements, start = {}, 0
    for (old, _, is_turned), width in zip(uses.products, widths, strict=True):
        part, start = whole[:, start : start + width], start + width
        replacements[old] = pt.atleast_Nd(part.T if is_turned else part, n=old.ndim)
    return replacements


@rule(KroneckerDensity, stages=[Stage.EARLY], tags=["jax"], opt_in=True)
def dense_kronecker_for_jax(node: Apply, facts: Evidence) -> list[Variable]:
    """Under JAX, whose own slope of eigh may be wrong, the value takes the dense way."""
    return node.op.dense_values(*node.inputs)


def _is_one(x: Variable) -> bool:
    return all(x.type.broadcastable[:-2])


def _matrix(x: Variable) -> Variable:
    return x.squeeze(tuple(range(x.type.ndim - 2)))


def _fixed(x: Variable, facts: Evidence) -> Variable:
    """An inner graph knows only the lengths that are in its inputs' types."""
    lengths = [n if isinstance(n, int) else None for n in facts.shape(x)]
    return x if tuple(lengths) == x.type.shape else pt.specify_shape(x, lengths)


def _uses(node: Apply, facts: Evidence) -> tuple[Variable, Uses] | None:
    """Return the matrix whose lower triangle is factored, and all uses of the factor."""
    factor = node.outputs[0]
    op = operation(factor)
    if not (isinstance(op, Cholesky) and _is_one(factor) and factor.dtype in FLOATS):
        return None
    if node.inputs[0].dtype != factor.dtype or any(factor.type.broadcastable[-2:]):
        return None
    try:
        uses = uses_of(factor, op.lower, facts)
    except OtherUseError:
        facts.require(False, "every use of the factor has a slope in closed form")
    covariance = _matrix(node.inputs[0])
    return covariance if op.lower else covariance.T, uses


def _density_uses(node: Apply, facts: Evidence) -> tuple[Variable, Uses] | None:
    found = _uses(node, facts)
    if not found or found[1].products or not found[1].of_rows:
        return None
    covariance, uses = found
    olds = {*uses.of_determinant, *(x for _, builds in uses.of_rows for x in builds)}
    behind = ancestors([rows for rows, _ in uses.of_rows], [covariance])
    facts.require(olds.isdisjoint(behind), "no row needs the density of another")
    return found


def _replaced(density: Density, parts: list[Variable], uses: Uses) -> Replacements:
    tables = [_as_table(rows) for rows, _ in uses.of_rows]
    half_log_det, forms = density(*parts, pt.join(0, *tables))
    pairs = [(uses.of_determinant, half_log_det)]
    start = 0
    for (rows, builds), table in zip(uses.of_rows, tables, strict=True):
        own = forms if len(tables) == 1 else forms[start : start + table.shape[0]]
        start += table.shape[0]
        pairs.append((builds, own.reshape(_lengths(rows)[:-1])))
    return {
        old: build(result).astype(old.type.dtype)
        for builds, result in pairs
        for old, build in builds.items()
    }


def _lengths(x: Variable) -> list[Variable | int]:
    return [x.shape[k] if n is None else n for k, n in enumerate(x.type.shape)]


def _as_table(rows: Variable) -> Variable:
    *leading, n = _lengths(rows)
    return rows if len(leading) == 1 else rows.reshape((prod(leading), n))
