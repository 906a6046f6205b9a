"""One entry of each row of a matrix, computed without the rest of the row."""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.special import LogSoftmax
from pytensor.tensor.subtensor import Subtensor

from rewrites.algebra.match import (
    constant,
    data_of,
    gathered,
    made_by,
    number_of,
    total,
)
from shape_infer.facts.ranges.order import fixed_slice

MAX_DEPTH = 40  # Bounds the recursion.
MAX_WIDTH = 8  # Of a matrix that is written out column by column.

Column = int | np.ndarray  # The same for all rows, or one for each row.


class Entries:
    """Builds ``x[arange(n), column]``, with shape (1,) if all rows agree."""

    def __init__(self) -> None:
        self.needs_matrix = False  # Whether some matrix must still be computed whole.
        self._built: dict[tuple[Variable, int | bytes], Variable] = {}

    def __call__(self, x: Variable, column: Column, depth: int = MAX_DEPTH) -> Variable:
        if x.type.shape[1] == 1:
            column = 0
        key = x, column if isinstance(column, int) else column.tobytes()
        if key not in self._built:
            self._built[key] = self._build(x, column, depth - 1)
        return self._built[key]

    def log_sum_exp(
        self, x: Variable, depth: int = MAX_DEPTH
    ) -> tuple[Variable, Variable]:
        """Return the log-sum-exp of each row in two parts: its maximum, and the rest."""
        columns = [self(x, j, depth) for j in range(x.type.shape[1])]
        shift = columns[0]
        for column in columns[1:]:
            shift = pt.switch(column > shift, column, shift)
        # The shift cancels, so no gradient need flow through it.
        shift = pt.switch(pt.isinf(shift), 0, shift).astype(x.type.dtype)
        shift = disconnected_grad(shift)
        # abs keeps PyTensor from seeing a log-sum-exp here, and shifting it again.
        return shift, pt.log(abs(total([pt.exp(x - shift) for x in columns])))

    def _build(self, x: Variable, column: Column, depth: int) -> Variable:
        rows, width = x.type.shape
        if (data := data_of(x)) is not None:
            if (number := number_of(x)) is not None:
                return constant(np.full(1, number, data.dtype))
            return constant(data[np.arange(rows), column])
        if x.owner is not None and depth > 0 and (rows != 1 or width == 1):
            entry = self._through(x, column, depth)
            if entry is not None:
                return entry
        if rows == 1:
            return pt.atleast_1d(x.squeeze(0)[column])
        if width == 1:
            return x.squeeze(1)
        self.needs_matrix = True
        return (
            x[:, column]
            if isinstance(column, int)
            else x[np.arange(len(column)), column]
        )

    def _through(self, x: Variable, column: Column, depth: int) -> Variable | None:
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, Elemwise) and len(x.owner.outputs) == 1:
            return op(*(self(operand, column, depth) for operand in inputs))
        if isinstance(op, CheckAndRaise):
            return op(self(inputs[0], column, depth), *inputs[1:])
        if isinstance(op, DimShuffle) and op.new_order == (0, "x") and not op.drop:
            return inputs[0]
        if isinstance(op, DimShuffle) and op.input_ndim == 0:
            return inputs[0][None]
        if (pair := gathered(x)) and pair[1].type.ndim == 1 and isinstance(column, int):
            return pair[0][:, column][pair[1]]
        if isinstance(op, Alloc):
            return self(pt.atleast_2d(inputs[0]), column, depth)
        if isinstance(op, Join) and op.axis == 1:
            return self._of_join(x, column, depth)
        if isinstance(op, Subtensor) and (cut := fixed_slice(x)) and cut[0] == 1:
            if (width := inputs[0].type.shape[1]) is not None:
                start, _, step = cut[1].indices(width)
                return self(inputs[0], start + step * column, depth)
        elif isinstance(op, Dot) and isinstance(column, int) and x.type.shape[1] != 1:
            return pt.dot(inputs[0], inputs[1][:, column])
        elif isinstance(op, LogSoftmax) and op.axis == (1,) and is_narrow(inputs[0]):
            shift, rest = self.log_sum_exp(inputs[0], depth)
            width = inputs[0].type.shape[1]
            parts = [(1, inputs[0], j) for j in range(width)]
            return self._among(parts, column, depth) - shift - rest
        return None

    def _of_join(self, x: Variable, column: Column, depth: int) -> Variable | None:
        parts = [(part.type.shape[1], part, 0) for part in x.owner.inputs]
        if any(width is None for width, _, _ in parts):
            return None
        return self._among(parts, column, depth).astype(x.type.dtype)

    def _among(
        self, parts: list[tuple[int, Variable, int]], column: Column, depth: int
    ) -> Variable:
        """Choose among adjacent runs of columns: (how many, of what, from where)."""
        entry, start = None, 0
        for width, part, first in parts:
            here = (start <= column) & (column < start + width)
            if np.any(here):
                within = np.clip(column - start, 0, width - 1) + first
                same = width == 1 or isinstance(column, int)
                value = self(part, int(np.max(within)) if same else within, depth)
                entry = value if entry is None else pt.switch(here, value, entry)
            start += width
        return entry


def is_narrow(x: Variable) -> bool:
    return x.type.ndim == 2 and 2 <= (x.type.shape[1] or 0) <= MAX_WIDTH


def summed_columns(x: Variable) -> list[Variable]:
    """Return the columns, if ``x`` is the sum of a few that need no matrix."""
    if not (
        made_by(x, Sum) and x.owner.op.axis == (1,) and is_narrow(x.owner.inputs[0])
    ):
        return []
    [matrix], entries = x.owner.inputs, Entries()
    columns = [entries(matrix, j) for j in range(matrix.type.shape[1])]
    return [] if entries.needs_matrix or matrix.type.dtype != x.type.dtype else columns
