"""The values of constants, and of what they alone determine. Nothing here is cached.

A `Constant` shares its memory with the user's array, which may change between
compilations.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.type import DenseTensorType


def _stored(x: Variable) -> tuple[np.ndarray | None, list[Variable]]:
    """Return the array behind a broadcast constant, and the broadcasts, last first."""
    steps = []
    while isinstance(x.owner_op, Alloc | DimShuffle):
        steps.append(x)
        x = x.owner.inputs[0]
    is_data = isinstance(x, Constant) and isinstance(x.type, DenseTensorType)
    return np.asarray(x.data) if is_data else None, steps


def data_of(x: Variable) -> np.ndarray | None:
    """Return the value of a constant, or a view of that of a broadcast constant."""
    data, steps = _stored(x)
    for step in reversed(steps):
        op, shape = step.owner.op, step.type.shape
        if data is None or None in shape:
            return None
        if isinstance(op, DimShuffle):
            data = data.transpose(op.shuffle + op.drop)
        try:
            is_alloc = isinstance(op, Alloc)
            data = np.broadcast_to(data, shape) if is_alloc else data.reshape(shape)
        except ValueError:  # The call will raise.
            return None
    return data


def number_of(x: Variable) -> float | None:
    """Return the number in every entry, if `x` is such a constant. NaN is no number."""
    data, _ = _stored(x)
    if data is None or not data.size or data.dtype.kind not in "biuf":
        return None
    first = data.flat[0]
    # A few entries tell most data from a number, without reading it all.
    for part in (data.flat[:: data.size // 16 + 1], data)[: 2 * (data.size > 1)]:
        if (part != first).any() or (np.signbit(part) != np.signbit(first)).any():
            return None
    return float(first) if float(first) == first.item() else None


def evaluate(node: Apply, inputs: Sequence[Any]) -> list[np.ndarray] | None:
    """Compute a node now. None leaves an invalid one to the call, which may skip it."""
    node = node.clone()
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    try:
        with np.errstate(all="ignore"):
            node.op.prepare_node(node, None, None, "py")
            node.op.perform(node, list(inputs), storage)
    except (ArithmeticError, IndexError, NotImplementedError, ValueError):
        return None
    pairs = zip(storage, node.outputs, strict=True)
    return [np.array(value, out.type.dtype, order="C") for [value], out in pairs]
