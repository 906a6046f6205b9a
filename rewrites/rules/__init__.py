"""The rules, one file for each family. On one node they are tried in this order."""

# isort: off
from rewrites.rules import shape
from rewrites.rules import switch
from rewrites.rules import alloc
from rewrites.rules import slices

__all__ = ["alloc", "shape", "slices", "switch"]
