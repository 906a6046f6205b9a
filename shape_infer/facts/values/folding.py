"""The value of a mask that depends on known lengths alone, such as a triangle."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.tensor.basic import Alloc, ARange, Eye
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape

if TYPE_CHECKING:
    from shape_infer.facts.inference import Inference

MAX_NODES = 30
MAX_SIZE = 1_000_000
_CHEAP = (Alloc, ARange, DimShuffle, Elemwise, Eye, Reshape)


def folded(variable: Variable, inference: Inference) -> np.ndarray | None:
    """Return a variable's value if a few cheap ops make it from constants."""
    values: dict[Variable, Any] = {}
    pending, visits = [variable], 0
    while pending:
        top = pending[-1]
        node, known = top.owner, inference.known(top)
        if top in values:
            pending.pop()
        elif isinstance(top, Constant):
            values[top] = top.data
        elif known.entries is not None and all(
            isinstance(entry, int) for entry in known.entries.flat
        ):
            values[top] = known.entries.astype(top.type.dtype)
        elif (
            (visits := visits + 1) > 2 * MAX_NODES
            or not isinstance(top.owner_op, _CHEAP)
            or not all(isinstance(length, int) for length in known.shape)
            or math.prod(known.shape) > MAX_SIZE
        ):
            return None
        elif missing := [v for v in node.inputs if v not in values]:
            pending += missing
        else:
            storage = [[None] for _ in node.outputs]
            try:
                node.op.perform(node.clone(), [values[v] for v in node.inputs], storage)
            except ValueError:
                return None  # The node is invalid, and its obligations say so.
            values.update(zip(node.outputs, (s[0] for s in storage), strict=True))
    return values[variable]
