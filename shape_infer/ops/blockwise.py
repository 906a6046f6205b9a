"""``Blockwise``: the core op's rule, applied to one item of each batch."""

from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorType
from pytensor.tensor.blockwise import Blockwise

from shape_infer.describe import describe
from shape_infer.ops.linalg import by_signature
from shape_infer.registry import Shapes, infer_shape, register
from shape_infer.scope import Scope
from shape_infer.values import Span


@register(Blockwise)
def blockwise(op: Blockwise, node: Apply, scope: Scope) -> Shapes:
    rank = op.batch_ndim(node)
    batch = scope.broadcast(scope.axes(v)[:rank] for v in node.inputs)

    inputs = [_item(v, rank, scope) for v in node.inputs]
    core = op.core_op.make_node(*inputs)
    # The core op may have wrapped an item, as it does a scalar index.
    scope.batches.update(zip(core.inputs, node.inputs, strict=True))
    start = len(scope.obligations)
    shapes = infer_shape(op.core_op, core, scope)
    if infer_shape.dispatch(type(op.core_op)) is infer_shape.dispatch(object):
        # With no rule to go by, the signature is all that the op promises.
        promised = by_signature(op.signature, [*map(scope.axes, core.inputs)], scope)
        shapes = [
            [a if b is None else b for a, b in zip(own or named, named, strict=True)]  # type: ignore[arg-type]
            for own, named in zip(shapes, promised, strict=True)
        ]

    # What varies from item to item cannot be read off the graph.
    items = {*inputs, *core.inputs, *core.outputs}

    def is_outside(size: object) -> bool:
        return size is not None and items.isdisjoint(scope.inference.sources(size))

    scope.obligations[start:] = [
        each for each in scope.obligations[start:] if all(map(is_outside, each.sizes))
    ]
    return [
        [*batch, *(n if is_outside(n) else None for n in shape or [None] * len(names))]
        for shape, names in zip(shapes, op.outputs_sig, strict=True)
    ]


def _item(batch: Variable, rank: int, scope: Scope) -> Variable:
    """Return a stand-in for any one item of a batch."""
    known = scope.inference.known(batch)
    is_single = all(batch.type.broadcastable[:rank])
    name = describe(batch) if is_single else f"each item of {describe(batch)}"
    item = TensorType(batch.type.dtype, batch.type.shape[rank:])(name)
    entries, span = scope.inference.entries(batch), known.span
    if entries is not None:
        entries = entries.reshape(entries.shape[rank:]) if is_single else None
    if span is not None and not is_single:
        span = Span(span.low, span.high)
    return scope.stand_in(item, shape=known.shape[rank:], entries=entries, span=span)
