"""NumPy's broadcasting rule at run time, for graphs that ask for it."""

from rewrites.broadcasting.transform import numpy_broadcasting

__all__ = ["numpy_broadcasting"]
