"""Work on the few entries that a gather repeats, not on their many copies."""

from math import prod

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum

from rewrites.algebra.cost import LEAST_SAVING, TRANSCENDENTAL, cost_per_entry, saving
from rewrites.algebra.match import (
    constant,
    data_of,
    gathered,
    is_in_a_branch,
    made_by,
    precision_of,
    static_size,
)
from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from shape_infer import eq

MAX_NODES = 32  # Of the function that is moved.
HOLD_COUNTS = ("int64", "uint64", "float32", "float64")


@rule(Elemwise, stages=[Stage.STABLE])
def compute_before_gather(node: Apply, facts: Evidence) -> Variable | None:
    """f(a[i]) -> f(a)[i], where a is shorter than i."""
    if len(node.outputs) > 1 or (found := _function_of_gathers(node)) is None:
        return None
    facts.require(
        not is_in_a_branch(node.out, facts.fgraph), "no switch discards its entries"
    )
    gathers, shared = found
    index = gathers[0].owner.inputs[1]
    tables = [x.owner.inputs[0] for x in gathers]
    nodes = list(toposort(node.outputs, blockers=[*gathers, *shared]))
    if (data := data_of(index)) is None:
        facts.require(
            any(cost_per_entry(step) >= TRANSCENDENTAL for step in nodes),
            "the function costs more than finding the entries in use",
        )
        _require_shorter(tables, index, facts)
        tables = [_without_unpicked(table, index) for table in tables]
    else:
        used, position = np.unique(data, return_inverse=True)
        facts.require(len(used) < data.size, "the index repeats entries")
        tables = [_entries(table, used, facts) for table in tables]
        index = constant(position.reshape(data.shape))

    small = dict(zip(gathers, tables, strict=True))
    for x in shared:
        small[x] = x.squeeze(tuple(range(1, index.type.ndim)))
    for step in nodes:
        small[step.out] = step.op(*(small[x] for x in step.inputs))
    result = small[node.out][index]
    if data is None or static_size(node.out) is None:
        moved = [*gathers, *(step.out for step in nodes[:-1])]
        users = {user for x in moved for user, _ in facts.fgraph.clients[x]}
        gains = users <= set(nodes) or cost_per_entry(node) >= TRANSCENDENTAL
    else:
        gains = saving(facts.fgraph, node.out, result, data.size) > LEAST_SAVING
    facts.require(gains, "it saves work")
    return result


@rule(Sum, stages=[Stage.STABLE])
def count_instead_of_gather(node: Apply, facts: Evidence) -> Variable | None:
    """sum(a[i]) -> sum(counts * a), where a is shorter than i."""
    [x], op = node.inputs, node.op
    if (pair := gathered(x)) is None or op.acc_dtype not in HOLD_COUNTS:
        return None
    a, index = pair
    rank = index.type.ndim
    axes = range(x.type.ndim) if op.axis is None else op.axis
    if rank == 0 or not set(range(rank)) <= set(axes):
        return None
    facts.require(len(facts.fgraph.clients[x]) == 1, "nothing else needs the gather")
    dtype = precision_of(node)
    if (data := data_of(index)) is None:
        _require_shorter([a], index, facts)
        counts = _counts(a, index).astype(dtype)
        terms = pt.switch(counts > 0, counts * a.astype(dtype), 0)
    else:
        used, times = np.unique(data, return_counts=True)
        facts.require(len(used) < data.size, "the index repeats entries")
        counts = pt.shape_padright(constant(times.astype(dtype)), a.type.ndim - 1)
        terms = counts * _entries(a, used, facts).astype(dtype)
    remaining = [0, *(axis - rank + 1 for axis in axes if axis >= rank)]
    return terms.sum(remaining, dtype=node.out.type.dtype, acc_dtype=op.acc_dtype)


def _function_of_gathers(node: Apply) -> tuple[list[Variable], list[Variable]] | None:
    """Return the gathers, all by one index, and the operands that all rows share."""
    gathers, shared, seen = [], [], set()
    stack = list(node.inputs)
    while stack:
        x = stack.pop()
        if x in seen:
            continue
        seen.add(x)
        if x.type.broadcastable[:1] != (False,):
            shared.append(x)
        elif gathered(x):
            gathers.append(x)
        elif made_by(x, Elemwise) and x.owner.nout == 1 and len(seen) < MAX_NODES:
            stack += x.owner.inputs
        else:
            return None
    if not gathers:
        return None
    index = gathers[0].owner.inputs[1]
    rank = index.type.ndim
    alike = all(_same_index(x.owner.inputs[1], index) for x in gathers)
    broadcast = all(all(x.type.broadcastable[:rank]) for x in shared)
    return (gathers, shared) if rank and alike and broadcast else None


def _same_index(index: Variable, other: Variable) -> bool:
    if index is other:
        return True
    data, other_data = data_of(index), data_of(other)
    return (
        data is not None and other_data is not None and np.array_equal(data, other_data)
    )


def _require_shorter(tables: list[Variable], index: Variable, facts: Evidence) -> None:
    length, *others = (facts.shape(table)[0] for table in tables)
    facts.require(length < prod(facts.shape(index)))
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
