"""Run large regions of a numba graph as single, fused, vectorised functions."""
