"""Elementwise ops, reductions, and ops that keep their input's shape."""

from pytensor.compile.ops import DeepCopyOp, TypeCastingOp
from pytensor.graph import Apply, Op
from pytensor.printing import Print
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import ScalarOp
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.extra_ops import (
    CpuContiguous,
    CumOp,
    FillDiagonal,
    FillDiagonalOffset,
)
from pytensor.tensor.math import Argmax, NonZeroDimsCAReduce
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.sort import ArgSortOp, SortOp

from shape_infer.errors import ShapeError
from shape_infer.facts.values import as_claim
from shape_infer.probes import Measure
from shape_infer.registry import Shapes, register
from shape_infer.scope import Scope
from shape_infer.sizes import symbols_of


@register(Elemwise)
def elemwise(op: Elemwise, node: Apply, scope: Scope) -> Shapes:
    return [scope.broadcast(map(scope.axes, node.inputs))] * len(node.outputs)


@register(CAReduce)
@register(Argmax)
def reduction(op: CAReduce | Argmax, node: Apply, scope: Scope) -> Shapes:
    axes = scope.axes(node.inputs[0])
    reduced = [
        axis.axis
        for axis in axes
        if op.axis is None or {axis.axis, axis.axis - len(axes)} & set(op.axis)
    ]
    if isinstance(op, Argmax) or (
        isinstance(op, NonZeroDimsCAReduce) and not op.initial
    ):
        for k in reduced:
            scope.require(axes[k].length > 0, "{axis} is empty", axis=axes[k])
    return [[axis.length for axis in axes if axis.axis not in reduced]]


@register(ArgSortOp)
@register(CpuContiguous)
@register(CumOp)
@register(DeepCopyOp)
@register(FillDiagonalOffset)
@register(Print)
@register(SortOp)
@register(TypeCastingOp)
def same_shape(op: Op, node: Apply, scope: Scope) -> Shapes:
    return [scope.shape(node.inputs[0])]


@register(FillDiagonal)
def fill_diagonal(op: FillDiagonal, node: Apply, scope: Scope) -> Shapes:
    axes = scope.axes(node.inputs[0])
    if len(axes) > 2:
        scope.agree(*axes)
    return same_shape(op, node, scope)


@register(ScalarFromTensor)
@register(ScalarOp)
@register(Shape)
@register(Shape_i)
@register(TensorFromScalar)
def static_shape(op: Op, node: Apply, scope: Scope) -> Shapes:
    return [None] * len(node.outputs)


@register(CheckAndRaise)
def check_and_raise(op: CheckAndRaise, node: Apply, scope: Scope) -> Shapes:
    # An assertion about lengths is an obligation, if our error is of the class it raises.
    if issubclass(ShapeError, op.exc_type):
        for condition in node.inputs[1:]:
            claim = as_claim(scope.inference.entries(condition)[()])  # type: ignore[index]
            probes = [scope.inference.probes[symbol] for symbol in symbols_of(claim)]
            if probes and all(probe.measure is Measure.LENGTH for probe in probes):
                scope.require(claim, "{text}", text=op.msg)
    return same_shape(op, node, scope)
