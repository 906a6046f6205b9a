"""Taking out of a graph what depends on its data alone, to be computed once for a fit."""

from collections.abc import Collection

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, clone_replace
from pytensor.tensor.basic import Alloc, ARange
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import TensorType

from rewrites.guard import is_guarded
from rewrites.guard.ops import After, Check
from rewrites.reuse.roles import SHORT, axis_order
from shape_infer import facts_of
from shape_infer.decide import eager_nodes

_REASON = "shapeproof_hoist"


def hoist(
    fgraph: FunctionGraph, data: Collection[Variable]
) -> tuple[dict[Variable, Variable], list[Variable]]:
    """Put new inputs in the place of work on `data`, and drop the checks on it.

    Returns a graph in terms of `data` for each new input, and the tokens of the checks.
    The caller must compute all of these before it calls what is left.
    """
    eager, was_guarded = eager_nodes(fgraph.outputs), is_guarded(fgraph)
    known, nodes = set(data), []
    for node in fgraph.toposort():
        reads_data = all(x in known or isinstance(x, Constant) for x in node.inputs)
        if reads_data and node in eager and _may_fold(fgraph, node):
            known.update(node.outputs)
            nodes.append(node)
    checks = [node.outputs[0] for node in nodes if isinstance(node.op, Check)]
    costly = [x for node in nodes if _is_costly(node) for x in node.outputs]
    # Later rewrites change the nodes that stay in the graph.
    copies = dict(zip(costly + checks, clone_replace(costly + checks), strict=True))

    for token in checks:
        if token in fgraph.variables:
            fgraph.replace(token, ps.constant(True, dtype="bool"), _REASON)
    for node in reversed(fgraph.toposort()):
        if isinstance(node.op, After) and node in fgraph.apply_nodes:
            values, tokens = node.inputs[: node.op.count], node.inputs[node.op.count :]
            if all(isinstance(token, Constant) for token in tokens):
                fgraph.replace_all(
                    zip(node.outputs, values, strict=True), reason=_REASON
                )
    hoisted = {}
    for old in reversed(costly):
        if old in fgraph.variables and fgraph.clients[old]:
            order = axis_order(old.type.shape, (c for c, _ in fgraph.clients[old]))
            source = copies[old].transpose(*order)
            hoisted[new := source.type(old.name)] = source
            new = new.transpose(*np.argsort(order).tolist())
            fgraph.replace(old, new, _REASON, import_missing=True)
    if was_guarded:
        facts_of(fgraph).adopt(None, None)
    return hoisted, [copies[token] for token in checks]


def _may_fold(fgraph: FunctionGraph, node: Apply) -> bool:
    is_guard = isinstance(node.op, Check | After)
    return is_guard or node.op.do_constant_folding(fgraph, node)


def _is_costly(node: Apply) -> bool:
    """Say whether a kernel would spend more on a node than on reading its result."""
    if node.op.view_map or isinstance(node.op, Alloc | ARange | Shape | Shape_i):
        return False
    if not all(type(x.type) is TensorType for x in node.outputs):
        return False
    shapes = [getattr(x.type, "shape", ()) for x in (*node.inputs, *node.outputs)]
    return any(None in shape or np.prod(shape) > SHORT for shape in shapes)
