"""The value of a mask that depends on known lengths alone, such as a triangle."""

import math
from typing import Any

import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.tensor.basic import Alloc, ARange, Eye
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.shape import Reshape

from shape_infer.facts.data import evaluate
from shape_infer.facts.known import Knowledge
from shape_infer.facts.walk import Walk

MAX_VARIABLES = 60
MAX_SIZE = 1_000_000
_CHEAP = (Alloc, ARange, DimShuffle, Elemwise, Eye, Reshape)


def folded(variable: Variable, inference: Knowledge) -> np.ndarray | None:
    """Return a variable's value if a few cheap ops make it from constants."""
    values: dict[Variable, Any] = {}

    def behind(x: Variable) -> list[Variable] | None:
        known = inference.known(x)
        if isinstance(x, Constant):
            values[x] = x.data
        elif known.entries is not None and _are_integers(known.entries.flat):
            values[x] = known.entries.astype(x.type.dtype)
        elif isinstance(x.owner_op, _CHEAP) and _are_integers(known.shape):
            return x.owner.inputs if math.prod(known.shape) <= MAX_SIZE else None
        return None

    walk = Walk([variable], behind, MAX_VARIABLES)
    if any(x not in values for x in walk.ends):
        return None
    for x in walk.steps:
        if not (results := evaluate(x.owner, [values[v] for v in x.owner.inputs])):
            return None  # The node is invalid, and its obligations say so.
        values[x] = results[x.index]
    return values[variable]


def _are_integers(sizes: Any) -> bool:
    return all(isinstance(size, int) for size in sizes)
