"""`Stretch` and `SumTo` under numba."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem
from numpy.lib.stride_tricks import as_strided
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import (
    numba_njit,
    register_funcify_default_op_cache_key,
)

from rewrites.guard.stretch import MISFIT, Stretch, SumTo
from shape_infer import ShapeError

#: Part of every cache key. Raise it when a function in this file changes.
_VERSION = 1


@register_funcify_default_op_cache_key(Stretch)
def _stretch(op: Stretch, **kwargs: Any) -> tuple[Any, int]:
    axis, is_view = op.axis, op.is_view

    @numba_njit
    def stretch(x: Any, length: Any, *tokens: Any) -> Any:
        m, n = x.shape[axis], length.item()
        if m != n and (m != 1 or n < 0):
            raise ShapeError(MISFIT, m, n)
        view = as_strided(
            x,
            tuple_setitem(x.shape, axis, n),
            tuple_setitem(x.strides, axis, x.strides[axis] if m == n else 0),
        )
        if is_view:
            return view
        return x if m == n else view.copy()

    return stretch, _VERSION


@register_funcify_default_op_cache_key(SumTo)
def _sum_to(op: SumTo, node: Apply, **kwargs: Any) -> tuple[Any, int]:
    axis, dtype = op.axis, np.dtype(node.outputs[0].type.dtype)
    wide = np.promote_types(dtype, "float64") if dtype.kind in "fc" else dtype

    @numba_njit(fastmath={"reassoc"})
    def sum_to(x: Any, length: Any, *tokens: Any) -> Any:
        m, n = x.shape[axis], length.item()
        if m == n:
            return x
        if n != 1:
            raise ShapeError(MISFIT, n, m)
        before = after = 1
        for k in range(x.ndim):
            before *= x.shape[k] if k < axis else 1
            after *= x.shape[k] if k > axis else 1
        terms = np.ascontiguousarray(x).reshape((before, m, after))
        sums = np.zeros((before, after), wide)
        for i in range(before):
            if after == 1:
                total, row = sums[i, 0], terms[i].ravel()
                for j in range(m):
                    total += row[j]
                sums[i, 0] = total
            else:
                for j in range(m):
                    for k in range(after):
                        sums[i, k] += terms[i, j, k]
        return sums.astype(dtype).reshape(tuple_setitem(x.shape, axis, 1))

    return sum_to, _VERSION
