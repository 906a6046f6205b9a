"""Handing results to nutpie in a form that numba compiles quickly.

nutpie copies each result with ``out[...] = result``, in a function that is never cached.
For a plain array, numba then spends seconds on compiling the text of an error message,
which is half of the wait for a first gradient. Ours bring their own way to be copied.
"""

from rewrites.handover.passes import HandOverResults

__all__ = ["HandOverResults"]
