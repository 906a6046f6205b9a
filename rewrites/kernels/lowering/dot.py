"""Matrix products: fused into the loops around them if skinny, else by BLAS."""

from operator import mul

from pytensor.graph import Apply, Op
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.math import Dot

from rewrites.kernels.ir.domain import TINY, static_size
from rewrites.kernels.ir.expr import ONE, Expr, Index, literal, multiply_add
from rewrites.kernels.ir.statements import Factor, MatrixProduct
from rewrites.kernels.ir.tensor import Computed, Formula, Strided, Tensor, scalar
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.elemwise import convert
from rewrites.kernels.lowering.reductions import reduction

# The most products that are written out for each position along the longest axis.
SKINNY = 24


@lower.register(Dot)
@lower.register(Blockwise)
def _dot(op: Op, node: Apply, ctx: Context, *factors: Tensor) -> Tensor:
    dtype = node.outputs[0].type.dtype
    if not (isinstance(getattr(op, "core_op", op), Dot) and dtype.startswith("float")):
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

    if k <= TINY or (k <= max(m, n, static_size(batch)) and k * min(m, n) <= SKINNY):
        return Computed(dtype, (*batch, rows, columns), [x, y], entry=entry)
    if m * n <= SKINNY:
        shape = (*batch, rows, inner, columns)
        terms = Formula(dtype, shape, lambda index: mul(*factors_at(index)), [x, y])
        return reduction(terms, [len(batch) + 1], "add", SKINNY)
    if batch:
        raise UnsupportedError(op)
    return _by_blas(x, y, inner)


def _by_blas(x: Tensor, y: Tensor, inner: Expr) -> Strided:
    factors = _operand(x), _operand(y)
    shape = x.shape[0], y.shape[1]
    if inner.value:
        result = Strided.empty(x.dtype, shape)
    else:  # BLAS leaves the result untouched if the inner length is 0.
        result = scalar(literal(0, x.dtype)).broadcast(shape).copy()
    fill = list(result.buffer.writers)
    product = MatrixProduct(result.buffer, factors, inner, after=fill)
    result.buffer.writers.append(product)
    return result


def _operand(x: Tensor) -> Factor:
    """The matrix where it lies if BLAS can read it there, else a copy."""
    stored = x.stored()
    for matrix, transposed in (
        (stored, False),
        (stored.transpose([1, 0]).stored(), True),
    ):
        (pitch, step), width = matrix.strides, matrix.shape[1]
        if matrix.is_flat:
            return Factor(matrix.buffer, matrix.offset, width, transposed)
        is_wide_enough = pitch.op == "length" or (width <= pitch).value
        if ONE not in matrix.shape and step is ONE and is_wide_enough:
            return Factor(matrix.buffer, matrix.offset, pitch, transposed)
    return _operand(stored.copy())
