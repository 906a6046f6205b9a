"""Sets of a tensor's entries. What constants decide is computed at once."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Constant, Variable

from shape_infer.facts.data import evaluate

#: All entries, none, or a boolean tensor that broadcasts against them.
type Mask = bool | Variable

#: The ops that one step from mask to mask may take, as a gather's pullback does.
_STEP_DEPTH = 8


def _value(x: Variable, depth: int) -> Any:
    if isinstance(x, Constant):
        return x.data
    if x.owner is None or not depth:
        return None
    inputs = []
    for source in x.owner.inputs:
        inputs.append(_value(source, depth - 1))
        if inputs[-1] is None:
            return None
    outputs = evaluate(x.owner, inputs)
    return None if outputs is None else outputs[x.index]


def mask_of(test: Variable, depth: int = _STEP_DEPTH) -> Mask:
    """Return where a tensor is not 0."""
    if (data := _value(test, depth)) is None:
        return test if test.type.dtype == "bool" else pt.neq(test, 0)
    data = np.asarray(data, bool)
    if data.all() or not data.any():
        return bool(data.all())
    return pt.constant(data)


def _joined(op: Any, decisive: bool, masks: Iterable[Mask]) -> Mask:
    result: Mask = not decisive
    for mask in masks:
        if isinstance(mask, bool):
            result = mask if mask is decisive else result
        elif isinstance(result, bool) or result is mask:
            result = mask
        else:
            result = mask_of(op(result, mask), 1)
        if result is decisive:
            break
    return result


def all_of(masks: Iterable[Mask]) -> Mask:
    return _joined(pt.and_, False, masks)


def any_of(masks: Iterable[Mask]) -> Mask:
    return _joined(pt.or_, True, masks)


def outside(mask: Mask) -> Mask:
    # In a fused op of the Python backend, ``~True`` is -2, which is true.
    return not mask if isinstance(mask, bool) else mask_of(pt.eq(mask, np.False_), 2)


def any_along(mask: Mask, axes: Iterable[int]) -> Mask:
    """Reduce some axes to length 1."""
    if isinstance(mask, bool):
        return mask
    long = [axis for axis in axes if mask.type.shape[axis] != 1]
    return mask_of(pt.any(mask, long, keepdims=True), 2) if long else mask


def shuffled(mask: Mask, order: Sequence[int | str]) -> Mask:
    if isinstance(mask, bool) or list(order) == list(range(mask.type.ndim)):
        return mask
    return mask_of(mask.dimshuffle(order), 1)


def anywhere(mask: Mask, ndim: int) -> Mask:
    """Return whether a mask has any entry, as a mask of `ndim` axes."""
    if isinstance(mask, bool):
        return mask
    return shuffled(any_along(mask, range(mask.type.ndim)), ["x"] * ndim)


def is_uniform(mask: Mask) -> bool:
    return isinstance(mask, bool) or all(mask.type.broadcastable)


def as_tensor(mask: Mask) -> Variable:
    return pt.constant(np.array(mask)) if isinstance(mask, bool) else mask


def weights(mask: Mask, like: Variable) -> Variable:
    """Return 1 inside a mask and 0 outside, in the shape of a tensor."""
    dtype = like.type.dtype if like.type.dtype.startswith("float") else "float32"
    ones = as_tensor(mask).astype(dtype)
    if None in like.type.shape:
        return pt.second(like, ones)
    return pt.alloc(ones, *like.type.shape)
