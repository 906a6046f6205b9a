"""Rebuilding a graph so that it broadcasts by NumPy's rule."""

from collections.abc import Collection, Sequence
from copy import copy
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.traversal import explicit_graph_inputs, toposort
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, PermuteRowElements
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    unflatten_index_variables,
)

from rewrites.broadcasting.axes import Lengths, Operands
from rewrites.engine.inner_graphs import core_op, with_inner_graph
from rewrites.guard.stretch import length_of
from shape_infer.broadcasting import aligned
from shape_infer.decide import eager_nodes
from shape_infer.describe import describe
from shape_infer.dims import Dims
from shape_infer.errors import IndexRangeError
from shape_infer.facts.inference import Inference
from shape_infer.facts.traits import Trait, traits_of
from shape_infer.obligations import Axis
from shape_infer.sizes import Assumptions
from shape_infer.upstream import props


def numpy_broadcasting(outputs: Any) -> Any:
    """Return the same graph under NumPy's rule, by which any axis of length 1 stretches.

    `outputs` is a variable, or a list or tuple of them, and is left as it is. Apply this
    before taking a gradient.
    """
    is_many = isinstance(outputs, list | tuple)
    variables = list(outputs) if is_many else [outputs]
    for variable in variables:
        if not isinstance(variable, Variable):
            raise TypeError(
                "numpy_broadcasting takes a PyTensor variable, or a list or tuple of "
                f"them, not {type(variable).__name__}"
            )
    inference, facts = Inference(), Assumptions()
    for obligation in Dims(explicit_graph_inputs(variables), inference).obligations:
        facts.assume(obligation.claim)
    # Any output may be compiled alone, so only what all of them need can be a fact.
    needed = [set(eager_nodes([variable])) for variable in variables]
    always = set.intersection(*needed) if needed else set()
    results = _transform(variables, Lengths(inference, facts), always)
    if not is_many:
        return results[0]
    return tuple(results) if isinstance(outputs, tuple) else results


def _transform(
    outputs: Sequence[Variable], lengths: Lengths, always: Collection[Apply] = ()
) -> list[Variable]:
    """Return new outputs. The obligations of nodes in `always` serve as facts."""
    inference = lengths.inference
    new: dict[Variable, Variable] = {}
    for old in toposort(outputs):
        operands = Operands(old, [new.get(x, x) for x in old.inputs], lengths)
        node = _rebuilt(old, _stretch_inputs(old, operands), operands.inputs)
        inference.known(node.outputs[0])
        node = _with_inner_graph_transformed(node, lengths)
        new.update(zip(old.outputs, node.outputs, strict=True))
        for obligation in inference.obligations[node] if old in always else ():
            if obligation.error is not IndexRangeError:
                lengths.facts.assume(obligation.claim)
    return [new.get(output, output) for output in outputs]


def _rebuilt(node: Apply, op: Op, inputs: list[Variable]) -> Apply:
    """Return the node with another op or inputs. Its types hold under either rule."""
    if op is node.op and inputs == node.inputs:
        return node
    new = Apply(op, inputs, [output.clone() for output in node.outputs])
    new.tag = copy(node.tag)
    return new


def _stretch_inputs(node: Apply, operands: Operands) -> Op:
    """Stretch a node's inputs where they may need it, and return the op to take them."""
    op, everything = node.op, range(len(node.inputs))
    if Trait.ELEMENTWISE in traits_of(op):
        operands.broadcast(everything)
    elif isinstance(op, Blockwise):
        operands.broadcast(everything, op.batch_ndim(node))
    elif isinstance(op, PermuteRowElements):
        operands.broadcast(everything, -1)
    elif isinstance(op, Alloc):
        operands.broadcast_to(0, operands.inputs[1:], "the requested shape")
    elif isinstance(op, AdvancedSubtensor):
        op = _broadcast_index(op, operands, start=1)
    elif isinstance(op, IncSubtensor | AdvancedIncSubtensor):
        read = Subtensor
        if isinstance(op, AdvancedIncSubtensor):
            op, read = _broadcast_index(op, operands, start=2), AdvancedSubtensor
        x, y, *index = operands.inputs
        if not all(y.type.broadcastable):
            region = read(op.idx_list)(x, *index)
            name = f"the indexed part of {describe(x)}"
            shape = [length_of(region, k) for k in range(region.type.ndim)]
            operands.broadcast_to(1, shape, name)
    return op


def _broadcast_index(op: Any, operands: Operands, start: int) -> Op:
    """Broadcast the index arrays, which begin at input `start`, against each other."""
    scope, variables = operands.scope, operands.inputs[start:]

    def axes(index: Variable) -> list[Axis]:
        if index.type.dtype != "bool":
            return scope.axes(index)
        return [Axis(pt.lvector(), 0, scope.inference.count(index))]

    if all(map(operands.is_settled, aligned(map(axes, variables)))):
        return op
    if any(index.type.dtype == "bool" for index in variables):
        op, operands.inputs[start:] = _without_masks(op, operands.inputs[0], variables)
    operands.broadcast(range(start, len(operands.inputs)), error=IndexRangeError)
    return op


def _without_masks(
    op: Any, x: Variable, variables: list[Variable]
) -> tuple[Op, list[Variable]]:
    """Return the same indexing op on positions alone, which unlike masks can stretch."""
    index: list[Any] = []
    for entry in unflatten_index_variables(variables, op.idx_list):
        if isinstance(entry, slice) or entry.type.dtype != "bool":
            index.append(entry)
            continue
        rank = entry.type.ndim
        shape = [length_of(x, len(index) + k) for k in range(rank)]
        for k in range(rank):
            # Unlike `nonzero`, this still requires that the mask fits the axes.
            along = pt.shape_padright(pt.arange(shape[k]), rank - k - 1)
            grid = pt.alloc(along, *shape) if rank > 1 else along
            grid.name = describe(x)
            index.append(grid[entry])
            index[-1].name = f"nonzero({describe(entry)})"
    read = x[tuple(index)].owner
    properties = props(op) | {"idx_list": read.op.idx_list}
    return type(op)(**properties), read.inputs[1:]


def _with_inner_graph_transformed(node: Apply, lengths: Lengths) -> Apply:
    # A subclass of `OpFromGraph` is known by what it means, whatever its inner graph.
    if type(core_op(node)) not in (OpFromGraph, Scan):
        return node
    inner = lengths.inference.inner_graphs[node]
    outputs = _transform(inner.fgraph.outputs, lengths.inside(inner.outer))
    if outputs == inner.fgraph.outputs:
        return node
    graph = FunctionGraph(inner.fgraph.inputs, outputs)
    node = _rebuilt(node, with_inner_graph(node, graph), node.inputs)
    lengths.inference.known(node.outputs[0])
    return node
