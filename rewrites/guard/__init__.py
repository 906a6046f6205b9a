"""The run-time guard: its ops, their placement, and their backends."""

from rewrites.guard.ops import After, Check
from rewrites.guard.passes import is_guarded

__all__ = ["After", "Check", "is_guarded"]
