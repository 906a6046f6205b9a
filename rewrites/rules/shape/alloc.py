"""Broadcasts that change nothing, and work that need not be broadcast first."""

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import Elemwise

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import rule
from shape_infer.sizes import ClaimLike, all_of, eq


def same_shape(value: Variable, like: Variable, facts: Evidence) -> ClaimLike:
    return all_of(map(eq, facts.shape(value), facts.shape(like)))


def broadcast_like(value: Variable, like: Variable, facts: Evidence) -> Variable:
    """Return `value` with the dtype and the proved shape of a node's output."""
    value = pt.atleast_Nd(value.astype(like.type.dtype), n=like.type.ndim)
    shape = facts.shape(like)
    # An axis that is not statically 1 is already as long, or the guard has raised.
    stretched = [n for n, m in zip(shape, value.type.shape, strict=True) if m == 1]
    if facts.proves(all_of(eq(n, 1) for n in stretched)):
        return value
    return pt.alloc(value, *map(facts.variable, shape))


@rule(Alloc)
def useless_alloc(node: Apply, facts: Evidence) -> Variable | None:
    """alloc(x, *shape) -> x, where x has that shape."""
    [out] = node.outputs
    value = pt.atleast_Nd(node.inputs[0], n=out.type.ndim)
    if all(value.type.broadcastable) and not facts.proves(
        same_shape(value, out, facts)
    ):
        return None
    facts.require(same_shape(value, out, facts))
    return value


def new_unit_axes(alloc: Apply) -> list[int]:
    """Return the axes of an `Alloc`'s value that are statically 1 only in its output."""
    value, out = alloc.inputs[0].type.shape, alloc.outputs[0].type.shape
    return [k for k, n in enumerate(value) if n is None and out[k - len(value)] == 1]


@rule(Alloc)
def unit_axes_of_alloc(node: Apply, facts: Evidence) -> Variable | None:
    """alloc(x, 1) -> the same with x statically 1, so that x can stand in for it."""
    if not (axes := new_unit_axes(node)):
        return None
    return node.op(pt.specify_broadcastable(node.inputs[0], *axes), *node.inputs[1:])


@rule(pattern=pt.second(*pt.vectors("model", "x")))
def fill_by_shape(x: Variable, node: Apply, facts: Evidence) -> Variable:
    """fill(model, x) -> x, or an alloc of the proved shape: the model is not computed."""
    return broadcast_like(x, node.out, facts)


@rule(Elemwise)
def elemwise_of_alloc(node: Apply, facts: Evidence) -> list[Variable] | None:
    """f(alloc(x), y) -> f(x, y), broadcast afterwards if it still must be."""
    if not any(isinstance(x.owner_op, Alloc) for x in node.inputs):
        return None
    small = [
        x.owner.inputs[0] if isinstance(x.owner_op, Alloc) else x for x in node.inputs
    ]
    results = node.op.make_node(*small).outputs
    pairs = list(zip(results, node.outputs, strict=True))
    if facts.may_be_differentiated and any(
        new.dtype[0] == "f" and new.broadcastable != old.broadcastable
        for new, old in pairs
    ):
        # With no entries, f would still be computed once, and its NaN reach the gradient.
        facts.require(facts.size(node.outputs[0]) > 0)
    return [broadcast_like(new, old, facts) for new, old in pairs]
