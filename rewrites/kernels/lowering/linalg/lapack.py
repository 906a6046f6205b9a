"""The steps of linear algebra as calls of LAPACK and BLAS, one matrix at a time."""

from rewrites.kernels.ir.calls import Matrix, call
from rewrites.kernels.ir.expr import (
    INDEX,
    ONE,
    ZERO,
    Expr,
    cast,
    literal,
    product,
    select,
)
from rewrites.kernels.ir.statements import Store, loop_indices
from rewrites.kernels.ir.tensor import Along, Formula, Strided, Tensor, View
from rewrites.kernels.lowering.batches import over_batch
from rewrites.kernels.lowering.elemwise import Pointwise, convert
from rewrites.kernels.lowering.reductions import reduction


def cholesky(a: Tensor) -> Tensor:
    def one(a: Tensor) -> list[Tensor]:
        factor, info = scratch(a, triangle="lower"), Strided.empty("int32", ())
        matrix, n = Matrix.of(factor), a.shape[0]
        call(
            "lapack.potrf",
            matrix.triangle(True),
            n,
            matrix,
            info,
            writes=[factor, info],
        )
        fill_with_nan(factor, ~info.item().eq(0))
        return [factor]

    return over_batch(one, a.shape[:-2], a)[0]


def solve_in_turn(b: Tensor, *systems: tuple[Tensor, bool, bool]) -> Tensor:
    """Each system is a triangular matrix, whether it is lower, and has a unit diagonal."""

    def one(b: Tensor, *matrices: Tensor) -> list[Tensor]:
        result = scratch(b)
        for a, (_, lower, unit) in zip(matrices, systems, strict=True):
            _solve_in_place(a.stored(), result, lower, unit)
        return [result]

    return over_batch(one, b.shape[:-2], b, *(a for a, _, _ in systems))[0]


def _solve_in_place(a: Strided, x: Strided, lower: bool, unit: bool) -> None:
    matrix, right, (n, width) = Matrix.of(a), Matrix.of(x), x.shape
    transposed = width is not ONE and not right.by_columns
    flags = matrix.triangle(lower), matrix.transposition(transposed), "NU"[unit]
    if width is ONE:
        call("blas.trsv", *flags, n, matrix, x, 1, writes=[x])
    else:
        side, lengths = ("R", (width, n)) if transposed else ("L", (n, width))
        call("blas.trsm", side, *flags, *lengths, 1.0, matrix, right, writes=[x])
    if not unit:
        fill_with_nan(x, has_zero(diagonal(a)).item())


def lu(a: Tensor, nan_if_singular: bool) -> tuple[Tensor, Tensor]:
    def one(a: Tensor) -> list[Tensor]:
        factors, n = a.transpose([1, 0]).copy().transpose([1, 0]).stored(), a.shape[0]
        pivots, info = Strided.empty("int32", (n, ONE)), Strided.empty("int32", ())
        results = [factors, pivots, info]
        call("lapack.getrf", n, n, Matrix.of(factors), pivots, info, writes=results)
        if nan_if_singular:
            fill_with_nan(factors, ~info.item().eq(0))
        return [
            factors,
            Pointwise(lambda p: cast(p, INDEX) - 1, INDEX, (n, ONE), [pivots]),
        ]

    factors, pivots = over_batch(one, a.shape[:-2], a)
    return factors, pivots


def permutation(pivots: Tensor, backwards: bool) -> Tensor:
    def one(pivots: Tensor) -> list[Tensor]:
        n, shape = pivots.shape[0], pivots.shape
        from_one = Pointwise(lambda p: cast(p, "int32") + 1, "int32", shape, [pivots])
        rows = Formula("float64", shape, lambda i: cast(i[0], "float64")).copy()
        order = from_one.copy(), -1 if backwards else 1
        call("lapack.laswp", 1, rows, n, 1, n, *order, writes=[rows])
        return [convert(rows, INDEX)]

    return over_batch(one, pivots.shape[:-2], pivots)[0]


def scratch(x: Tensor, triangle: str | None = None) -> Strided:
    """A copy for a routine to overwrite, laid out as is quickest to make.

    With a `triangle`, "lower" or "upper", the other one is 0.
    """
    if _lies_by_columns(x):
        other = triangle and ("upper" if triangle == "lower" else "lower")
        return scratch(x.transpose([1, 0]), other).transpose([1, 0]).stored()
    if triangle is None:
        return x.copy()
    i, j = (0, 1) if triangle == "lower" else (1, 0)
    return Formula(
        x.dtype, x.shape, lambda at: select(at[j] <= at[i], x.at(at), 0)
    ).copy()


def _lies_by_columns(x: Tensor) -> bool:
    if isinstance(x, View) and len(x.axes) == 2:
        is_turned = [along.axis for along in x.axes] == [1, 0]
        return ONE not in x.shape and is_turned != _lies_by_columns(x.source)
    is_matrix = isinstance(x, Strided) and ONE not in x.shape
    return is_matrix and [stride is ONE for stride in x.stored().strides] == [
        True,
        False,
    ]


def fill_with_nan(x: Strided, failed: Expr) -> None:
    """After the writers of a buffer so far, by a loop that is empty unless they failed."""
    domain, buffer = (select(failed, product(x.shape), ZERO),), x.buffer
    nan, earlier = literal(float("nan"), x.dtype), list(buffer.writers)
    [position] = loop_indices(domain)
    buffer.writers.append(Store(domain, buffer, position, nan, after=earlier))


def diagonal(x: Tensor) -> Tensor:
    axes = [Along(axis) for axis in range(len(x.shape) - 1)]
    return x.view(x.shape[:-1], [*axes, axes[-1]])


def has_zero(x: Tensor) -> Tensor:
    is_zero = Pointwise(lambda entry: entry.eq(0), "bool", x.shape, [x])
    return reduction(is_zero, range(len(x.shape)), "or")
