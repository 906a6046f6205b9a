"""Labelled tensors are inferred through the plain tensor ops that they stand for."""

import sys
from collections.abc import Iterable

from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph


def has_labelled_ops(nodes: Iterable[Apply]) -> bool:
    # The module is slow to import, and no graph can hold its ops until it is.
    basic = sys.modules.get("pytensor.xtensor.basic")
    return basic is not None and any(isinstance(n.op, basic.XOp) for n in nodes)


def lower_labelled_ops(fgraph: FunctionGraph) -> None:
    """Replace the graph's xtensor ops, in place, as every compilation does."""
    if has_labelled_ops(fgraph.apply_nodes):
        optdb["lower_xtensor"].query("+fast_run").rewrite(fgraph)
