"""Writes whose stock gradient is wrong: the value stretches, or is overwritten."""

from collections.abc import Sequence

from pytensor.compile.builders import OpFromGraph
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
from rewrites.stock_fixes.indexing import with_right_gradient
from shape_infer.decide import Survey


def with_right_gradients(
    outputs: Sequence[Variable], survey: Survey
) -> dict[Variable, Variable]:
    """Copy the graph from each such write on, and correct it. Return the copies."""
    plans = plans_of(filter(is_written_value, possible_stretches(survey)), survey)

    def copied(outputs: Sequence[Variable]) -> dict[Variable, Variable]:
        copies: dict[Variable, Variable] = {}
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
            if op or inputs != node.inputs:
                copy = node.clone()
                copy.op, copy.inputs = op or node.op, inputs
                copies.update(zip(node.outputs, copy.outputs, strict=True))
        return copies

    return copied(outputs)
