"""Work on the few entries that a gather repeats, not on their many copies."""

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph import Apply, Variable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum

from rewrites.engine.cost import TRANSCENDENTAL, cost_per_entry
from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import (
    constant,
    elementwise_operands,
    gathered,
    static_size,
)
from rewrites.engine.rule import Stage, rule
from rewrites.rules.data.weights import precision_of
from shape_infer import eq
from shape_infer.facts.walk import Walk

MAX_NODES = 32  # Of the function that is moved.
MAX_USERS = 64
HOLD_COUNTS = ("int64", "uint64", "float32", "float64")


@rule(Elemwise, stages=[Stage.STABLE])
def compute_before_gather(node: Apply, facts: Evidence) -> Variable | None:
    """f(a[i]) -> f(a)[i], where a is shorter than i."""
    if node.nout > 1 or (found := _function_of_gathers(node.out, facts)) is None:
        return None
    require_no_branch(node.out, facts)
    gathers, shared, steps = found
    index, tables = gathers[0].owner.inputs[1], [x.owner.inputs[0] for x in gathers]
    if (data := facts.data(index)) is None:
        is_costly = any(cost_per_entry(x.owner) >= TRANSCENDENTAL for x in steps)
        facts.worth(
            is_costly, "the function costs more than finding the entries in use"
        )
        _require_shorter(tables, index, facts)
        tables = [_without_unpicked(table, index) for table in tables]
    else:
        used, position = facts.distinct(index)
        facts.worth(len(used) < data.size, "the index repeats entries")
        pairs = (x.owner.inputs for x in gathers)
        tables = [_entries(a, facts.distinct(i)[0], facts) for a, i in pairs]
        index = constant(position)

    small = dict(zip(gathers, tables, strict=True))
    small |= {x: x.squeeze(tuple(range(1, index.ndim))) for x in shared}
    for x in steps:
        small[x] = x.owner.op(*map(small.get, x.owner.inputs))
    if data is not None and static_size(node.out) is not None:
        return facts.cheapest(node.out, [small[node.out][index]], data.size)
    users = {user for x in gathers + steps[:-1] for user in facts.users(x)}
    is_alone = users <= {x.owner for x in steps}
    facts.worth(is_alone or cost_per_entry(node) >= TRANSCENDENTAL, "it saves work")
    return small[node.out][index]


@rule(Sum, stages=[Stage.STABLE])
def count_instead_of_gather(node: Apply, facts: Evidence) -> Variable | None:
    """sum(a[i]) -> sum(counts * a), where a is shorter than i."""
    [x], op, dtype = node.inputs, node.op, precision_of(node)
    if (pair := gathered(x)) is None or op.acc_dtype not in HOLD_COUNTS:
        return None
    (a, index), rank = pair, pair[1].ndim
    axes = range(x.ndim) if op.axis is None else op.axis
    if rank == 0 or not set(range(rank)) <= set(axes):
        return None
    facts.worth(len(facts.users(x)) == 1, "nothing else needs the gather")
    if facts.data(index) is None:
        _require_shorter([a], index, facts)
        counts = _counts(a, index).astype(dtype)
        terms = pt.switch(counts > 0, counts * a.astype(dtype), 0)
    else:
        used, position = facts.distinct(index)
        facts.worth(len(used) < position.size, "the index repeats entries")
        counts = constant(np.bincount(position.ravel()), dtype)
        terms = pt.shape_padright(counts, a.ndim - 1)
        terms *= _entries(a, used, facts).astype(dtype)
    remaining = [0, *(axis - rank + 1 for axis in axes if axis >= rank)]
    return terms.sum(remaining, dtype=node.out.dtype, acc_dtype=op.acc_dtype)


def require_no_branch(x: Variable, facts: Evidence) -> None:
    """Hold back if a switch that differs by position may discard entries of ``x``.

    PyTensor keeps their NaN out of the gradient only if no gather lies between the two.
    """

    def ahead(v: Variable) -> list[Variable]:
        users = (u for u in facts.users(v) if isinstance(u.op, Elemwise | DimShuffle))
        return [out for user in users for out in user.outputs]

    is_discarded = any(
        user.op == pt.switch and position and not all(user.inputs[0].broadcastable)
        for v in Walk([x], ahead, MAX_USERS)
        for user, position in facts.fgraph.clients[v]
    )
    facts.require(not is_discarded, "no switch discards its entries")


def _function_of_gathers(x: Variable, facts: Evidence) -> tuple[list, ...] | None:
    """Return the gathers, all by one index, what all rows share, and the steps after."""

    def varies(v: Variable) -> bool:
        return v.broadcastable[:1] == (False,)

    walk = Walk(
        [x], lambda v: elementwise_operands(v) if varies(v) else None, MAX_NODES
    )
    gathers = list(filter(varies, walk.ends))
    if not (gathers and all(map(gathered, gathers))):
        return None
    shared = [v for v in walk.ends if not varies(v)]
    index, *others = (v.owner.inputs[1] for v in gathers)
    is_alike = all(
        other is index or _group_alike(index, other, facts) for other in others
    )
    is_broadcast = all(all(v.broadcastable[: index.ndim]) for v in shared)
    return (
        (gathers, shared, walk.steps)
        if index.ndim and is_alike and is_broadcast
        else None
    )


def _group_alike(index: Variable, other: Variable, facts: Evidence) -> bool:
    if facts.data(index) is None or facts.data(other) is None:
        return False
    return np.array_equal(facts.distinct(index)[1], facts.distinct(other)[1])


def _require_shorter(tables: list[Variable], index: Variable, facts: Evidence) -> None:
    length, *others = (facts.shape(table)[0] for table in tables)
    facts.worth(length < facts.size(index))
    for other in others:
        facts.require(eq(other, length))


def _entries(table: Variable, used: np.ndarray, facts: Evidence) -> Variable:
    """Return ``table[used]`` for sorted, distinct positions."""
    every = used[0] == 0 and used[-1] == len(used) - 1
    if every and facts.proves(eq(facts.shape(table)[0], len(used))):
        return pt.specify_shape(table, (len(used), *table.type.shape[1:]))
    return table[used]


def _counts(table: Variable, index: Variable) -> Variable:
    """Count how often each row is picked, shaped to broadcast against ``table``."""
    counts = pt.zeros(table.shape[:1], "int64")[index].inc(1)
    return pt.shape_padright(counts, table.type.ndim - 1)


def _without_unpicked(table: Variable, index: Variable) -> Variable:
    """Put a picked row in place of each other one, whose NaN would reach the gradient."""
    stand_in = disconnected_grad(table[index.ravel()[:1]])
    stand_in = pt.specify_broadcastable(stand_in, 0)
    return pt.switch(_counts(table, index) > 0, table, stand_in)
