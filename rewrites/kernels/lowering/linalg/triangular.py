"""The ops on lower triangular matrices that the rules bring in."""

from pytensor.graph import Apply, Op

from rewrites.kernels.ir.calls import Matrix, call
from rewrites.kernels.ir.expr import Expr, Index, binary, cast, literal, select
from rewrites.kernels.ir.statements import Store, loop_indices
from rewrites.kernels.ir.tensor import Along, Computed, Formula, Strided, Tensor
from rewrites.kernels.lowering.context import Context, lower
from rewrites.kernels.lowering.linalg.lapack import scratch
from rewrites.kernels.lowering.linalg.ops import (
    MAX_WRITTEN,
    solve_triangular,
    solve_with_factor,
    square,
)
from rewrites.linalg.triangular import (
    Fold,
    InverseFromFactor,
    LowerInverse,
    Pack,
    TransposeTimes,
    Unpack,
)

#: LAPACK inverts blocks up to this size. Above it, products of blocks are quicker.
BLOCK = 32
MAX_HALVINGS = 4


def _block(x: Strided, rows: range, columns: range) -> Strided:
    shape = literal(len(rows)), literal(len(columns))
    return x.view(shape, [Along(0, literal(rows[0])), Along(1, literal(columns[0]))])


def _multiply(
    lower: Strided, x: Strided, on_left: bool, scale: float = 1.0, turned: bool = False
) -> None:
    """Multiply `x` in place by a lower triangular matrix, or by its transpose."""
    a, b = Matrix.of(lower), Matrix.of(x)
    side = "L" if on_left == b.by_columns else "R"
    flags = side, a.triangle(True), a.transposition(turned == b.by_columns), "N"
    lengths = x.shape if b.by_columns else x.shape[::-1]
    call("blas.trmm", *flags, *lengths, scale, a, b, writes=[x])


def _invert(x: Strided, halvings: int = MAX_HALVINGS) -> None:
    n, matrix = x.shape[0], Matrix.of(x)
    if (n.value or 0) <= BLOCK or not halvings:
        info = Strided.empty("int32", ())
        call(
            "lapack.trtri",
            matrix.triangle(True),
            "N",
            n,
            matrix,
            info,
            writes=[x, info],
        )
        return
    top, bottom = range(middle := (n.value // 2 + 4) // 8 * 8), range(middle, n.value)
    first, corner, last = (
        _block(x, *part) for part in ((top, top), (bottom, top), (bottom, bottom))
    )
    _invert(first, halvings - 1)
    _invert(last, halvings - 1)
    _multiply(first, corner, on_left=False)
    _multiply(last, corner, on_left=True, scale=-1.0)


@lower.register(LowerInverse)
@lower.register(InverseFromFactor)
def _inverse(op: Op, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    x = square(node, ctx, x)
    if 0 < (x.shape[0].value or 0) <= MAX_WRITTEN:
        eye = Formula(x.dtype, x.shape, lambda i: cast(i[0].eq(i[1]), x.dtype))
        if isinstance(op, LowerInverse):
            return solve_triangular(x, eye, lower=True)
        whole = solve_with_factor(x, eye)
        return Computed(
            x.dtype, x.shape, [whole], lambda i: select(i[1] <= i[0], whole.at(i), 0)
        )
    _invert(result := scratch(x))
    if isinstance(op, InverseFromFactor):
        matrix, info = Matrix.of(result), Strided.empty("int32", ())
        flag = matrix.triangle(True)
        call("lapack.lauum", flag, x.shape[0], matrix, info, writes=[result, info])
    return result


@lower.register(TransposeTimes)
def _transpose_times(op: Op, node: Apply, ctx: Context, a: Tensor, b: Tensor) -> Tensor:
    n = ctx.same(*a.shape, *b.shape)
    a, b = (ctx.specify(square(node, ctx, x), (n, n)) for x in (a, b))
    _multiply(a.stored(), result := scratch(b), on_left=True, turned=True)
    return result


@lower.register(Fold)
def _fold(op: Op, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    def entry(index: Index) -> Expr:
        i, j = index
        return x.at(index) * (cast(j < i, x.dtype) + cast(j <= i, x.dtype))

    return Computed(x.dtype, x.shape, [x], entry)


def _packed_place(index: Index) -> Expr:
    """Past the diagonal, this is a place of a later row, and never out of range."""
    i, j = index
    return binary("ashr", i * (i + 1), 1) + j


@lower.register(Pack)
def _pack(op: Op, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    result = Strided.empty(x.dtype, (literal(node.outputs[0].type.shape[0]),))
    index = loop_indices(x.shape)
    # Whole rows are written in order, each over what the one before has left there.
    store = Store(x.shape, result.buffer, _packed_place(index), x.at(index))
    result.buffer.writers.append(store)
    return result


@lower.register(Unpack)
def _unpack(op: Unpack, node: Apply, ctx: Context, x: Tensor) -> Tensor:
    n, stored = literal(op.n), x.stored()

    def entry(index: Index) -> Expr:
        return select(index[1] <= index[0], stored.at((_packed_place(index),)), 0)

    return Formula(x.dtype, (n, n), entry, [stored])
