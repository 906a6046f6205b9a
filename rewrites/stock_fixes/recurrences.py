"""Stock rewrites whose time grows much faster than a graph that a Python loop builds.

They write a nested sum or product out term by term, also where others use its parts.
Each step of a recurrence then holds all steps before it.
"""

from collections.abc import Collection

import pytensor.scalar as ps
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle

from rewrites.stock_fixes.wrapping import precedes

MAX_TERMS = 12
_SUMS, _PRODUCTS = (ps.Add, ps.Sub, ps.Neg), (ps.Mul, ps.TrueDiv, ps.Reciprocal)


@precedes("local_add_canonizer")
def repeats_few_terms(fgraph: FunctionGraph, node: Apply) -> bool:
    return _shared_terms(fgraph, node.inputs, _SUMS) <= MAX_TERMS


@precedes("local_mul_canonizer")
def repeats_few_factors(fgraph: FunctionGraph, node: Apply) -> bool:
    return _shared_terms(fgraph, node.inputs, _PRODUCTS) <= MAX_TERMS


@precedes("local_greedy_distributor")
def distributes_over_few_terms(fgraph: FunctionGraph, node: Apply) -> bool:
    """It tries each factor on each term of each other factor."""
    return repeats_few_factors(fgraph, node) and all(
        _shared_terms(fgraph, [factor], _SUMS) <= MAX_TERMS
        for factor in _terms(node.out, _PRODUCTS)
    )


@precedes("local_dimshuffle_lift")
def is_no_entry_of_a_vector(fgraph: FunctionGraph, node: Apply) -> bool:
    """The axis of a scalar slope would move up one step in each pass over the graph."""
    users = fgraph.clients[node.out]
    return node.inputs[0].type.ndim > 0 or not all(type(u.op) is Join for u, _ in users)


def _shared_terms(
    fgraph: FunctionGraph, parts: Collection[Variable], family: tuple
) -> int:
    """Count, until there are too many, the terms that come from parts with other users."""
    count, pending = 0, list(parts)
    while pending and count <= MAX_TERMS:
        var = pending.pop()
        if len(fgraph.clients.get(var, ())) > 1:
            count += len(_terms(var, family)) - 1
        else:
            pending += _parts(var, family)
    return count


def _terms(root: Variable, family: tuple) -> list[Variable]:
    """Write a variable out, but stop soon after there are too many terms."""
    terms: list[Variable] = []
    pending = [root]
    while pending and len(terms) + len(pending) <= MAX_TERMS + 1:
        var = pending.pop()
        if parts := _parts(var, family):
            pending += parts
        else:
            terms.append(var)
    return terms + pending


def _parts(var: Variable, family: tuple) -> Collection[Variable]:
    op = var.owner.op if var.owner else None
    is_padding = isinstance(op, DimShuffle) and op.is_left_expand_dims
    is_part = is_padding or isinstance(getattr(op, "scalar_op", None), family)
    return var.owner.inputs if is_part else ()
