"""``Blockwise``: the core op's rule, applied to one item of each batch."""

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorType
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.subtensor import Subtensor

from shape_infer.describe import describe
from shape_infer.facts.values import Span
from shape_infer.ops.linalg import by_signature
from shape_infer.registry import Shapes, infer_shape, register
from shape_infer.scope import Scope

#: How many ops back the items of an integer batch are followed.
MAX_DEPTH = 8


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
    entries, span = None, known.span
    if span is not None and (single := _single(batch, rank, MAX_DEPTH)) is not None:
        entries = scope.inference.entries(single)
        entries = None if entries is None else entries.reshape(entries.shape[rank:])
    if span is not None and not is_single:
        span = Span(span.low, span.high)
    return scope.stand_in(item, shape=known.shape[rank:], entries=entries, span=span)


def _single(batch: Variable, rank: int, depth: int) -> Variable | None:
    """Return a batch of one that stands for all items, if they are made to be equal.

    So are the shape vectors of a vectorised graph: broadcast, and then computed on.
    """
    if all(batch.type.broadcastable[:rank]):
        return batch
    node, op = batch.owner, batch.owner_op
    data = 1
    match op:
        case Alloc():
            value = pt.atleast_Nd(node.inputs[0], n=batch.type.ndim)
            single = _single(value, rank, depth - 1) if depth else None
            return (
                None
                if single is None
                else op(single, *[1] * rank, *node.inputs[1 + rank :])
            )
        case Elemwise():
            is_itemwise, data = True, len(node.inputs)
        case Join():
            is_itemwise, data = op.axis >= rank, len(node.inputs)
        case DimShuffle():
            is_itemwise = op.new_order[:rank] == tuple(range(rank))
        case CAReduce():
            is_itemwise = op.axis is not None and min(op.axis, default=rank) >= rank
        case Subtensor():
            is_itemwise = op.idx_list[:rank] == (slice(None),) * rank
        case _:
            return None
    if not is_itemwise or not depth:
        return None
    singles = [_single(value, rank, depth - 1) for value in node.inputs[:data]]
    if any(single is None for single in singles):
        return None
    return op.make_node(*singles, *node.inputs[data:]).outputs[batch.index]
