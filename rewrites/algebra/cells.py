"""A table, such as units by times, as one row for each of its cells."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from rewrites.algebra.match import (
    ELEMENTWISE,
    constant,
    data_of,
    gathered,
    made_by,
    number_of,
    shuffled,
    static_size,
)

MAX_CELLS = 2**21
MAX_STEPS = 200


def as_rows(table: Variable) -> Variable | None:
    """Return ``table.ravel()``, built from data and from gathers of shorter vectors.

    Return None unless the table is elementwise work on those, with some data in it, and
    some cells share all that is not data.
    """
    shape, size = table.type.shape, static_size(table)
    if size is None or not 0 < size <= MAX_CELLS:
        return None
    steps = _steps(table)
    leaves = [x for x in steps if not steps[x]]
    data = [x for x in leaves if data_of(x) is not None]
    if all(number_of(x) is not None for x in data):
        return None
    others = [x for x in leaves if x not in data]
    if any(static_size(x) is None for x in others):
        return None
    unlabelled = (x.type.shape for x in others if _labelled(x) is None)
    if np.broadcast_shapes(*unlabelled, [1] * len(shape)) == shape:
        return None

    def spread(array: np.ndarray) -> Variable:
        return constant(np.broadcast_to(array, shape).ravel())

    rows: dict[Variable, Variable] = {}
    for x, operands in steps.items():
        flat = [rows[operand] for operand in operands]
        if (array := data_of(x)) is not None:
            is_uniform = number_of(x) is not None
            rows[x] = constant(array.flat[:1]) if is_uniform else spread(array)
        elif static_size(x) == 1:
            rows[x] = x.dimshuffle("x")
        elif not operands:
            source, index = _labelled(x) or (x.ravel(), _positions(x))
            rows[x] = source[spread(index)]
        elif made_by(x, Alloc):
            rows[x] = flat[0]
        elif made_by(x, (CheckAndRaise, Elemwise)):
            rows[x] = x.owner.op(*flat, *x.owner.inputs[len(flat) :])
        else:  # PyTensor cannot differentiate these through a broadcast.
            rows[x] = x.owner.op(*(pt.alloc(v, size) for v in flat))
    return rows[table]


def _steps(table: Variable) -> dict[Variable, list[Variable]]:
    """Map each step behind a table to its operands, which come before it."""
    steps: dict[Variable, list[Variable]] = {}
    stack = [table]
    while stack:
        if len(steps) + len(stack) > MAX_STEPS:
            return {}
        x = stack[-1]
        is_whole = x.type.shape == table.type.shape and data_of(x) is None
        operands = _operands(x) if is_whole else []
        if missing := [operand for operand in operands if operand not in steps]:
            stack.append(missing[0])
        else:
            steps[stack.pop()] = operands
    return steps


def _operands(x: Variable) -> list[Variable]:
    if made_by(x, (Alloc, CheckAndRaise)):
        return x.owner.inputs[:1]
    return x.owner.inputs if made_by(x, ELEMENTWISE) and x.owner.nout == 1 else []


def _labelled(x: Variable) -> tuple[Variable, np.ndarray] | None:
    """Return ``(a, labels)`` if ``x`` is ``a[labels]``, for a vector and some data."""
    shuffle = x.owner.op if made_by(x, DimShuffle) else None
    pair = gathered(x.owner.inputs[0] if shuffle else x)
    if not pair or pair[0].type.ndim != 1 or (labels := data_of(pair[1])) is None:
        return None
    return pair[0], shuffled(labels, shuffle) if shuffle else labels


def _positions(x: Variable) -> np.ndarray:
    return np.arange(static_size(x) or 0).reshape(x.type.shape)
