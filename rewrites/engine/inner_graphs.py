"""Changing an op's inner graph, which PyTensor keeps frozen."""

from pytensor.graph import Apply, FunctionGraph, Op
from pytensor.tensor.blockwise import Blockwise


def core_op(node: Apply) -> Op:
    return node.op.core_op if isinstance(node.op, Blockwise) else node.op


def with_inner_graph(node: Apply, inner: FunctionGraph) -> Op:
    """Return a node's op, batched if it was, with another inner graph."""
    old, new = node.op, core_op(node).clone_with_inner_graph(inner)
    if isinstance(old, Blockwise):
        return type(old)(new, old.signature, old.name, old.gufunc_spec)
    return new


def replace_op(fgraph: FunctionGraph, node: Apply, op: Op, reason: str) -> None:
    """Give a node of a graph another op of the same types."""
    new = node.clone()
    new.op = op
    fgraph.replace_all(zip(node.outputs, new.outputs, strict=True), reason=reason)
