"""Corrections of what stock PyTensor gets wrong on valid input."""

from rewrites.stock_fixes import (
    allocs,
    branches,
    indexing,
    linalg,
    precision,
    recurrences,
    reductions,
    reshapes,
    scan,
)
from rewrites.stock_fixes.wrapping import wrap_stock_rewrites

__all__ = [
    "allocs",
    "branches",
    "indexing",
    "linalg",
    "precision",
    "recurrences",
    "reductions",
    "reshapes",
    "scan",
    "wrap_stock_rewrites",
]
