"""Order along an axis, which gives the sign and the total of successive differences.

Cumulative probabilities are the common case: ``diff(join(0, cdf(cutpoints - x), 1))``.
Entries that are NaN are left out of every claim here.
"""

from collections.abc import Callable

import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.subtensor import (
    IncSubtensor,
    Subtensor,
    unflatten_index_variables,
)

from shape_infer.facts.ranges.arithmetic import STRICT, Increasing
from shape_infer.facts.ranges.interval import Interval

RangeOf = Callable[[Variable], Interval]


def fixed_slice(x: Variable) -> tuple[int, slice] | None:
    """Return the axis and the bounds if ``x`` reads or writes one constant slice."""
    if not (x.owner and isinstance(x.owner.op, Subtensor | IncSubtensor)):
        return None
    bounds = x.owner.inputs[1 if isinstance(x.owner.op, Subtensor) else 2 :]
    if not all(isinstance(bound, Constant) for bound in bounds):
        return None
    values = [int(bound.data) for bound in bounds]
    indices = unflatten_index_variables(values, x.owner.op.idx_list)
    cuts = [(axis, cut) for axis, cut in enumerate(indices) if cut != slice(None)]
    if len(cuts) != 1 or not isinstance(cuts[0][1], slice):
        return None
    return cuts[0][0], cuts[0][1]


def differenced(x: Variable) -> tuple[Variable, int] | None:
    """Return ``(y, axis)`` if ``x`` is ``y[1:] - y[:-1]`` along that axis."""
    op = x.owner and x.owner.op
    if not (isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Sub)):
        return None
    later, earlier = x.owner.inputs
    if not all(v.owner and isinstance(v.owner.op, Subtensor) for v in (later, earlier)):
        return None
    y, cut = later.owner.inputs[0], fixed_slice(later)
    if cut is None or cut[1] != slice(1, None) or earlier.owner.inputs[0] is not y:
        return None
    axis, length = cut[0], y.type.shape[cut[0]]
    stops = (-1,) if length is None else (-1, length - 1)
    if fixed_slice(earlier) not in [(axis, slice(None, stop)) for stop in stops]:
        return None
    return y, axis


def is_sorted(x: Variable, axis: int, range_of: RangeOf) -> bool:
    """Say whether the floats ``x`` provably never decrease along ``axis``."""
    if x.type.dtype not in ("float32", "float64"):
        return False
    if not (x.owner and isinstance(x.owner.op, Join) and x.owner.op.axis == axis):
        return _is_sorted_part(x, axis, range_of)
    parts = x.owner.inputs
    ranges = [range_of(part) for part in parts]
    ends = [end for interval in ranges for end in (interval.low, interval.high)]
    return ends == sorted(ends) and all(
        _is_sorted_part(part, axis, range_of) for part in parts
    )


def _is_sorted_part(x: Variable, axis: int, range_of: RangeOf) -> bool:
    while x.type.shape[axis] != 1:
        if x.owner is None or not x.type.dtype.startswith("float"):
            return False
        op, inputs = x.owner.op, x.owner.inputs
        if isinstance(op, CumOp):
            adds = op.mode == "add" and op.axis == axis
            return adds and _steps(inputs[0], axis, range_of).low >= 0
        if isinstance(op, DimShuffle):
            x, axis = inputs[0], op.new_order[axis]
            continue
        varying = [v for v in inputs if isinstance(op, Elemwise) and _varies(v, axis)]
        if len(varying) != 1:
            return False
        [x], kind = varying, type(op.scalar_op)
        if not (
            isinstance(STRICT.get(kind), Increasing)
            or kind is ps.Add
            or (kind is ps.Sub and x is inputs[0])
            or (
                kind is ps.Mul
                and all(range_of(v).low > 0 for v in inputs if v is not x)
            )
        ):
            return False
    return True


def _varies(x: Variable, axis: int) -> bool:
    return x.type.shape[axis] != 1


def _steps(x: Variable, axis: int, range_of: RangeOf) -> Interval:
    """Bound the entries of ``x`` after the first."""
    sets = x.owner and isinstance(x.owner.op, IncSubtensor)
    if sets and x.owner.op.set_instead_of_inc:
        cut = fixed_slice(x)
        if cut == (axis, slice(1, None)):
            return range_of(x.owner.inputs[1])
    return range_of(x)


def total_of_differences(
    x: Variable, axes: tuple[int, ...], range_of: RangeOf
) -> float | None:
    """Return the sum of ``x`` over ``axes``, if it telescopes between known ends."""
    if (pair := differenced(x)) is None or axes != (pair[1],):
        return None
    y, axis = pair
    if not (y.owner and isinstance(y.owner.op, Join) and is_sorted(y, axis, range_of)):
        return None
    first, last = y.owner.inputs[0], y.owner.inputs[-1]
    start, end = range_of(first), range_of(last)
    if _varies(first, axis) or _varies(last, axis) or y.owner.op.axis != axis:
        return None
    known = all(bound.is_point and not bound.unbounded for bound in (start, end))
    return end.low - start.low if known else None
