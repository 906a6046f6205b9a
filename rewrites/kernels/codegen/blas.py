"""Call BLAS through the helpers that numba exports for its own `np.dot`."""

from rewrites.kernels.codegen.builder import I8, I32, Type, Value
from rewrites.kernels.codegen.evaluator import Evaluator
from rewrites.kernels.ir.expr import ONE, Expr, maximum
from rewrites.kernels.ir.statements import MatrixProduct


def emit_product(ev: Evaluator, product: MatrixProduct) -> None:
    """BLAS sees a C matrix as its transpose, so it is asked for right.T @ left.T."""
    fn, dtype = ev.fn, product.result.dtype
    (m, n), k = product.result.shape, product.inner_length
    left, right = (
        fn.offset(ev.memory[buffer].pointer, Type.of(dtype), ev.scalar(offset))
        for buffer, offset in zip(product.factors, product.offsets, strict=True)
    )
    result = ev.memory[product.result].pointer
    one, zero = (fn.variable(Type.of(dtype).constant(x)) for x in (1, 0))
    kind = I8.constant(ord("d" if dtype == "float64" else "s"))
    left_t, right_t = product.transposed

    def flag(transposed: bool) -> Value:
        return I8.constant(ord("t" if transposed else "n"))

    def pitch(length: Expr) -> Value:
        return ev.scalar(maximum(length, 1))

    if m is ONE or n is ONE:
        matrix, vector, other, sums_rows = (
            (left, right, m, not left_t) if n is ONE else (right, left, n, right_t)
        )
        rows, columns = (k, other) if sums_rows else (other, k)
        fn.call(
            I32, "numba_xxgemv", kind, flag(sums_rows), ev.scalar(rows), ev.scalar(columns),
            one, matrix, pitch(rows), vector, zero, result,
        )  # fmt: skip
    else:
        fn.call(
            I32, "numba_xxgemm", kind, flag(right_t), flag(left_t),
            *map(ev.scalar, (n, m, k)), one,
            right, pitch(k if right_t else n), left, pitch(m if left_t else k),
            zero, result, pitch(n),
        )  # fmt: skip
