"""`Blockwise` of any op that kernels know."""

from dataclasses import replace

from pytensor.graph import Apply
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.tensor.blockwise import Blockwise

from rewrites.kernels.ir.domain import long_axes
from rewrites.kernels.ir.tensor import Tensor, scalar
from rewrites.kernels.lowering.batches import takes_batches
from rewrites.kernels.lowering.context import Context, UnsupportedError, lower
from rewrites.kernels.lowering.graph import lower_graph
from rewrites.kernels.lowering.recurrence import Recurrence, row


@lower.register(Blockwise)
def _blockwise(
    op: Blockwise, node: Apply, ctx: Context, *inputs: Tensor
) -> Tensor | list[Tensor]:
    if takes_batches(op.core_op):
        return lower(op.core_op, node, ctx, *inputs)
    if lower.dispatch(type(op.core_op)) is lower.dispatch(object):
        raise UnsupportedError(op)
    ndim = op.batch_ndim(node)
    variables = [var.type.clone(shape=var.type.shape[ndim:])() for var in node.inputs]
    core = FrozenFunctionGraph.from_io(
        variables, op.core_op.make_node(*variables).outputs
    )
    # The copy shares the context's checks and lengths.
    return _loop(core, replace(ctx, trusts_indices=False), list(inputs), ndim)


def _loop(
    core: FrozenFunctionGraph, ctx: Context, inputs: list[Tensor], ndim: int
) -> list[Tensor]:
    """Unlike `over_batch`, with checks in the body and shapes that may rest on values."""
    if not ndim:
        return lower_graph(core, ctx, inputs)
    [count] = ctx.common_shape([x.shape[:1] for x in inputs])
    # A lone number is kept out of memory: it may be a length.
    numbers = {x: x.item() for x in inputs if not long_axes(x.shape)}
    arrays = {
        x: x.broadcast((count, *x.shape[1:])).stored()
        for x in inputs
        if x not in numbers
    }
    loop, body = (
        Recurrence(count, [*arrays.values()], [*numbers.values()]),
        ctx.nested(),
    )
    rows = [
        row(arrays[x], loop.counter)
        if x in arrays
        else scalar(numbers[x]).broadcast(x.shape[1:])
        for x in inputs
    ]
    values = _loop(core, body, rows, ndim - 1)
    if any(map(loop.varies, values)):
        raise UnsupportedError(core)
    loop.repeat.body += body.checks
    return [loop.stack(value) for value in values]
