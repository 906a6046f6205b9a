"""Which axes of a shape become loops, and which are written out entry by entry."""

import itertools
import math
from collections.abc import Iterator

from rewrites.kernels.ir.expr import ONE, Index, Shape, literal
from rewrites.kernels.ir.statements import loop_indices

TINY = 4  # A tensor of so few entries gets no loop at all.
SHORT = 8  # The longest axis that is written out within a loop.
MAX_UNROLLED = 32  # The most entries that are written out within a loop.


def static_size(shape: Shape) -> float:
    """The number of entries, or infinity if only the call will tell."""
    lengths = [length.value for length in shape]
    return math.inf if None in lengths else math.prod(lengths)


def long_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length is not ONE]


def unrolled_axes(shape: Shape, limit: int = SHORT) -> list[int]:
    """The shortest axes, within the limit. The longest is left to fill the lanes."""
    lengths = [static_size((length,)) for length in shape]
    axes = sorted(range(len(shape)), key=lambda axis: lengths[axis])
    if math.prod(max(length, 1) for length in lengths) <= TINY:
        return sorted(axes)
    unrolled, size = [], 1.0
    for axis in axes[:-1]:
        size *= max(lengths[axis], 1)
        if lengths[axis] <= limit and size <= MAX_UNROLLED:
            unrolled.append(axis)
    return sorted(unrolled)


def points(shape: Shape, limit: int = SHORT) -> Iterator[tuple[Shape, Index]]:
    """Cover a shape with loop domains, each with the index that it stands for."""
    unrolled = unrolled_axes(shape, limit)
    domain = tuple(n for axis, n in enumerate(shape) if axis not in unrolled)
    looped = iter(loop_indices(domain))
    choices = [
        [literal(i) for i in range(n.value)] if axis in unrolled else [next(looped)]
        for axis, n in enumerate(shape)
    ]
    return ((domain, index) for index in itertools.product(*choices))
