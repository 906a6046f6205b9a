"""PyTensor's decompositions, solves and determinants, on batches of matrices.

As in stock, a matrix that is singular or not positive definite gives all NaN, and only
an inverse raises. As in NumPy, inverses and determinants are computed in float64.
"""

from types import ModuleType

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Op
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.decomposition.lu import LUFactor, PivotToPermutations
from pytensor.tensor.linalg.inverse import MatrixInverse
from pytensor.tensor.linalg.solvers.general import Solve
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.linalg.summary import Det, SLogDet
from pytensor.tensor.sort import ArgSortOp

from rewrites.kernels.ir.domain import points
from rewrites.kernels.ir.expr import INDEX, Expr, Index, cast, select
from rewrites.kernels.ir.statements import Store
from rewrites.kernels.ir.tensor import Computed, Formula, Strided, Tensor
from rewrites.kernels.lowering.batches import batch_ndim, common_batch, lower_batched
from rewrites.kernels.lowering.context import Context, UnsupportedError
from rewrites.kernels.lowering.elemwise import Pointwise, convert
from rewrites.kernels.lowering.linalg import lapack, written
from rewrites.kernels.lowering.reductions import reduction
from rewrites.kernels.lowering.scalar import scalar_function

# The most rows that are written out. Beyond them the code would compile slowly.
MAX_WRITTEN, MAX_WRITTEN_WITH_PIVOTS = 12, 6


def _steps(x: Tensor, limit: int = MAX_WRITTEN) -> ModuleType:
    return written if 0 < (x.shape[-2].value or 0) <= limit else lapack


def square(
    node: Apply, ctx: Context, a: Tensor, precision: str | None = None
) -> Tensor:
    """The matrices that a node factorises, by default in the precision of its result."""
    dtype = node.outputs[0].type.dtype
    if not dtype.startswith("float"):
        raise UnsupportedError(node.op)
    n = ctx.same(*a.shape[-2:])
    return convert(ctx.specify(a, (*a.shape[:-2], n, n)), precision or dtype)


def turned(x: Tensor, wanted: bool = True) -> Tensor:
    *batch, i, j = range(len(x.shape))
    return x.transpose([*batch, j, i]) if wanted else x


def cholesky(a: Tensor) -> Tensor:
    """The lower factor, from the lower triangle."""
    return _steps(a).cholesky(a)


def solve_triangular(a: Tensor, b: Tensor, lower: bool, unit: bool = False) -> Tensor:
    return _steps(a).solve_in_turn(b, (a, lower, unit))


def solve_with_factor(factor: Tensor, b: Tensor) -> Tensor:
    return _steps(factor).solve_in_turn(
        b, (factor, True, False), (turned(factor), False, False)
    )


def _lu(a: Tensor, nan_if_singular: bool = False) -> tuple[Tensor, Tensor]:
    """Both factors in one matrix, and a column of the rows that were swapped in."""
    return _steps(a, MAX_WRITTEN_WITH_PIVOTS).lu(a, nan_if_singular)


def _permutation(pivots: Tensor, backwards: bool = False) -> Tensor:
    order = _steps(pivots, MAX_WRITTEN_WITH_PIVOTS).permutation(pivots, backwards)
    return _as_vector(order)


def _solve_with_lu(factors: Tensor, pivots: Tensor, b: Tensor) -> Tensor:
    sources, places = _permutation(pivots), _permutation(pivots, backwards=True)

    def entry(index: Index) -> Expr:
        return b.at((*index[:-2], sources.at(index[:-1]), index[-1]))

    def whole(target: Strided) -> list[Store]:
        """Each row goes to its place, so that a large `b` is never stored."""
        return [
            Store(
                domain,
                target.buffer,
                target.address((*i[:-2], places.at(i[:-1]), i[-1])),
                b.at(i),
            )
            for domain, i in points(b.shape)
        ]

    swapped = Computed(b.dtype, b.shape, [b, sources], entry, whole)
    return _steps(factors).solve_in_turn(
        swapped, (factors, True, True), (factors, False, False)
    )


def _as_column(x: Tensor) -> Tensor:
    return x.transpose([*range(len(x.shape)), None])


def _as_vector(x: Tensor) -> Tensor:
    return x.transpose(range(len(x.shape) - 1))


def _mirrored(a: Tensor) -> Tensor:
    """The symmetric matrix with this lower triangle."""
    source = a.stored()

    def entry(index: Index) -> Expr:
        *batch, i, j = index
        return select(j <= i, source.at(index), source.at((*batch, j, i)))

    return Computed(a.dtype, a.shape, [source], entry)


@lower_batched(Cholesky)
def _cholesky(op: Cholesky, node: Apply, ctx: Context, a: Tensor) -> Tensor:
    return turned(cholesky(turned(square(node, ctx, a), not op.lower)), not op.lower)


@lower_batched(Solve)
@lower_batched(SolveTriangular)
@lower_batched(CholeskySolve)
def _solve(op: Op, node: Apply, ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    a = square(node, ctx, a)
    b = convert(_as_column(b) if op.b_ndim == 1 else b, a.dtype)
    n = ctx.same(a.shape[-1], b.shape[-2])
    a = ctx.specify(a, (*a.shape[:-2], n, n))
    b = ctx.specify(b, (*b.shape[:-2], n, None))

    def spread(*factors: Tensor) -> list[Tensor]:
        """Only now, so that a matrix that the batch shares is factorised once."""
        return common_batch(ctx, 2, *factors, b)

    triangle = turned(a, not op.lower)
    if isinstance(op, SolveTriangular):
        a, b = spread(a)
        x = solve_triangular(a, b, op.lower, op.unit_diagonal)
    elif isinstance(op, CholeskySolve):
        x = solve_with_factor(*spread(triangle))
    elif op.assume_a == "pos":
        x = solve_with_factor(*spread(cholesky(triangle)))
    elif op.assume_a in ("gen", "sym", "her"):
        x = _solve_with_lu(
            *spread(*_lu(a if op.assume_a == "gen" else _mirrored(triangle)))
        )
    else:
        raise UnsupportedError(op)
    return _as_vector(x) if op.b_ndim == 1 else x


@lower_batched(LUFactor)
def _lu_factor(op: Op, node: Apply, ctx: Context, a: Tensor) -> list[Tensor]:
    factors, pivots = _lu(square(node, ctx, a), nan_if_singular=True)
    return [factors, convert(_as_vector(pivots), "int32")]


@lower_batched(PivotToPermutations)
def _pivots(op: PivotToPermutations, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    x, n = convert(x, INDEX), x.shape[-1]
    within = Pointwise(lambda p: (p >= -n) & (p < n), "bool", x.shape, [x])
    holds = reduction(within, range(len(x.shape)), "and").item()
    check = ctx.require(holds, IndexError, "a pivot is out of bounds")
    rows = Pointwise(
        lambda p: check.guard(select(p < 0, p + n, p)), INDEX, x.shape, [x]
    )
    return _permutation(_as_column(rows), backwards=not op.inverse)


@lower_batched(ArgSortOp)
def _inverse_permutation(op: ArgSortOp, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    """How a transposed solve undoes its swaps. Kernels sort nothing else."""
    source = getattr(node.inputs[0].owner, "op", None)
    is_permutation = isinstance(getattr(source, "core_op", source), PivotToPermutations)
    if not is_permutation or batch_ndim(node) + op.axis != len(x.shape) - 1:
        raise UnsupportedError(op)
    result = Strided.empty(INDEX, x.shape)
    for domain, index in points(x.shape):
        address = result.address((*index[:-1], x.at(index)))
        result.buffer.writers.append(Store(domain, result.buffer, address, index[-1]))
    return result


@lower_batched(MatrixInverse)
def _inverse(op: Op, node: Apply, ctx: Context, a: Tensor) -> Tensor:
    factors, pivots = _lu(square(node, ctx, a, "float64"))
    is_singular = lapack.has_zero(lapack.diagonal(factors)).item()
    ctx.require(~is_singular, np.linalg.LinAlgError, "Singular matrix")
    dtype = factors.dtype
    eye = Formula(dtype, factors.shape, lambda i: cast(i[-2].eq(i[-1]), dtype))
    return convert(_solve_with_lu(factors, pivots, eye), node.outputs[0].type.dtype)


@lower_batched(Det)
@lower_batched(SLogDet)
def _determinant(op: Op, node: Apply, ctx: Context, a: Tensor) -> list[Tensor]:
    factors, pivots = _lu(square(node, ctx, a, "float64"))
    diagonal, dtype = lapack.diagonal(factors), factors.dtype
    sign, log, exp = (
        scalar_function(f, [dtype], dtype) for f in (ps.sign, ps.log, ps.exp)
    )
    shape, last = diagonal.shape, [len(diagonal.shape) - 1]

    def signed(own: Expr, pivot: Expr, position: Expr) -> Expr:
        return select(pivot.eq(position), sign(own), -sign(own))

    positions = Formula(INDEX, shape, lambda index: index[-1])
    signs = Pointwise(signed, dtype, shape, [diagonal, _as_vector(pivots), positions])
    logs = Pointwise(lambda x: log(abs(x)), dtype, shape, [diagonal])
    parts = [reduction(signs, last, "mul"), reduction(logs, last, "add")]
    if isinstance(op, Det):
        parts = [Pointwise(lambda s, size: s * exp(size), dtype, shape[:-1], parts)]
    return [convert(part, node.outputs[0].type.dtype) for part in parts]
