"""Compiling graphs that hold `Stretch` or `SumTo`. No other graph is touched."""

from functools import partial

import pytensor.scalar as ps
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import copy_stack_trace, graph_rewriter
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise

from rewrites.guard.stretch import Stretch
from shape_infer.facts.walk import Walk

_REASON = "numpy_broadcasting"
#: Ops that cost less to repeat along an axis than their result costs to store and load.
_CHEAP = (
    *(ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Sqr, ps.Abs, ps.Maximum, ps.Minimum),
    *(ps.Cast, ps.Switch, ps.LogicalComparison, ps.BinaryBitOp, ps.UnaryBitOp),
)
#: How far back a stretch is moved. This keeps the pass linear on a long chain of ops.
MAX_LIFT = 8
#: How many views of a stretch are followed. One with more is a copy.
MAX_VIEWS = 1000


def _nodes(fgraph: FunctionGraph, kind: type) -> list[Apply]:
    if not any(isinstance(node.op, kind) for node in fgraph.apply_nodes):
        return []
    return [node for node in toposort(fgraph.outputs) if isinstance(node.op, kind)]


@graph_rewriter
def stretch_operands(fgraph: FunctionGraph) -> None:
    """stretch(a + b) -> stretch(a) + stretch(b), so that the sum fuses with its user."""
    for node in reversed(_nodes(fgraph, Stretch)):
        if node in fgraph.apply_nodes:
            x, *arguments = node.inputs
            new = _lifted(fgraph, x, node.op.axis, arguments, MAX_LIFT)
            if new.owner.inputs != node.inputs:
                copy_stack_trace(node.outputs[0], new)
                fgraph.replace(node.outputs[0], new, reason=_REASON)


def _lifted(
    fgraph: FunctionGraph, x: Variable, axis: int, arguments: list[Variable], depth: int
) -> Variable:
    """Return `x` stretched as far back as is worthwhile, by the length and tokens given."""
    op, plain = x.owner_op, Stretch(axis)(x, *arguments)
    if not depth or len(fgraph.clients[x]) > 1 or x.type.shape[axis] is not None:
        return plain
    lift = partial(_lifted, fgraph, axis=axis, arguments=arguments, depth=depth - 1)
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, _CHEAP):
        new = op(*(v if v.type.shape[axis] == 1 else lift(v) for v in x.owner.inputs))
    elif isinstance(op, Stretch):
        value, length, *tokens = x.owner.inputs
        if op.axis == axis:
            new = lift(value, arguments=list(dict.fromkeys([*arguments, *tokens])))
        else:
            new = op(lift(value), length, *tokens)
    else:
        return plain
    # The type of `x` may know of a 1 that those of its inputs do not.
    return plain.type.filter_variable(new)


@graph_rewriter
def stretch_by_strides(fgraph: FunctionGraph) -> None:
    """Make each stretch a view, unless it may be written to or leave the graph."""
    for node in _nodes(fgraph, Stretch):
        op = Stretch(node.op.axis, is_view=_is_only_read(fgraph, node.outputs[0]))
        fgraph.replace(node.outputs[0], op(*node.inputs), reason=_REASON)


def _is_only_read(fgraph: FunctionGraph, variable: Variable) -> bool:
    def views_of(x: Variable) -> list[Variable] | None:
        views = []
        for node, position in fgraph.clients[x]:
            op = node.op
            # These two may later be made to return an input as it is.
            if node not in fgraph.apply_nodes or isinstance(op, IfElse | Scan):
                return None
            if any(position in inputs for inputs in op.destroy_map.values()):
                return None
            views += [
                node.outputs[k] for k, of in op.view_map.items() if position in of
            ]
        return views

    return not Walk([variable], views_of, MAX_VIEWS).ends
