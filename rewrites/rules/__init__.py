"""The rules, one file for each family. On one node they are tried in this order."""

# isort: off
from rewrites.rules import shape
from rewrites.rules import switch
from rewrites.rules import alloc
from rewrites.rules import broadcasting
from rewrites.rules import slices
from rewrites.rules import ranges
from rewrites.rules import parameter_checks
from rewrites.rules import logspace
from rewrites.rules import gather
from rewrites.rules import columns
from rewrites.rules import data
from rewrites.rules import constants

__all__ = [
    "alloc",
    "broadcasting",
    "columns",
    "constants",
    "data",
    "gather",
    "logspace",
    "parameter_checks",
    "ranges",
    "shape",
    "slices",
    "switch",
]
