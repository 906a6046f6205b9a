"""Products, decompositions and solvers."""

import math
from typing import Any

from pytensor.graph import Apply, Op
from pytensor.tensor.blas import BatchedDot, Dot22, Dot22Scalar, Gemv
from pytensor.tensor.linalg.constructors import BlockDiagonal
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.decomposition.eigen import Eig, Eigh, Eigvalsh
from pytensor.tensor.linalg.decomposition.lu import LU, LUFactor, PivotToPermutations
from pytensor.tensor.linalg.decomposition.qr import QR
from pytensor.tensor.linalg.decomposition.schur import QZ, Schur
from pytensor.tensor.linalg.decomposition.svd import SVD
from pytensor.tensor.linalg.inverse import MatrixInverse, MatrixPinv, TensorInv
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.linalg.solvers.linear_control import TRSYL
from pytensor.tensor.linalg.solvers.lstsq import Lstsq, TensorSolve
from pytensor.tensor.linalg.solvers.tridiagonal import (
    LUFactorTridiagonal,
    SolveLUFactorTridiagonal,
)
from pytensor.tensor.linalg.summary import Det, SLogDet
from pytensor.tensor.math import Dot

from shape_infer.obligations import Axis
from shape_infer.registry import Shapes, register
from shape_infer.scope import Scope
from shape_infer.sizes import eq, maximum, minimum
from shape_infer.upstream import MATRIX_FUNCTIONS, parse_gufunc_signature


def by_signature(signature: str, operands: list[list[Axis]], scope: Scope) -> Shapes:
    """Apply a gufunc signature to the last axes of some operands."""
    inputs, outputs = parse_gufunc_signature(signature)
    named: dict[str, list[Axis]] = {}
    for names, axes in zip(inputs, operands, strict=True):
        for name, axis in zip(names, axes[len(axes) - len(names) :], strict=True):
            named.setdefault(name, []).append(axis)
    lengths = {name: scope.agree(*axes) for name, axes in named.items()}
    return [[lengths.get(name) for name in names] for names in outputs]


def _follow(signature: str, node: Apply, scope: Scope) -> Shapes:
    return by_signature(signature, [scope.axes(v) for v in node.inputs], scope)


@register(BatchedDot)
@register(Cholesky)
@register(Det)
@register(Dot)
@register(Eig)
@register(MatrixInverse)
@register(MatrixPinv)
@register(QZ)
@register(Schur)
@register(SLogDet)
@register(SolveBase)
@register(SolveLUFactorTridiagonal)
@register(TRSYL)
def own_signature(op: Op, node: Apply, scope: Scope) -> Shapes:
    return _follow(op.gufunc_signature, node, scope)


for _function in MATRIX_FUNCTIONS:
    register(_function)(own_signature)


@register(Dot22)
@register(Dot22Scalar)
def dot22(op: Op, node: Apply, scope: Scope) -> Shapes:
    return _follow(f"(m,k),(k,n){',()' * (len(node.inputs) - 2)}->(m,n)", node, scope)


@register(Gemv)
def gemv(op: Gemv, node: Apply, scope: Scope) -> Shapes:
    return _follow("(m),(),(m,n),(n),()->(m)", node, scope)


@register(Eigh)
@register(Eigvalsh)
def eigh(op: Op, node: Apply, scope: Scope) -> Shapes:
    matrices = ",".join(["(m,m)"] * len(node.inputs))
    return _follow(f"{matrices}->(m),(m,m)", node, scope)[: len(node.outputs)]


@register(PivotToPermutations)
def pivots(op: PivotToPermutations, node: Apply, scope: Scope) -> Shapes:
    [x] = node.inputs
    scope.index_into(x, scope.axis(x, 0))
    return [scope.shape(x)]


@register(LU)
@register(LUFactor)
def lu(op: LU | LUFactor, node: Apply, scope: Scope) -> Shapes:
    # The signatures of these two say "square", but they take any matrix.
    m, n = scope.shape(node.inputs[0])
    k = minimum(m, n)
    if isinstance(op, LUFactor):
        return [(m, n), (k,)]
    permutation = [] if op.permute_l else [(m,) if op.p_indices else (m, m)]
    return [*permutation, (m, k), (k, n)]


@register(LUFactorTridiagonal)
def lu_tridiagonal(op: LUFactorTridiagonal, node: Apply, scope: Scope) -> Shapes:
    below, main, above = (scope.axis(v, 0) for v in node.inputs)
    m, n = scope.agree(below, above), main.length
    scope.require(
        eq(m, maximum(n - 1, 0)),
        "{a} has length {m}, but must be one shorter than {b}, which has length {n}",
        a=below,
        m=m,
        b=main,
        n=n,
    )
    return [(m,), (n,), (m,), (maximum(n - 2, 0),), (n,)]


@register(QR)
def qr(op: QR, node: Apply, scope: Scope) -> Shapes:
    m, n = scope.shape(node.inputs[0])
    k = minimum(m, n)
    by_mode: dict[str, Shapes] = {
        "full": [(m, m), (m, n)],
        "economic": [(m, k), (k, n)],
        "r": [(m, n)],
        "raw": [(m, n), (k,), (k, n)],
    }
    return [*by_mode[op.mode], *([(n,)] if op.pivoting else [])]


@register(SVD)
def svd(op: SVD, node: Apply, scope: Scope) -> Shapes:
    m, n = scope.shape(node.inputs[0])
    k = minimum(m, n)
    if not op.compute_uv:
        return [(k,)]
    return [(m, m), (k,), (n, n)] if op.full_matrices else [(m, k), (k,), (k, n)]


@register(Lstsq)
def lstsq(op: Lstsq, node: Apply, scope: Scope) -> Shapes:
    a, b, _ = map(scope.axes, node.inputs)
    m, n = scope.agree(a[0], b[0]), a[1].length
    solution = [n, *(axis.length for axis in b[1:])]
    # The residuals are empty or not depending on the rank.
    is_right_rank = len(solution) == node.outputs[0].type.ndim
    return [solution if is_right_rank else None, None, (), (minimum(m, n),)]


@register(BlockDiagonal)
def block_diagonal(op: BlockDiagonal, node: Apply, scope: Scope) -> Shapes:
    return [[sum(each) for each in zip(*map(scope.shape, node.inputs), strict=True)]]


def _require_square(node: Apply, rows: int, scope: Scope) -> None:
    """Require that a tensor is square when its first `rows` axes are joined."""
    shape: Any = scope.shape(node.inputs[0])
    m, n = math.prod(shape[:rows]), math.prod(shape[rows:])
    text = "{x} is taken as a matrix of shape ({m}, {n}), which is not square"
    scope.require(eq(m, n), text, x=node.inputs[0], m=m, n=n)


@register(TensorInv)
def tensor_inverse(op: TensorInv, node: Apply, scope: Scope) -> Shapes:
    _require_square(node, op.ind, scope)
    shape = scope.shape(node.inputs[0])
    return [shape[op.ind :] + shape[: op.ind]]


@register(TensorSolve)
def tensor_solve(op: TensorSolve, node: Apply, scope: Scope) -> Shapes:
    if op.axes is not None:
        return [None]
    rows = node.inputs[1].type.ndim
    _require_square(node, rows, scope)
    return [scope.shape(node.inputs[0])[rows:]]
