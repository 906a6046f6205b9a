"""Our ops under numba."""
