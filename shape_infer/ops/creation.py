"""Ops that make a tensor from lengths."""

from pytensor.graph import Apply, Op
from pytensor.tensor.basic import Alloc, AllocEmpty, ARange, Eye, MakeVector
from pytensor.tensor.extra_ops import Bartlett

from shape_infer.ops.indexing import range_length
from shape_infer.registry import Shapes, register
from shape_infer.scope import Scope
from shape_infer.sizes import maximum, ne


@register(Alloc)
def alloc(op: Alloc, node: Apply, scope: Scope) -> Shapes:
    value, *lengths = node.inputs
    shape = scope.lengths(lengths)
    scope.broadcast_to(value, shape, "the broadcast")
    return [shape]


@register(AllocEmpty)
def alloc_empty(op: AllocEmpty, node: Apply, scope: Scope) -> Shapes:
    return [scope.lengths(node.inputs)]


@register(Eye)
def eye(op: Eye, node: Apply, scope: Scope) -> Shapes:
    return [scope.lengths(node.inputs[:2])]


@register(MakeVector)
def make_vector(op: Op, node: Apply, scope: Scope) -> Shapes:
    return [[len(node.inputs)]]


@register(ARange)
def arange(op: ARange, node: Apply, scope: Scope) -> Shapes:
    start, stop, step = map(scope.value, node.inputs)
    if step is not None:
        scope.require(ne(step, 0), "the step {step} is 0", step=node.inputs[2])
    if start is None or stop is None or step is None:
        return [None]
    return [[range_length(start, stop, step)]]


@register(Bartlett)
def bartlett(op: Bartlett, node: Apply, scope: Scope) -> Shapes:
    return [[maximum(scope.value(node.inputs[0]), 0)]]
