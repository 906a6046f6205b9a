"""Symbolic shapes and obligations for PyTensor graphs. It changes no graph."""

import shape_infer.ops  # noqa: F401
from shape_infer.broadcasting import broadcast_shapes
from shape_infer.checking import check
from shape_infer.declared import tensor
from shape_infer.errors import (
    DataError,
    DataWarning,
    DimensionWarning,
    IndexRangeError,
    ShapeError,
)
from shape_infer.facts.feature import Facts, facts_of
from shape_infer.printing import dprint
from shape_infer.queries import shape_of
from shape_infer.registry import register
from shape_infer.sizes import Dim, Verdict, eq, maximum, minimum, ne, prove

__all__ = [
    "DataError",
    "DataWarning",
    "Dim",
    "DimensionWarning",
    "Facts",
    "IndexRangeError",
    "ShapeError",
    "Verdict",
    "broadcast_shapes",
    "check",
    "dprint",
    "eq",
    "facts_of",
    "maximum",
    "minimum",
    "ne",
    "prove",
    "register",
    "shape_of",
    "tensor",
]
