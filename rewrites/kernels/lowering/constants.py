"""Constants as tensors.

Their values reach a kernel at run time, so that new data needs no new machine code.
Only integers and round numbers that stand alone are compiled in.
"""

from collections.abc import Sequence

import numpy as np

from rewrites.kernels.ir.expr import INDEX, ZERO, Expr, Index, literal, make
from rewrites.kernels.ir.statements import Buffer
from rewrites.kernels.ir.tensor import Formula, Strided, Tensor, scalar
from rewrites.kernels.lowering.context import Context


def constant(data: np.ndarray, ctx: Context) -> Tensor:
    dtype, shape = data.dtype.name, tuple(map(literal, data.shape))
    if data.size and _is_uniform(data):
        return scalar(_number(data.flat[:1], ctx)).broadcast(shape)
    if data.dtype.kind in "iu" and data.size in data.shape and _counts_up(data):
        axis = data.shape.index(data.size)

        def count(index: Index) -> Expr:
            if dtype == INDEX:
                return index[axis]
            return make("cast", dtype, index[axis], detail="lossless")

        return Formula(dtype, shape, count)
    return Table(data, ctx)


def _is_uniform(data: np.ndarray) -> bool:
    bits = data.view(f"u{data.itemsize}")
    return bool(bits.min() == bits.max())


def _counts_up(data: np.ndarray) -> bool:
    return np.array_equal(data.ravel(), np.arange(data.size))


def _number(data: np.ndarray, ctx: Context) -> Expr:
    value = data.item()
    is_round = not np.isfinite(value) or (abs(value) <= 16 and value % 0.5 == 0)
    if data.dtype.kind != "f" or is_round:
        return literal(data, data.dtype.name)
    return _buffer(data, ctx).load(ZERO)


def _buffer(data: np.ndarray, ctx: Context) -> Buffer:
    """A matrix and its transpose, each laid out for its use, often share one."""
    dtype, content = key = data.dtype.name, data.tobytes()
    if key not in ctx.constants:
        ctx.constants[key] = Buffer(dtype, (literal(data.size),), content=content)
    return ctx.constants[key]


class Table(Tensor):
    """A constant array, laid out so that a vector's lanes read neighbouring entries."""

    def __init__(self, data: np.ndarray, ctx: Context):
        self.dtype, self.shape = data.dtype.name, tuple(map(literal, data.shape))
        self.is_flat = True
        self._data, self._ctx = data, ctx
        self._layouts: dict[tuple[int, ...], Strided] = {}

    def _laid_out(self, order: Sequence[int]) -> Strided:
        if (order := tuple(order)) not in self._layouts:
            shape = tuple(self.shape[axis] for axis in order)
            dense = Strided.dense(
                _buffer(self._data.transpose(order), self._ctx), shape
            )
            self._layouts[order] = dense.transpose(np.argsort(order).tolist()).stored()
        return self._layouts[order]

    def at(self, index: Index) -> Expr:
        order = sorted(range(len(index)), key=lambda axis: index[axis].step == 1)
        return self._laid_out(order).at(index)

    def flat(self, position: Expr) -> Expr:
        return self._laid_out(range(len(self.shape))).flat(position)

    def stored(self) -> Strided:
        strides = self._data.strides
        return self._laid_out(sorted(range(len(strides)), key=lambda a: -strides[a]))
