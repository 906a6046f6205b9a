"""Graphs whose stock gradient is wrong or invalid, corrected for `rewrites.grad`."""

from collections.abc import Sequence

from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan

from rewrites.engine.inner_graphs import core_op, with_inner_graph
from rewrites.guard.indexing import (
    is_written_value,
    plans_of,
    possible_stretches,
    stretched,
)
from rewrites.stock_fixes.branches import lazy_part, with_lazy_gradient
from rewrites.stock_fixes.indexing import with_right_gradient
from shape_infer.decide import Status, Survey, eager_nodes


def with_right_gradients(
    outputs: Sequence[Variable], survey: Survey, kept: Sequence[Variable]
) -> dict[Variable, Variable]:
    """Copy the graph from each faulty op on, and correct it. Return the copies.

    Those ops are a write whose value stretches or is overwritten, and an `ifelse` with a
    branch that may be invalid. The variables in `kept` stay in the copied graph.
    """
    plans = plans_of(filter(is_written_value, possible_stretches(survey)), survey)
    may_fail = {
        node
        for each in survey.decisions
        if each.is_lazy and each.status is not Status.PROVED
        for node in (each.obligation.node, *(inner.node for inner in each.path))
    }

    def copied(outputs: Sequence[Variable]) -> dict[Variable, Variable]:
        copies: dict[Variable, Variable] = {}
        eager = eager_nodes([*outputs, *kept]) if may_fail else {}
        for node in toposort(outputs):
            op = with_right_gradient(node)
            inputs = [copies.get(variable, variable) for variable in node.inputs]
            if node in plans:
                _, inputs = stretched(node, inputs, plans[node])
            elif isinstance(core_op(node), OpFromGraph | Scan):
                known = survey.inference.inner_graphs.get(node)
                inner = known.fgraph if known else core_op(node).fgraph.unfreeze()
                if changed := copied(inner.outputs):
                    results = [changed.get(output, output) for output in inner.outputs]
                    op = with_inner_graph(node, FunctionGraph(inner.inputs, results))
            copy = node
            if op or inputs != node.inputs:
                copy = node.clone()
                copy.op, copy.inputs = op or node.op, inputs
            results = copy.outputs
            is_choice = may_fail and isinstance(node.op, IfElse)
            if is_choice and not may_fail.isdisjoint(lazy_part(node, eager)):
                given = [copies.get(each.outputs[0], each.outputs[0]) for each in eager]
                results = with_lazy_gradient(lazy_part(copy, [x.owner for x in given]))
            if results != node.outputs:
                copies.update(zip(node.outputs, results, strict=True))
        return copies

    return copied(outputs)
