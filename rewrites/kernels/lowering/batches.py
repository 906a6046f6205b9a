"""Ops that take leading axes as a batch."""

from collections.abc import Callable, Sequence

from pytensor.graph import Apply, Op
from pytensor.tensor.blockwise import Blockwise

from rewrites.kernels.ir.expr import ONE, Shape
from rewrites.kernels.ir.tensor import Tensor
from rewrites.kernels.lowering.context import Context, lower
from rewrites.kernels.lowering.recurrence import Recurrence, row

_batched: list[type[Op]] = []


def lower_batched[F: Callable](op_class: type[Op]) -> Callable[[F], F]:
    """As `lower.register`, for a function that can take the inputs of a `Blockwise`."""
    _batched.append(op_class)
    return lower.register(op_class)


def takes_batches(op: Op) -> bool:
    return isinstance(op, tuple(_batched))


def batch_ndim(node: Apply) -> int:
    return node.op.batch_ndim(node) if isinstance(node.op, Blockwise) else 0


def common_batch(ctx: Context, ndim: int, *tensors: Tensor) -> list[Tensor]:
    """Broadcast all axes but the last `ndim`."""
    batch = ctx.common_shape([x.shape[:-ndim] for x in tensors])
    return [x.broadcast(batch + x.shape[-ndim:]) for x in tensors]


def over_batch(
    function: Callable[..., Sequence[Tensor]], batch: Shape, *operands: Tensor
) -> list[Tensor]:
    """Apply a function at one index of the operands' leading axes after another."""
    if not batch:
        return list(function(*operands))
    if batch[0] is ONE:
        inner = (x.transpose(range(1, len(x.shape))) for x in operands)
        values = over_batch(function, batch[1:], *inner)
        return [x.transpose([None, *range(len(x.shape))]) for x in values]
    stored = [x.stored() for x in operands]
    loop = Recurrence(batch[0], stored)
    values = over_batch(function, batch[1:], *(row(x, loop.counter) for x in stored))
    return [loop.stack(value) for value in values]
