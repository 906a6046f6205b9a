"""Run large regions of a numba graph as single, fused, vectorised functions."""

from rewrites.kernels.passes import FuseKernels, SimplifyInnerGraphs

__all__ = ["FuseKernels", "SimplifyInnerGraphs"]
