"""From PyTensor's ops to lazy tensors, one module for each family of ops."""

from rewrites.kernels.lowering import (  # noqa: F401
    blockwise,
    broadcasting,
    convolution,
    dot,
    elemwise,
    indexing,
    layout,
    linalg,
    reductions,
    scan,
)
from rewrites.kernels.lowering.context import UnsupportedError
from rewrites.kernels.lowering.graph import can_lower, lower_program

__all__ = ["UnsupportedError", "can_lower", "lower_program"]
