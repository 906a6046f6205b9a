"""Ops that run other graphs, or only some of their inputs."""

from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Variable
from pytensor.scan.op import Scan
from pytensor.tensor.basic import AllocEmpty
from pytensor.tensor.optimize import ScipyWrapperOp
from pytensor.tensor.subtensor import IncSubtensor

from shape_infer.describe import describe
from shape_infer.inner import InnerGraph
from shape_infer.probes import Measure
from shape_infer.registry import Shapes, register
from shape_infer.scope import Scope
from shape_infer.sizes import SizeLike, eq, maximum, minimum, ne, select


@register(IfElse)
def ifelse(op: IfElse, node: Apply, scope: Scope) -> Shapes:
    condition, *branches = node.inputs
    value = scope.value(condition)
    shapes = []
    for first, second in zip(branches[: op.n_outs], branches[op.n_outs :], strict=True):
        shape: list[SizeLike | None] = []
        for m, n in zip(scope.shape(first), scope.shape(second), strict=True):
            # A length read off a computed value is there only if its branch is taken.
            sources = scope.inference.sources(m) + scope.inference.sources(n)
            if any(source.owner for source in sources):
                shape.append(None)
            elif m == n:
                shape.append(m)
            else:
                shape.append(None if value is None else select(ne(value, 0), m, n))
        shapes.append(shape)
    return shapes


@register(OpFromGraph)
def op_from_graph(op: OpFromGraph, node: Apply, scope: Scope) -> Shapes:
    inner = InnerGraph(op, scope)
    for variable, outer in zip(inner.fgraph.inputs, node.inputs, strict=True):
        inner.bind(variable, outer)
    return [inner.outer_shape(output) for output in inner.fgraph.outputs]


@register(ScipyWrapperOp)
def optimiser(op: ScipyWrapperOp, node: Apply, scope: Scope) -> Shapes:
    inner = InnerGraph(op, scope)
    (point, *parameters), (start, *arguments) = inner.fgraph.inputs, node.inputs
    inner.bind_shape(point, start, scope.shape(start))
    for variable, outer in zip(parameters, arguments, strict=True):
        inner.bind(variable, outer)
    return [scope.shape(start), None]


@register(Scan)
def scan(op: Scan, node: Apply, scope: Scope) -> Shapes:
    [steps] = scope.lengths(node.inputs[:1])
    inner = InnerGraph(op, scope, skipped=eq(steps, 0))
    inputs, outputs = inner.fgraph.inputs, inner.fgraph.outputs

    for variable, outer in zip(
        op.inner_seqs(inputs), op.outer_seqs(node.inputs), strict=True
    ):
        axis = scope.axis(outer, 0)
        text = "{axis} has length {m}, too short for {n} steps"
        scope.require(axis.length >= steps, text, axis=axis, m=axis.length, n=steps)
        inner.bind_part(variable, outer, scope.shape(outer)[1:])
    for variable, outer in zip(
        op.inner_non_seqs(inputs), op.outer_non_seqs(node.inputs), strict=True
    ):
        inner.bind(variable, outer)

    # A state with taps lives in a buffer, which is also the outer output.
    buffers = [
        *op.outer_mitmot(node.inputs),
        *op.outer_mitsot(node.inputs),
        *op.outer_sitsot(node.inputs),
    ]
    taps = [
        *op.inner_mitmot_grouped(inputs),
        *op.inner_mitsot_grouped(inputs),
        *([variable] for variable in op.inner_sitsot(inputs)),
    ]
    for buffer, variables in zip(buffers, taps, strict=True):
        for variable in variables:
            inner.bind_shape(variable, _initial(buffer), scope.shape(buffer)[1:])
    for buffer, back in zip(
        op.outer_mitsot(node.inputs), op.info.mit_sot_in_slices, strict=True
    ):
        # With too short a start, the first steps would read uninitialised memory.
        axis, n = scope.axis(_initial(buffer), 0), -min(back)
        text = "{axis} has length {m}, but the taps reach {n} steps back"
        scope.require(axis.length >= n, text, axis=axis, m=axis.length, n=n)
    updates = [*op.inner_mitsot_outs(outputs), *op.inner_sitsot_outs(outputs)]
    for buffer, update in zip(buffers[op.info.n_mit_mot :], updates, strict=True):
        _require_same_state(buffer, update, inner, scope)

    shapes: list[list] = [list(scope.shape(buffer)) for buffer in buffers]
    for length, output in zip(
        op.outer_nitsot(node.inputs), op.inner_nitsot_outs(outputs), strict=True
    ):
        shapes.append([maximum(scope.value(length), 0), *inner.outer_shape(output)])
    if op.info.as_while:
        initial = [-min(taps) for taps in op.info.tap_array] + [0] * op.info.n_nit_sot
        for output, shape, kept in zip(node.outputs, shapes, initial, strict=False):
            # It may stop after any step, but not before the first.
            fresh = scope.inference.probe(output, Measure.LENGTH)
            shape[0] = minimum(maximum(fresh, kept + minimum(steps, 1)), shape[0])
    # A state without taps may change its shape at each step.
    return [*shapes, *[None] * op.info.n_untraced_sit_sot]


def _initial(buffer: Variable) -> Variable:
    """Return the initial state that `scan` wrote into a buffer, to name the state by."""
    node = buffer.owner
    is_fresh = (
        isinstance(buffer.owner_op, IncSubtensor)
        and isinstance(node.inputs[0].owner_op, AllocEmpty)
        and node.inputs[1].type.ndim == buffer.type.ndim
    )
    return node.inputs[1] if is_fresh else buffer


def _require_same_state(
    buffer: Variable, update: Variable, inner: InnerGraph, scope: Scope
) -> None:
    lengths = zip(inner.outer_shape(update), scope.shape(buffer)[1:], strict=True)
    for axis, (m, n) in enumerate(lengths):
        if m is not None and update.type.shape[axis] != 1:
            scope.require(
                inner.skipped | eq(m, n),
                "axis {axis} of the state {state} has length {n}, "
                "but a step gives it length {m}",
                axis=str(axis),
                state=describe(_initial(buffer)),
                m=m,
                n=n,
            )
