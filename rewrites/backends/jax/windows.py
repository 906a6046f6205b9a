"""Slices that move from step to step of a scan but keep their width."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.subtensor import IncSubtensor, Subtensor, unflatten_index_variables

from rewrites.engine.inner_graphs import replace_op, with_inner_graph
from shape_infer import Facts, eq, facts_of
from shape_infer.inner import InnerGraph
from shape_infer.ops.indexing import slice_length

_REASON = "shapeproof_jax_windows"


def gather_moving_windows(fgraph: FunctionGraph) -> None:
    """Turn them into gathers. JAX can move a gather's indices, but not a slice's ends."""
    facts = facts_of(fgraph)
    for node in list(toposort(fgraph.outputs)):
        if not isinstance(node.op, Scan):
            continue
        facts.shape(node.outputs[0])
        inner = facts.inference.inner_graphs[node]
        slices = [
            each
            for each in toposort(inner.fgraph.outputs)
            if isinstance(each.op, Subtensor | IncSubtensor)
        ]
        pairs = [(each.outputs[0], _as_gather(each, inner, facts)) for each in slices]
        if pairs := [(old, new) for old, new in reversed(pairs) if new is not None]:
            inner.fgraph.replace_all(pairs, reason=_REASON)
            replace_op(fgraph, node, with_inner_graph(node, inner.fgraph), _REASON)


def _as_gather(node: Apply, inner: InnerGraph, facts: Facts) -> Variable | None:
    x, is_write = node.inputs[0], isinstance(node.op, IncSubtensor)
    index = list(
        unflatten_index_variables(node.inputs[1 + is_write :], node.op.idx_list)
    )
    if not all(isinstance(entry, slice) for entry in index):
        return None
    moving = [k for k, entry in enumerate(index) if entry != slice(None)]
    if len(moving) != 1:
        return None
    [axis] = moving
    entry, n = index[axis], facts.inference.shape(x)[axis]
    if entry.start is None or entry.stop is None or entry.step is not None:
        return None
    start, stop = facts.value(entry.start), facts.value(entry.stop)
    width = stop - start
    if isinstance(start, int) or not isinstance(width, int) or width < 0:
        return None
    is_whole = eq(slice_length(n, start, stop, 1), width)
    if not facts.proves(inner.skipped | inner.outer(is_whole)):
        return None
    index[axis] = pt.as_tensor(entry.start) + np.arange(width)
    window = x[tuple(index)]
    if not is_write:
        return window
    return (window.set if node.op.set_instead_of_inc else window.inc)(node.inputs[1])
