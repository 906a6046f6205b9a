"""Compute a node at compile time."""

import numpy as np
from pytensor.graph.basic import Apply, Variable

from rewrites.algebra.match import constant, data_of, static_size

MAX_ENTRIES = 2**26  # Half a gigabyte of doubles.


def evaluate(node: Apply) -> Variable | None:
    """Return the value of a node whose inputs are constants, broadcast or not."""
    size = static_size(node.outputs[0])
    if len(node.outputs) > 1 or size is None or size > MAX_ENTRIES:
        return None
    values = []
    for x in node.inputs:
        if (value := data_of(x)) is None or value.size > MAX_ENTRIES:
            return None
        values.append(value)
    storage: list[list] = [[None]]
    try:
        with np.errstate(all="ignore"):
            node.op.prepare_node(node, None, None, "py")
            node.op.perform(node, values, storage)
    except (ArithmeticError, IndexError, NotImplementedError, ValueError):
        return None  # Leave it to the call, which may never reach this node.
    return constant(np.array(storage[0][0], node.outputs[0].type.dtype, order="C"))
