"""Elementwise ops, and the ops that pass a value through."""

from collections.abc import Sequence

import pytensor.scalar as ps
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.elemwise import Elemwise

from rewrites.guard import After
from rewrites.kernels.ir.domain import long_axes
from rewrites.kernels.ir.expr import Expr, Shape, cast, literal
from rewrites.kernels.ir.tensor import Computed, Tensor
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.scalar import Function, scalar_function


class Pointwise(Computed):
    """A function of the corresponding entries of tensors that broadcast to a shape."""

    def __init__(
        self, function: Function, dtype: str, shape: Shape, inputs: Sequence[Tensor]
    ):
        self.inputs = inputs
        spread = [tensor.broadcast(shape) for tensor in inputs]
        varying = [tensor for tensor in inputs if long_axes(tensor.shape)]

        def flat_entry(position: Expr) -> Expr:
            return function(
                *(t.flat(position) if t in varying else t.item() for t in inputs)
            )

        is_flat = all(t.is_flat and t.shape == shape for t in varying)
        super().__init__(
            dtype,
            shape,
            spread,
            entry=lambda index: function(*(tensor.at(index) for tensor in spread)),
            flat_entry=flat_entry if is_flat else None,
        )


class Either(Pointwise):
    """A switch whose condition is the same for every entry."""


def convert(tensor: Tensor, dtype: str) -> Tensor:
    if tensor.dtype == dtype:
        return tensor
    return Pointwise(lambda x: cast(x, dtype), dtype, tensor.shape, [tensor])


@lower.register(Elemwise)
@lower.register(ps.ScalarOp)
def _elemwise(op: Op, node: Apply, ctx: Context, *inputs: Tensor) -> Tensor:
    scalar_op = op.scalar_op if isinstance(op, Elemwise) else op
    dtype = node.outputs[0].type.dtype
    function = scalar_function(scalar_op, [tensor.dtype for tensor in inputs], dtype)
    is_either = isinstance(scalar_op, ps.Switch) and not long_axes(inputs[0].shape)
    kind = Either if is_either else Pointwise
    return kind(function, dtype, ctx.common_shape([x.shape for x in inputs]), inputs)


@lower.register(ScalarFromTensor)
@lower.register(TensorFromScalar)
@lower.register(TypeCastingOp)
def _identity(op: Op, node: Apply, ctx: Context, x: Tensor, *others: Tensor) -> Tensor:
    if others:
        raise UnsupportedError(op)
    return x


@lower.register(After)
def _after(op: After, node: Apply, ctx: Context, *inputs: Tensor) -> list[Tensor]:
    """No `Check` is part of a kernel, so the tokens are there before it starts."""
    return list(inputs[: op.count])


@lower.register(CheckAndRaise)
def _check(
    op: CheckAndRaise, node: Apply, ctx: Context, x: Tensor, *conditions: Tensor
) -> Tensor:
    holds = literal(True, "bool")
    for condition in conditions:
        holds &= cast(condition.item(), "bool")
    if holds.value:
        return x
    check = ctx.require(holds, op.exc_type, op.msg)
    return Pointwise(check.guard, x.dtype, x.shape, [x])
