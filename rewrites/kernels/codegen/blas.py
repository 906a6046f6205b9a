"""Call BLAS through the helpers that numba exports for its own `np.dot`."""

from rewrites.kernels.codegen.builder import I8, I32, Type, Value
from rewrites.kernels.codegen.evaluator import Evaluator
from rewrites.kernels.ir.expr import ONE, maximum
from rewrites.kernels.ir.statements import Factor, MatrixProduct


def emit_product(ev: Evaluator, product: MatrixProduct) -> None:
    """BLAS sees a C matrix as its transpose, so it is asked for right.T @ left.T."""
    fn, dtype = ev.fn, product.result.dtype
    (m, n), k = product.result.shape, product.inner_length
    left, right = product.factors
    result = ev.memory(product.result).pointer
    one, zero = (fn.variable(Type.of(dtype).constant(x)) for x in (1, 0))
    kind = I8.constant(ord("d" if dtype == "float64" else "s"))

    def flag(transposed: bool) -> Value:
        return I8.constant(ord("t" if transposed else "n"))

    def start(x: Factor) -> Value:
        return fn.offset(
            ev.memory(x.buffer).pointer, Type.of(dtype), ev.scalar(x.offset)
        )

    def matrix(x: Factor) -> list[Value]:
        return [start(x), ev.scalar(maximum(x.pitch, 1))]

    if m is ONE or n is ONE:
        a, vector, length = (left, right, m) if n is ONE else (right, left, n)
        along_rows = a.transposed != (a is left)
        shape = map(ev.scalar, (k, length) if along_rows else (length, k))
        arguments = [flag(along_rows), *shape, one, *matrix(a), start(vector)]
        fn.call(I32, "numba_xxgemv", kind, *arguments, zero, result)
    else:
        flags = flag(right.transposed), flag(left.transposed)
        arguments = [
            *flags,
            *map(ev.scalar, (n, m, k)),
            one,
            *matrix(right),
            *matrix(left),
        ]
        fn.call(
            I32,
            "numba_xxgemm",
            kind,
            *arguments,
            zero,
            result,
            ev.scalar(maximum(n, 1)),
        )
