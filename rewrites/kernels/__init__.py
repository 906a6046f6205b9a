"""Run large regions of a numba graph as single, fused, vectorised functions."""

from rewrites.kernels.passes import FuseKernels, ReleaseKernels, SimplifyInnerGraphs

__all__ = ["FuseKernels", "ReleaseKernels", "SimplifyInnerGraphs"]
