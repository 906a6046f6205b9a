"""Run-time broadcasts that later facts settle, as when a fit knows its data."""

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import rule
from rewrites.guard.stretch import Stretch, SumTo
from rewrites.rules.shape.alloc import broadcast_like
from shape_infer.sizes import eq


@rule(Stretch, SumTo)
def settled_broadcast(node: Apply, facts: Evidence) -> Variable:
    """stretch(x) and its sum -> x, an alloc or a plain sum, where it is proved which."""
    x, [out], axis = node.inputs[0], node.outputs, node.op.axis
    m, n = facts.shape(x)[axis], facts.shape(out)[axis]
    is_stretch = isinstance(node.op, Stretch)
    is_one = eq(m if is_stretch else n, 1)
    if facts.proves(eq(m, n)) or not facts.proves(is_one):
        facts.require(eq(m, n))
        return x
    facts.require(is_one)
    if is_stretch:
        return broadcast_like(pt.specify_broadcastable(x, axis), out, facts)
    return x.sum(axis, keepdims=True).astype(out.type.dtype)
