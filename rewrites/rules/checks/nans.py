"""Cheap conditions under which an expression holds no NaN."""

from math import inf

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.special import LogSoftmax, Softmax

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, gathered, made_by, operands, static_size
from rewrites.engine.patterns import Pattern
from shape_infer.facts.ranges import NAN, Interval
from shape_infer.facts.ranges.arithmetic import STRICT
from shape_infer.facts.ranges.order import differenced
from shape_infer.facts.traits import Trait, has_trait, source_of
from shape_infer.facts.walk import Walk

TOTAL_FUNCTIONS = (
    *(ps.Neg, ps.Abs, ps.Sqr, ps.Exp, ps.Expm1),
    *(ps.Sigmoid, ps.Softplus, ps.Tanh, ps.Erf, ps.Erfc),
)
LOGIC = (ps.AND, ps.OR, ps.Invert)
TESTS = (ps.LogicalComparison, ps.FixedLogicalComparison)
NUMBERS = Interval(-inf, inf)
MAX_STEPS = 200
SMALLER = 4  # An operand this many times smaller than the expression is small enough.

_x, _c, _a = pt.vectors("x", "c", "a")
_NO_NAN = Pattern(~pt.isnan(_x))
#: A value that replaces one particular number, as in clipping.
_REPLACED = Pattern(pt.switch(pt.eq(_x, _c), _a, _x))


def nan_sources(x: Variable, facts: Evidence) -> list[Variable]:
    """Return variables such that ``x`` holds a NaN if one of them does.

    In real arithmetic the converse holds too. Floats can also make a NaN of their own
    out of infinities.
    """
    while len(only := _carriers(x, facts) or []) == 1:
        [x] = only
    size = static_size(x) or 0

    def is_small(part: Variable) -> bool:
        return SMALLER * (static_size(part) or inf) <= size

    def behind(part: Variable) -> list[Variable] | None:
        if not facts.ranges(part).nan:
            return []
        return None if is_small(part) else _carriers(part, facts)

    walk = Walk([x], behind, MAX_STEPS)
    if walk.is_cut or not all(map(is_small, walk.ends)):
        return [x]
    return [v.owner.inputs[0] if made_by(v, DimShuffle) else v for v in walk.ends]


def pointwise_nan_source(x: Variable, facts: Evidence) -> Variable:
    """Return what is NaN in the same positions as ``x``, and takes less to compute."""
    while made_by(x, Elemwise) and len(only := _carriers(x, facts) or []) == 1:
        if facts.ranges.where(only[0], NUMBERS)(x).nan:
            break
        [x] = only
    return x


def whose_nan_reaches(values: list[Variable], facts: Evidence) -> set[Variable]:
    """Return variables of which a NaN anywhere puts a NaN into one of ``values``."""

    def behind(x: Variable) -> list[Variable] | None:
        return operands(x, tuple(STRICT)) or _carriers(x, facts)

    return set(Walk(values, behind, MAX_STEPS))


def has_no_nan(x: Variable) -> Variable:
    is_number = ~pt.isnan(x)
    return is_number.all() if is_number.type.ndim else is_number


def tested_for_nan(test: Variable) -> Variable | None:
    return _NO_NAN.match(test).get("x")


def fails_only_on_nan(test: Variable, facts: Evidence) -> list[Variable] | None:
    """Return floats such that ``test`` fails exactly where one of them is NaN."""
    tests = Walk([test], lambda x: operands(x, LOGIC) or None, MAX_STEPS).ends
    fatal = [
        x
        for x in dict.fromkeys(v for each in tests for v in operands(each, TESTS))
        if x.type.dtype in FLOATS
        and facts.ranges(x).nan
        and facts.ranges.where(x, NAN).holds(test) is False
    ]
    numbers = facts.ranges.assuming(dict.fromkeys(fatal, NUMBERS))
    return fatal if numbers.holds(test) else None


def _carriers(x: Variable, facts: Evidence) -> list[Variable] | None:
    """Return the inputs whose every NaN reaches ``x``, if ``x`` has no others."""
    if pair := differenced(x):
        return [pair[0]]
    if (
        operands(x, (*TOTAL_FUNCTIONS, ps.Add, ps.Sub, ps.Mul))
        or has_trait(x, Trait.JOINS)
        or made_by(x, (Dot, Sum, Softmax, LogSoftmax))
    ):
        unknown = ((v, facts.data(v) is None) for v in x.owner.inputs)
        return [v for v, is_open in unknown if is_open or facts.ranges(v).nan]
    if inputs := operands(x, (ps.Log, ps.Sqrt, ps.Log1p)):
        start = -1 if operands(x, ps.Log1p) else 0
        return inputs if facts.ranges(inputs[0]).low >= start else None
    if found := _REPLACED.match(x):
        return None if facts.ranges(found["a"]).nan else [found["x"]]
    if (source := source_of(x, Trait.COVERS)) is not None:
        # A failed check turns its NaN into -inf.
        return None if has_trait(x, Trait.PASSES_ON) else [source]
    if (pair_ := gathered(x)) and (index := facts.data(pair_[1])) is not None:
        a, used = pair_[0], facts.distinct(pair_[1])[0]
        if len(used) == a.type.shape[0] and used[:1].tolist() == [0]:
            return [a]
        return [a[used]] if len(used) < index.size else None
    return None
