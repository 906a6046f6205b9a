"""Decompositions, solves and determinants.

`ops` builds each op from four steps. `written` has them as scalar expressions, for
tiny matrices, and `lapack` as calls, for all others.
"""

from rewrites.kernels.lowering.linalg import constructors, eigen, ops, triangular  # noqa: F401
