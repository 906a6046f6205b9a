"""A graph of our own ops as one numba function, with as few layers as can be.

To cache a graph, PyTensor wraps each node and then the graph in further functions.
Around a kernel those take longer to compile than all that they would save.
"""

from typing import Any

from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.link.numba.dispatch.basic import (
    numba_funcify,
    numba_funcify_ensure_cache,
    numba_njit,
    numba_typify,
)
from pytensor.link.utils import fgraph_to_python

from rewrites.guard.ops import After, Check


def is_thin(fgraph: FunctionGraph) -> bool:
    """Say whether a graph is free of ops whose code is worth PyTensor's cache."""
    ops = (node.op for node in fgraph.apply_nodes)
    return all(isinstance(op, Check | After) or _is_intrinsic(op) for op in ops)


def funcify_thinly(fgraph: FunctionGraph, **kwargs: Any) -> Any:
    function = fgraph_to_python(
        fgraph, _funcify, type_conversion_fn=numba_typify, fgraph_name="graph", **kwargs
    )
    return numba_njit(function)


def _is_intrinsic(op: Op) -> bool:
    return getattr(op, "is_numba_intrinsic", False)


def _funcify(op: Op, node: Apply, **kwargs: Any) -> Any:
    if _is_intrinsic(op):
        return numba_funcify(op, node=node, **kwargs)
    return numba_funcify_ensure_cache(op, node=node, **kwargs)[0]
