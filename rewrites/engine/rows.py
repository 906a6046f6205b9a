"""Graphs that treat each row on its own, and what their rows depend on.

A *place* is a variable together with the axis along which its rows run.
"""

from dataclasses import dataclass

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Constant, Variable
from pytensor.tensor.basic import Alloc, Join
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape
from pytensor.tensor.special import LogSoftmax, LogSumExp, Softmax
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import operands
from shape_infer.facts.groups import Column
from shape_infer.facts.traits import Trait, has_trait, source_of
from shape_infer.facts.walk import Walk

type Place = tuple[Variable, int]

#: A walk treats what lies past this many places as opaque.
MAX_PLACES = 2000


def input_axes(x: Variable, axis: int) -> list[int | None] | None:
    """Return the row axis of each input, None for one that all rows share.

    Return None if a row of ``x`` is not known to depend on that row alone.
    """
    if x.owner is None or len(x.owner.outputs) > 1:
        return None
    op, inputs = x.owner.op, x.owner.inputs
    shared: list[int | None] = [None] * (len(inputs) - 1)

    def aligned(v: Variable, rank: int = x.type.ndim) -> int | None:
        own = axis - rank + v.type.ndim
        return own if own >= 0 and v.type.shape[own] != 1 else None

    if has_trait(x, Trait.ELEMENTWISE):
        return list(map(aligned, inputs))
    if source_of(x, Trait.PASSES_ON) is not None:
        return None if isinstance(op, SpecifyShape) else [axis, *shared]
    match op:
        case Blockwise() if (
            axis < op.batch_ndim(x.owner) and not op.core_op.destroy_map
        ):
            return [aligned(v, v.type.ndim) for v in inputs]
        case DimShuffle():
            return [None if op.new_order[axis] == "x" else op.new_order[axis]]
        case Alloc():
            return [aligned(inputs[0]), *shared]
        case Dot():
            return [0, None] if axis == 0 else [None, 1]
        case CAReduce() | LogSumExp():
            return [[k for k in range(inputs[0].type.ndim) if k not in op.axis][axis]]
        case Softmax() | LogSoftmax() if op.axis is not None and axis not in op.axis:
            return [axis]
        case Join() if op.axis != axis:
            return [axis] * len(inputs)
        case Subtensor():
            cuts = [*op.idx_list, *[slice(None)] * inputs[0].type.ndim]
            source = [k for k, cut in enumerate(cuts) if isinstance(cut, slice)][axis]
            return [source, *shared] if cuts[source] == slice(None) else None
        case AdvancedSubtensor():
            indices = inputs[1:]
            rank = max(index.type.ndim for index in indices)
            leading = op.idx_list == tuple(range(len(indices))) and axis < rank
            if leading and all(index.type.dtype != "bool" for index in indices):
                return [None, *(aligned(index, rank) for index in indices)]
    return None


def places_behind(*roots: Variable, limit: int = MAX_PLACES) -> Walk[Place]:
    """Walk what the rows of `roots`, along their first axis, are computed from."""

    def behind(place: Place) -> list[Place] | None:
        if (axes := input_axes(*place)) is None:
            return None
        pairs = zip(place[0].owner.inputs, axes, strict=True)
        return [(v, k) for v, k in pairs if k is not None]

    return Walk([(x, 0) for x in roots if x.type.shape[0] != 1], behind, limit)


@dataclass(frozen=True)
class Sources:
    """What makes one row differ from another."""

    columns: list[Column]
    only_data: bool  # If so, rows with equal columns are equal.
    masks: list[np.ndarray]  # Data that a switch within depends on.


def sources(roots: list[Variable], facts: Evidence) -> Sources:
    walk, masks = places_behind(*roots), []
    for x, axis in walk.steps:
        mask = facts.data(x.owner.inputs[0]) if operands(x, ps.Switch) else None
        if mask is not None and 1 < mask.size == mask.shape[axis]:
            masks.append(mask.ravel() != 0)
    ends = walk.ends
    columns = [(x, axis) for x, axis in ends if isinstance(x, Constant)]
    return Sources(columns, len(columns) == len(ends), masks)
