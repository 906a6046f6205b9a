"""Our rules: a folder for each family, with the analyses that only it needs."""

from importlib import import_module

from rewrites.engine.database import database

#: On one node, the rules of these modules are tried in this order, and then all others.
#: What removes ops comes first, so that the rules that weigh costs see a plain graph.
ORDER = (
    "shape.sizes",
    "shape.switch",
    "shape.alloc",
    "shape.broadcasting",
    "shape.slices",
    "checks.ranges",
    "checks.parameter_checks",
    "logspace.identities",
    "tails.rules",
    "tails.powers",
    "linalg.designs",
    "data.gather",
    "data.columns",
    "data.repeats",
    "data.sums",
    "shape.constants",
    "linalg.eigenvectors",
    "linalg.distances",
    "linalg.entries",
    "linalg.cholesky",
)

database.order = [import_module(f"{__name__}.{name}").__name__ for name in ORDER]
