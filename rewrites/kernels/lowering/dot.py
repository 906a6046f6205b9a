"""Matrix products: fused into the loops around them if skinny, else by BLAS."""

from pytensor.graph import Apply
from pytensor.tensor.math import Dot

from rewrites.kernels.ir.domain import TINY, static_size
from rewrites.kernels.ir.expr import Expr, Index, literal, multiply_add
from rewrites.kernels.ir.statements import MatrixProduct
from rewrites.kernels.ir.tensor import Computed, Formula, Strided, Tensor, scalar
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.elemwise import convert
from rewrites.kernels.lowering.reductions import reduction

# The most products that are written out for each position along the longest axis.
SKINNY = 32


@lower.register(Dot)
def _dot(op: Dot, node: Apply, ctx: Context, left: Tensor, right: Tensor) -> Tensor:
    dtype = node.outputs[0].type.dtype
    if not dtype.startswith("float"):
        raise UnsupportedError(op)
    inner = ctx.same(left.shape[1], right.shape[0])
    x = convert(ctx.specify(left, [None, inner]), dtype)
    y = convert(ctx.specify(right, [inner, None]), dtype)
    shape = rows, columns = x.shape[0], y.shape[1]
    m, k, n = (static_size((length,)) for length in (rows, inner, columns))

    def entry(index: Index) -> Expr:
        total = literal(0, dtype)
        for j in map(literal, range(inner.value)):
            total = multiply_add(x.at((index[0], j)), y.at((j, index[1])), total)
        return total

    def term(index: Index) -> Expr:
        return x.at(index[:2]) * y.at(index[1:])

    if k <= TINY or (k <= max(m, n) and k * max(min(m, n), 1) <= SKINNY):
        return Computed(dtype, shape, [x, y], entry=entry)
    if max(m, 1) * max(n, 1) <= SKINNY:
        terms = Formula(dtype, (rows, inner, columns), term, [x, y])
        return reduction(terms, [1], "add", SKINNY)
    return _by_blas(x, y, inner)


def _by_blas(x: Tensor, y: Tensor, inner: Expr) -> Strided:
    (a, a_transposed), (b, b_transposed) = _operand(x), _operand(y)
    # BLAS leaves the result untouched if the inner length is 0.
    result = scalar(literal(0, x.dtype)).broadcast((x.shape[0], y.shape[1])).copy()
    product = MatrixProduct(
        result.buffer,
        (a.buffer, b.buffer),
        (a.offset, b.offset),
        (a_transposed, b_transposed),
        inner,
        after=list(result.buffer.writers),
    )
    result.buffer.writers.append(product)
    return result


def _operand(x: Tensor) -> tuple[Strided, bool]:
    """The matrix in contiguous memory, and whether that is in Fortran order."""
    stored = x.stored()
    if stored.is_flat:
        return stored, False
    return (stored, True) if stored.transpose([1, 0]).is_flat else (stored.copy(), False)
