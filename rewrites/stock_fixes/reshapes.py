"""Stock rewrites of reshapes and ranges that miss empty arrays and clamped bounds."""

import math
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import ARange
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import unflatten_index_variables

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from rewrites.rules.shape.alloc import same_shape
from rewrites.stock_fixes.wrapping import corrects, new_nodes
from shape_infer import facts_of


@corrects("local_useless_reshape")
def reshape_of_empty(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """If all lengths but one stay, that one stays too, unless there are no entries."""
    x, [out] = node.inputs[0], node.outputs
    if x.type.ndim > 1:
        facts.require(same_shape(x, out, facts) | (math.prod(facts.shape(x)) > 0))
    return proposed


@corrects(
    "local_batched_matmul_to_core_matmul_with_reshape",
    "specialize_matmul_to_batched_dot",
    "batched_vector_b_solve_to_matrix_b_solve",
)
def merge_axes_by_length(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """These merge neighbouring axes with a -1, which fails if another axis is empty."""
    for new in new_nodes(proposed, facts):
        if not isinstance(new.op, Reshape):
            continue
        x, shape = new.inputs
        lengths = facts_of(facts.fgraph).values(shape) or []
        for at in (k for k, n in enumerate(lengths) if isinstance(n, int) and n == -1):
            merged = tuple(x.shape)[at : at + 1 + x.type.ndim - len(lengths)]
            stated = [pt.mul(1, *merged) if k == at else n for k, n in enumerate(shape)]
            new.inputs[1] = pt.as_tensor(stated, dtype="int64")
            facts_of(facts.fgraph).inference.forget(new)
    return proposed


@rule(ARange, stages=[Stage.EARLY], tags=["stock_fix"])
def arange_of_negative_stop(node: Apply, facts: Evidence) -> Variable | None:
    """arange(n) -> arange(max(n, 0)), since stock takes `n` itself for the length."""
    start, stop, step = node.inputs
    if facts.value(start) != 0 or facts.value(step) != 1 or facts.value(stop) is None:
        return None
    if facts.proves(facts.value(stop) >= 0):
        return None
    return node.op(start, pt.maximum(stop.astype("int64"), 0), step)


@rule(Reshape, stages=[Stage.EARLY], tags=["stock_fix"])
def reshape_to_any_negative(node: Apply, facts: Evidence) -> Variable | None:
    """A length below -1 -> -1: NumPy takes it so, but stock's shape inference does not."""
    x, shape = node.inputs
    lengths = facts_of(facts.fgraph).values(shape)
    if lengths is None or all(facts.proves(n >= -1) for n in lengths):
        return None
    stated = [
        given if facts.proves(n >= -1) else pt.maximum(given, -1)
        for n, given in zip(lengths, shape, strict=True)
    ]
    return node.op(x, pt.as_tensor(stated))


@corrects("local_dimshuffle_subtensor")
def only_entry_of_slice(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """A slice of one entry need not hold the one at `start`, or the first if it has none."""
    sliced = node.inputs[0].owner
    index = unflatten_index_variables(sliced.inputs[1:], sliced.op.idx_list)
    for entry, n in zip(index, facts.shape(sliced.inputs[0]), strict=False):
        if isinstance(entry, slice) and entry.start is not None:
            facts.require(
                (-n <= facts.value(entry.start)) & (facts.value(entry.start) < n)
            )
        elif isinstance(entry, slice) and entry.step is not None:
            facts.require(facts.value(entry.step) > 0)
    return proposed
