"""Cheap conditions under which an expression holds no NaN."""

from math import inf

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc, Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.special import LogSoftmax, Softmax

from rewrites.algebra.match import (
    FLOATS,
    data_of,
    gathered,
    made_by,
    operands,
    static_size,
)
from shape_infer.facts.ranges import NAN, Interval, Ranges
from shape_infer.facts.ranges.arithmetic import STRICT
from shape_infer.facts.ranges.order import differenced

TOTAL_FUNCTIONS = (
    *(ps.Neg, ps.Abs, ps.Sqr, ps.Exp, ps.Expm1),
    *(ps.Sigmoid, ps.Softplus, ps.Tanh, ps.Erf, ps.Erfc),
)
LOGIC = (ps.AND, ps.OR, ps.Invert)
TESTS = (ps.LogicalComparison, ps.FixedLogicalComparison)
MAX_STEPS = 200
SMALLER = 4  # An operand this many times smaller than the expression is small enough.


def nan_sources(x: Variable) -> list[Variable]:
    """Return variables such that ``x`` holds a NaN if one of them does.

    In real arithmetic the converse holds too. Floats can also make a NaN of their own
    out of infinities.
    """
    ranges = Ranges()
    while len(only := _carriers(x, ranges) or []) == 1:
        [x] = only
    size = static_size(x)
    if size is None:
        return [x]
    found, stack, seen = [], [x], {x}
    while stack:
        part = stack.pop()
        own_size = static_size(part)
        if not ranges(part).nan:
            continue
        if own_size is not None and SMALLER * own_size <= size:
            found.append(part.owner.inputs[0] if made_by(part, DimShuffle) else part)
            continue
        inputs = _carriers(part, ranges)
        if inputs is None or len(seen) > MAX_STEPS:
            return [x]
        fresh = [v for v in dict.fromkeys(inputs) if v not in seen]
        seen.update(fresh)
        stack += reversed(fresh)
    return found


def pointwise_nan_source(x: Variable) -> Variable:
    """Return what is NaN in the same positions as ``x``, and takes less to compute."""
    ranges = Ranges()
    while made_by(x, Elemwise) and len(only := _carriers(x, ranges) or []) == 1:
        if ranges.where(only[0], Interval(-inf, inf))(x).nan:
            break
        [x] = only
    return x


def spoilers(*values: Variable) -> set[Variable]:
    """Return variables of which a NaN anywhere puts a NaN into one of ``values``."""
    found, stack, ranges = set(values), list(values), Ranges()
    while stack and len(found) < MAX_STEPS:
        x = stack.pop()
        inputs = operands(x, tuple(STRICT)) or _carriers(x, ranges) or []
        stack += [v for v in inputs if v not in found]
        found.update(inputs)
    return found


def has_no_nan(x: Variable) -> Variable:
    present = ~pt.isnan(x)
    return present.all() if present.type.ndim else present


def tested_for_nan(test: Variable) -> Variable | None:
    match operands(test, ps.Invert):
        case [missing] if operands(missing, ps.IsNan):
            return missing.owner.inputs[0]
    return None


def fails_only_on_nan(test: Variable) -> list[Variable] | None:
    """Return floats such that ``test`` fails exactly where one of them is NaN."""
    compared: list[Variable] = []
    stack = [test]
    while stack and len(compared) + len(stack) < MAX_STEPS:
        x = stack.pop()
        stack += operands(x, LOGIC)
        compared += [v for v in operands(x, TESTS) if v.type.dtype in FLOATS]
    plain = Ranges()
    fatal = [
        x
        for x in dict.fromkeys(compared)
        if plain(x).nan and Ranges.where(x, NAN).holds(test) is False
    ]
    numbers = Ranges({x: Interval(-inf, inf) for x in fatal})
    return fatal if numbers.holds(test) else None


def _carriers(x: Variable, ranges: Ranges) -> list[Variable] | None:
    """Return the inputs whose every NaN reaches ``x``, if ``x`` has no others."""
    if pair := differenced(x):
        return [pair[0]]
    if inputs := operands(x, (*TOTAL_FUNCTIONS, ps.Add, ps.Sub, ps.Mul)):
        return [v for v in inputs if _may_spoil(v)]
    if inputs := operands(x, (ps.Log, ps.Sqrt, ps.Log1p)):
        start = -1 if operands(x, ps.Log1p) else 0
        return inputs if ranges(inputs[0]).low >= start else None
    if inputs := operands(x, ps.Switch):
        # A value that replaces one particular number, as in clipping.
        condition, stand_in, value = inputs
        replaces = operands(condition, ps.EQ)[:1] == [value]
        return [value] if replaces and not ranges(stand_in).nan else None
    if made_by(x, Alloc):
        return x.owner.inputs[:1]
    if made_by(x, (DimShuffle, Dot, Join, MakeVector, Sum, Softmax, LogSoftmax)):
        return [v for v in x.owner.inputs if _may_spoil(v)]
    if (pair_ := gathered(x)) and (index := data_of(pair_[1])) is not None:
        a, used = pair_[0], np.unique(index)
        if len(used) == a.type.shape[0] and used[:1].tolist() == [0]:
            return [a]
        return [a[used]] if len(used) < index.size else None
    return None


def _may_spoil(x: Variable) -> bool:
    data = data_of(x)
    return data is None or bool(np.isnan(data).any())
