"""Matrix products: fused into the loops around them if skinny, else by BLAS."""

from operator import mul

from pytensor.graph import Apply, Op
from pytensor.tensor.blas import BatchedDot
from pytensor.tensor.math import Dot

from rewrites.kernels.ir.calls import Matrix, Pointer, Product, call
from rewrites.kernels.ir.domain import TINY, static_size
from rewrites.kernels.ir.expr import ONE, ZERO, Expr, Index, literal, multiply_add
from rewrites.kernels.ir.tensor import Computed, Formula, Strided, Tensor, scalar
from rewrites.kernels.lowering.batches import lower_batched, over_batch
from rewrites.kernels.lowering.context import Context, UnsupportedError
from rewrites.kernels.lowering.elemwise import convert
from rewrites.kernels.lowering.reductions import reduction

# The most products that are written out for each position along the longest axis.
SKINNY = 24
SMALL = (
    7  # Square matrices up to this size multiply in less time than BLAS takes to start.
)


@lower_batched(Dot)
@lower_batched(BatchedDot)
def _dot(op: Op, node: Apply, ctx: Context, *factors: Tensor) -> Tensor:
    dtype = node.outputs[0].type.dtype
    if not dtype.startswith("float"):
        raise UnsupportedError(op)
    left, right = (convert(factor, dtype) for factor in factors)
    batch = ctx.common_shape([left.shape[:-2], right.shape[:-2]])
    rows, columns = left.shape[-2], right.shape[-1]
    inner = ctx.same(left.shape[-1], right.shape[-2])
    x, y = (
        ctx.fit(left, (*batch, rows, inner)),
        ctx.fit(right, (*batch, inner, columns)),
    )
    m, k, n = (max(static_size((length,)), 1) for length in (rows, inner, columns))

    def factors_at(index: Index) -> tuple[Expr, Expr]:
        return x.at(index[:-1]), y.at(index[:-3] + index[-2:])

    def entry(index: Index) -> Expr:
        total = literal(0, dtype)
        for j in map(literal, range(inner.value)):
            total = multiply_add(*factors_at((*index[:-1], j, index[-1])), total)
        return total

    is_skinny = k <= max(m, n, static_size(batch)) and k * min(m, n) <= SKINNY
    if k <= TINY or is_skinny or max(m, k, n) <= SMALL:
        return Computed(dtype, (*batch, rows, columns), [x, y], entry=entry)
    if m * n <= SKINNY:
        shape = (*batch, rows, inner, columns)
        terms = Formula(dtype, shape, lambda index: mul(*factors_at(index)), [x, y])
        return reduction(terms, [len(batch) + 1], "add", SKINNY)
    return over_batch(lambda x, y: [_by_blas(x, y, inner)], batch, x, y)[0]


def _by_blas(x: Tensor, y: Tensor, inner: Expr) -> Strided:
    left, right = Matrix.of(x), Matrix.of(y)
    m, n = shape = x.shape[0], y.shape[1]
    if inner.value:
        result = Strided.empty(x.dtype, shape)
    else:  # BLAS leaves the result untouched if the inner length is 0.
        result = scalar(literal(0, x.dtype)).broadcast(shape).copy()
    if m is ONE or n is ONE:
        a, vector, rows = (left, right, m) if n is ONE else (right.turned(), left, n)
        product = Product(a, rows, inner, vector.start, Pointer(result.buffer, ZERO))
        result.buffer.writers.append(product.call())
    else:
        flags = right.transposition(True), left.transposition(True)
        factors = 1.0, right, left, 0.0, Matrix.of(result)
        call("blas.gemm", *flags, n, m, inner, *factors, writes=[result])
    return result
