"""What each use of a constant is to a graph, and so whether other data may change it.

Any answer is sound. They decide how often code is reused, and how fast it is.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.basic import Split
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor
from pytensor.tensor.type import TensorType

#: Kernels write out an axis of up to this length, so it is part of the code.
SHORT = 8
#: Rewrites for stability look for these numbers.
_LITERAL = (0, 1, -1)
_ARITHMETIC = ps.Add | ps.Sub | ps.Mul | ps.TrueDiv | ps.LogicalComparison


class Role(Enum):
    LITERAL = auto()
    ARRAY = auto()
    NUMBER = auto()
    #: Integers that may follow the number of rows, as in a shape or a slice.
    LENGTHS = auto()
    #: An array that only its shape describes: all zeros, all ones, or 0, 1, 2...
    UNIFORM = auto()
    COUNTING = auto()


def value_of(x: Variable) -> np.ndarray | None:
    """Return the value of a constant, or of a single number with further axes."""
    is_expanded = isinstance(x.owner_op, DimShuffle) and all(x.type.broadcastable)
    source = x.owner.inputs[0] if is_expanded else x
    if isinstance(source, Constant) and type(x.type) in (TensorType, ps.ScalarType):
        data = np.asarray(source.data, x.type.dtype)
        return data.reshape(x.type.shape) if is_expanded else data
    return None


def role_of(node: Apply, k: int) -> Role:
    value = value_of(node.inputs[k])
    if value is None or not value.size:
        return Role.LITERAL
    is_integer, op = value.dtype.kind in "iu", node.op
    with_floats = any(_is_float(x) for x in node.inputs)
    if value.size == 1:
        if is_integer and not isinstance(op, Elemwise | DimShuffle):
            return Role.LENGTHS
        return Role.NUMBER if with_floats and _is_free(value, node, k) else Role.LITERAL
    is_short = value.size <= SHORT
    if is_integer and k and isinstance(op, Reshape | Split):
        return Role.LENGTHS
    if value.flat[0] in (0, 1) and _is_uniform(value):
        return Role.LITERAL if is_short else Role.UNIFORM
    if is_integer and value.size in value.shape and _counts_up(value):
        return Role.LITERAL if is_short else Role.COUNTING
    is_read = isinstance(op, Elemwise | AdvancedSubtensor | AdvancedIncSubtensor)
    if is_short and value.dtype.kind != "f" and not (is_read and with_floats):
        return Role.LITERAL
    return Role.ARRAY


def _is_float(x: Variable) -> bool:
    return getattr(x.type, "dtype", "").startswith("float")


def _is_free(value: np.ndarray, node: Apply, k: int) -> bool:
    """Say whether code is as good if it does not know this number."""
    if not np.isfinite(value).all() or value.item() in _LITERAL:
        return False
    if all(x is not None and x.size == 1 for x in map(value_of, node.inputs)):
        return False  # PyTensor folds it, perhaps to an exponent.
    scalar_op = getattr(node.op, "scalar_op", None)
    if value.dtype.kind != "f":
        return isinstance(scalar_op, _ARITHMETIC)
    return not (isinstance(scalar_op, ps.Pow) and k == 1)


def _is_uniform(value: np.ndarray) -> bool:
    first = value.flat[0]
    return bool(value.flat[-1] == first and (value == first).all()) and not (
        value.dtype.kind == "f" and np.signbit(value).any()
    )


def _counts_up(value: np.ndarray) -> bool:
    ends_right = value.flat[-1] == value.size - 1
    return bool(ends_right) and np.array_equal(value.ravel(), np.arange(value.size))


def fixed_lengths(inputs: Sequence[Variable], outputs: Sequence[Variable]) -> set[int]:
    """Return the lengths that stay in the code: the inputs', and those of columns."""
    fixed = {n for x in inputs for n in getattr(x.type, "shape", ()) if n}
    for x in ancestors(outputs):
        fixed.update(sorted(filter(None, getattr(x.type, "shape", ())))[:-1])
    return fixed


def lengths_indexed_inside(nodes: Iterable[Apply]) -> set[int]:
    """Return the static lengths of what inner graphs index by a variable."""
    lengths: set[int] = set()
    for op in (node.op for node in nodes if isinstance(node.op, HasInnerGraph)):
        lengths |= lengths_indexed_inside(op.fgraph.apply_nodes)
        for inner in op.fgraph.apply_nodes:
            if hasattr(inner.op, "idx_list") and value_of(inner.inputs[-1]) is None:
                lengths.update(filter(None, inner.inputs[0].type.shape))
    return lengths


def axis_order(shape: Sequence[int | None], users: Iterable[Apply]) -> list[int]:
    """Return the axes of an array as they lie in memory: a vector runs along the last."""
    lengths = [np.inf if n is None else n for n in shape]
    order = list(range(len(shape)))
    if len(shape) > 1:
        *others, longest = sorted(order, key=lengths.__getitem__)
        is_narrow = all(lengths[axis] <= SHORT for axis in others)
        in_product = not all(isinstance(user.op, Elemwise) for user in users)
        if lengths[longest] > lengths[others[-1]] and (is_narrow or in_product):
            return [*sorted(others), longest]
    return order
