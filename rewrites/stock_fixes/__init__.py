"""Corrections of what stock PyTensor gets wrong on valid input."""

from rewrites.stock_fixes import (
    allocs,
    indexing,
    linalg,
    precision,
    reductions,
    reshapes,
    scan,
)
from rewrites.stock_fixes.mended import mend_stock_rewrites

__all__ = [
    "allocs",
    "indexing",
    "linalg",
    "mend_stock_rewrites",
    "precision",
    "reductions",
    "reshapes",
    "scan",
]
