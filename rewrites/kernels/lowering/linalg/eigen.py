"""`eigh`, with the routine, layout and workspace of stock, which decide the signs."""

from typing import Any

from pytensor.graph import Apply
from pytensor.tensor.linalg.decomposition.eigen import Eigh

from rewrites.kernels.ir.calls import Matrix, call
from rewrites.kernels.ir.tensor import Strided, Tensor
from rewrites.kernels.lowering.batches import lower_batched, over_batch
from rewrites.kernels.lowering.context import Context, UnsupportedError
from rewrites.kernels.lowering.linalg.lapack import fill_with_nan
from rewrites.kernels.lowering.linalg.ops import square, turned


@lower_batched(Eigh)
def _eigh(op: Eigh, node: Apply, ctx: Context, *matrices: Tensor) -> list[Tensor]:
    if len(matrices) > 1 or node.outputs[1].type.dtype.startswith("complex"):
        raise UnsupportedError(op)

    def one(a: Tensor) -> list[Tensor]:
        n, dtype, triangle = a.shape[0], a.dtype, "L" if op.lower else "U"
        vectors, values = turned(turned(a).copy()).stored(), Strided.empty(dtype, (n,))
        info, given = Strided.empty("int32", ()), Matrix.of(vectors)
        arguments: list[Any]
        if op.driver == "evd":
            sizes, found = (2 * n * n + 6 * n + 1, 5 * n + 3), []
            arguments = ["V", triangle, n, given, values]
        else:
            source, vectors = vectors, turned(Strided.empty(dtype, (n, n))).stored()
            count, support = (
                Strided.empty("int32", ()),
                Strided.empty("int32", (2 * n,)),
            )
            sizes, found = (33 * n + 1, 10 * n + 1), [source, count, support]
            arguments = ["V", "A", triangle, n, given, 0.0, 0.0, 0, 0, 0.0, count]
            arguments += [values, Matrix.of(vectors), support]
        work, counts = map(Strided.empty, (dtype, "int32"), [(k,) for k in sizes])
        arguments += [work, sizes[0], counts, sizes[1], info]
        written = [values, vectors, work, counts, info, *found]
        call(f"lapack.sy{op.driver}", *arguments, writes=written)
        for result in (values, vectors):
            fill_with_nan(result, ~info.item().eq(0))
        return [values, vectors]

    a = square(node, ctx, matrices[0])
    return over_batch(one, a.shape[:-2], a)
