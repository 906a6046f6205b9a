"""Indexing that takes everything, or exactly one part of a join."""

from itertools import accumulate

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import ARange, Join
from pytensor.tensor.subtensor import (
    Subtensor,
    unflatten_index_variables,
)

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import rule
from shape_infer.ops.indexing import slice_length
from shape_infer.sizes import ClaimLike, SizeLike, eq

_WHOLE = slice(None)


def _index(node: Apply) -> list[slice | Variable]:
    return list(unflatten_index_variables(node.inputs[1:], node.op.idx_list))


def _has_unit_step(entry: slice, facts: Evidence) -> ClaimLike:
    return entry.step is None or eq(facts.value(entry.step), 1)


@rule(Subtensor)
def useless_slice(node: Apply, facts: Evidence) -> Variable | None:
    """x[a:b] -> x, on each axis where the slice is as long as the axis."""
    x, index = node.inputs[0], _index(node)
    lengths = iter(facts.shape(node.outputs[0]))
    simpler = []
    for entry, n in zip(index, facts.shape(x), strict=False):
        if isinstance(entry, slice):
            is_whole = eq(next(lengths), n) & _has_unit_step(entry, facts)
            if entry != _WHOLE and facts.proves(is_whole):
                facts.require(is_whole, f"the slice keeps all {n} entries")
                entry = _WHOLE
        simpler.append(entry)
    if all(isinstance(entry, slice) and entry == _WHOLE for entry in simpler):
        return x
    return None if simpler == index else x[tuple(simpler)]


@rule(Subtensor)
def part_of_join(node: Apply, facts: Evidence) -> Variable | None:
    """concatenate([a, b])[:len(a)] -> a, and likewise for any other part."""
    joined, index = node.inputs[0], _index(node)
    if not isinstance(joined.owner_op, Join):
        return None
    axis, parts = joined.owner.op.axis, joined.owner.inputs
    if len(index) != axis + 1 or not all(isinstance(e, slice) for e in index):
        return None
    *others, entry = index
    if any(other != _WHOLE for other in others):
        return None
    before: SizeLike = 0
    if entry.start is not None:
        before = slice_length(
            facts.shape(joined)[axis], None, facts.value(entry.start), 1
        )
    taken = facts.shape(node.outputs[0])[axis]
    lengths = [facts.shape(part)[axis] for part in parts]
    for part, n, start in zip(parts, lengths, accumulate([0, *lengths]), strict=False):
        is_part = eq(before, start) & eq(taken, n) & _has_unit_step(entry, facts)
        if facts.proves(is_part):
            facts.require(is_part, f"the slice takes {n} entries from position {start}")
            return part.astype(joined.type.dtype)
    return None


@rule(pattern=pt.vector("x")[pt.lvector("i")])
def gather_of_everything(x: Variable, i: Variable, facts: Evidence) -> Variable | None:
    """x[arange(n)] -> x, where x has n rows."""
    match [*map(facts.value, i.owner.inputs)] if isinstance(i.owner_op, ARange) else []:
        case [0, stop, 1] if stop is not None:
            facts.require(eq(stop, facts.shape(x)[0]))
            return x
    return None
