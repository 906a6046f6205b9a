"""Constants that repeat along an axis: stored once, or on request written out."""

import math

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor
from pytensor.tensor.variable import TensorConstant

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.rule import Stage, rule
from shape_infer.broadcasting import aligned
from shape_infer.sizes import eq

EXPANDED_SIZE = Limit("entries of a constant that is written out", 2**16)


@rule(Elemwise, Blockwise, stages=[Stage.LATE])
def collapse_constant(node: Apply, facts: Evidence) -> list[Variable] | None:
    """x + [[1, 1], [2, 2]] -> x + [[1], [2]], where x keeps the axis as long."""
    inputs, rank = list(node.inputs), _broadcast_rank(node)
    repeats = [_repeating_axes(x, rank) for x in inputs]
    if not any(repeats):
        return None
    for axis, met in enumerate(aligned(x.type.shape[:rank] for x in node.inputs)):
        repeating = [k for k, axes in enumerate(repeats) if axis in axes]
        others = [k for k, n in enumerate(met) if n != 1 and k not in repeating]
        if not repeating or not others:
            continue
        n = met[repeating[0]]
        keeper = next((k for k in others if met[k] == n), others[0])
        facts.require(eq(facts.shape(inputs[keeper])[axis], n))
        inputs[keeper] = _with_length(inputs[keeper], axis, n)
        for k in repeating:
            inputs[k] = _first_along(inputs[k], [axis])
    facts.require(inputs != node.inputs, "another operand keeps the axis as long")
    return node.op.make_node(*inputs).outputs


@rule(Alloc, IncSubtensor, AdvancedIncSubtensor, stages=[Stage.LATE])
def collapse_written_constant(node: Apply, facts: Evidence) -> list[Variable] | None:
    """x[i].set([2, 2]) -> x[i].set([2]), and likewise for inc and alloc."""
    inputs, position = list(node.inputs), 0 if isinstance(node.op, Alloc) else 1
    value = inputs[position]
    if not (axes := _repeating_axes(value, value.type.ndim)):
        return None
    # The target alone sets the shape. That it fits the constant is checked, or proved.
    inputs[position] = _first_along(value, axes)
    return node.op.make_node(*inputs).outputs


@rule(Elemwise, stages=[Stage.LATE], opt_in=True)
def expand_constant(node: Apply, facts: Evidence) -> list[Variable] | None:
    """x + [[1], [2]] -> x + [[1, 1], [2, 2]], where the result's shape is known."""
    shape = facts.shape(node.outputs[0])
    smaller = [
        x
        for x in node.inputs
        if isinstance(x, TensorConstant) and x.data.shape != shape
    ]
    if not smaller:
        return None
    lengths = [n for n in shape if isinstance(n, int)]
    facts.require(len(lengths) == len(shape), "the result's shape is fixed")
    facts.within(EXPANDED_SIZE, math.prod(lengths))
    full = {x: pt.constant(np.broadcast_to(x.data, lengths).copy()) for x in smaller}
    for constant in full.values():
        constant.tag.is_expanded = True
    return node.op.make_node(*(full.get(x, x) for x in node.inputs)).outputs


def _broadcast_rank(node: Apply) -> int:
    is_batched = isinstance(node.op, Blockwise)
    return node.op.batch_ndim(node) if is_batched else node.outputs[0].type.ndim


def _repeating_axes(x: Variable, rank: int) -> list[int]:
    """Return those of a constant's first `rank` axes along which no bit changes."""
    if not isinstance(x, TensorConstant) or getattr(x.tag, "is_expanded", False):
        return []
    if x.data.size < 2:
        return []
    # By bits, since 0.0 equals -0.0 and NaN does not equal itself.
    bits = x.data[..., None].view(np.uint8)
    slices = {k: np.moveaxis(bits, k, 0) for k in range(rank) if bits.shape[k] > 1}
    return [
        axis
        for axis, along in slices.items()
        if np.array_equal(along[0], along[-1]) and (along == along[0]).all()
    ]


def _first_along(constant: Variable, axes: list[int]) -> Variable:
    index = tuple(slice(1 if k in axes else None) for k in range(constant.type.ndim))
    return pt.constant(constant.data[index].copy(), name=constant.name)


def _with_length(x: Variable, axis: int, n: int) -> Variable:
    shape = [n if k == axis else None for k in range(x.type.ndim)]
    return x if x.type.shape[axis] == n else pt.specify_shape(x, shape)
