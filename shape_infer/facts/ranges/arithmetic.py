"""The interval of a scalar op's result, from the intervals of its operands.

Rounding is monotone, so ends computed in the result's own precision bound the rounded
result. Library functions are not correctly rounded, and get a margin.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from math import inf

import numpy as np
import pytensor.scalar as ps
import scipy

from shape_infer.facts.ranges.interval import (
    ANYTHING,
    EITHER,
    EXACT_INTEGERS,
    FALSE,
    NAN,
    TRUE,
    Interval,
)

MARGIN_ULPS = 16

Float = type[np.floating]


@dataclass(frozen=True)
class Increasing:
    """An increasing function, NaN below ``start``, with values in [least, greatest]."""

    function: Callable
    least: float = -inf
    greatest: float = inf
    start: float = -inf

    def __call__(self, real: Float, x: Interval) -> Interval:
        if x.high < self.start:
            return NAN
        low = self._end(real, max(x.low, self.start), side=-1)
        high = self._end(real, x.high, side=1)
        nan = x.nan or x.low < self.start
        return Interval(max(low, self.least), min(high, self.greatest), nan)

    def _end(self, real: Float, argument: float, side: int) -> float:
        value, limits = self.function(real(argument)), np.finfo(real)
        if argument in (self.start, inf):  # A limit, which every library gets exactly.
            return float(value)
        # Overflow and underflow may set in a little sooner or later, too.
        value = np.clip(value, -limits.max, limits.max)
        return float(
            value + side * (MARGIN_ULPS * limits.eps * abs(value) + limits.tiny)
        )


def _add(real: Float, x: Interval, y: Interval) -> Interval:
    if x.only_nan or y.only_nan:
        return NAN
    low, high = real(x.low) + real(y.low), real(x.high) + real(y.high)
    clash = (inf in x and -inf in y) or (-inf in x and inf in y)
    return Interval(
        -inf if np.isnan(low) else float(low),
        inf if np.isnan(high) else float(high),
        x.nan or y.nan or clash,
    )


def _negate(real: Float, x: Interval) -> Interval:
    return Interval(-x.high, -x.low, x.nan)


def _corners(real: Float, operation: np.ufunc, x: Interval, y: Interval) -> np.ndarray:
    """Return the results at the four corners; beside 0 * inf or inf / inf lies 0."""
    ends = np.array([[x.low, x.high], [y.low, y.high]], real)
    corners = operation.outer(*ends)
    return np.where(np.isnan(corners), 0, corners)


def _multiply(real: Float, x: Interval, y: Interval) -> Interval:
    corners = _corners(real, np.multiply, x, y)
    clash = (0 in x and y.unbounded) or (0 in y and x.unbounded)
    return Interval(float(corners.min()), float(corners.max()), x.nan or y.nan or clash)


def _divide(real: Float, x: Interval, y: Interval) -> Interval:
    if 0 in y:  # Its sign is not known: -0.0 is in [0, 1].
        return ANYTHING
    corners = _corners(real, np.divide, x, y)
    clash = x.unbounded and y.unbounded
    return Interval(float(corners.min()), float(corners.max()), x.nan or y.nan or clash)


def _absolute(real: Float, x: Interval) -> Interval:
    return Interval(max(x.low, -x.high, 0), max(-x.low, x.high), x.nan)


def _square(real: Float, x: Interval) -> Interval:
    size = _absolute(real, x)
    return replace(_multiply(real, size, size), nan=x.nan)


def _power(real: Float, x: Interval, y: Interval) -> Interval:
    if y == Interval(2, 2):
        return _square(real, x)
    # (-0.0) ** -1 is -inf.
    if x.low > 0 or (x.low == 0 and y.low >= 0):
        return Interval(0, inf, x.nan or y.nan)
    return ANYTHING


def _choose(pick: Callable) -> Callable[..., Interval]:
    def choose(real: Float, *operands: Interval) -> Interval:
        if any(x.nan for x in operands):  # Backends differ on which operand wins.
            return reduce(Interval.__or__, operands)
        return Interval(pick(x.low for x in operands), pick(x.high for x in operands))

    return choose


def _folded(operation: Callable[..., Interval]) -> Callable[..., Interval]:
    return lambda real, *operands: reduce(lambda x, y: operation(real, x, y), operands)


def _wave(real: Float, x: Interval) -> Interval:
    return Interval(-1, 1, x.nan or x.unbounded)


_NEGATED_ERFC = Increasing(lambda x: scipy.special.erfc(-x), least=0, greatest=2)

# Each of these gives NaN if an operand is NaN.
STRICT: dict[type, Callable[..., Interval]] = {
    ps.Add: _folded(_add),
    ps.Sub: lambda real, x, y: _add(real, x, _negate(real, y)),
    ps.Mul: _folded(_multiply),
    ps.TrueDiv: _divide,
    ps.Reciprocal: lambda real, x: _divide(real, Interval(1, 1), x),
    ps.Neg: _negate,
    ps.Abs: _absolute,
    ps.Sqr: _square,
    ps.Sin: _wave,
    ps.Cos: _wave,
    ps.Exp: Increasing(np.exp, least=0),
    ps.Expm1: Increasing(np.expm1, least=-1),
    ps.Log: Increasing(np.log, start=0),
    ps.Log1p: Increasing(np.log1p, start=-1),
    ps.Sqrt: Increasing(np.sqrt, least=0, start=0),
    ps.Tanh: Increasing(np.tanh, least=-1, greatest=1),
    ps.Erf: Increasing(lambda x: scipy.special.erf(x), least=-1, greatest=1),
    ps.Erfc: lambda real, x: _NEGATED_ERFC(real, _negate(real, x)),
    ps.Sigmoid: Increasing(lambda x: scipy.special.expit(x), least=0, greatest=1),
    ps.Softplus: Increasing(lambda x: np.logaddexp(0, x), least=0),
}
LENIENT: dict[type, Callable[..., Interval]] = {
    ps.Pow: _power,
    **dict.fromkeys(
        (ps.GammaInc, ps.GammaIncC, ps.BetaInc),
        lambda real, *_: Interval(0, 1, nan=True),
    ),
    ps.Maximum: _choose(max),
    ps.Minimum: _choose(min),
    ps.Identity: lambda real, x: x,
    ps.Cast: lambda real, x: x,
    ps.Second: lambda real, x, y: y,
    ps.Switch: lambda real, condition, x, y: x | y,
}


def _verdict(always: bool, never: bool) -> Interval:
    return FALSE if never else TRUE if always else EITHER


def truth(x: Interval) -> Interval:
    """Return the interval of ``x != 0``."""
    return _verdict(always=0 not in x, never=x == FALSE)


def _not(x: Interval) -> Interval:
    return Interval(1 - x.high, 1 - x.low)


def _less(x: Interval, y: Interval) -> Interval:
    return _verdict(x.high < y.low and not (x.nan or y.nan), x.low >= y.high)


def _at_most(x: Interval, y: Interval) -> Interval:
    never = x.low > y.high or x.only_nan or y.only_nan
    return _verdict(x.high <= y.low and not (x.nan or y.nan), never)


def _equal(x: Interval, y: Interval) -> Interval:
    return _verdict(x.is_point and x == y, (x & y).only_nan)


TESTS: dict[type, Callable[..., Interval]] = {
    ps.LT: _less,
    ps.LE: _at_most,
    ps.GT: lambda x, y: _less(y, x),
    ps.GE: lambda x, y: _at_most(y, x),
    ps.EQ: _equal,
    ps.NEQ: lambda x, y: _not(_equal(x, y)),
    ps.IsNan: lambda x: _verdict(x.only_nan, not x.nan),
    ps.IsInf: lambda x: _verdict(False, not x.unbounded),
    ps.Cast: truth,
    ps.Invert: _not,
    ps.AND: lambda *xs: _choose(min)(np.float64, *xs),
    ps.Mul: lambda *xs: _choose(min)(np.float64, *xs),
    ps.OR: lambda *xs: _choose(max)(np.float64, *xs),
}


def _rounded(real: Float, x: Interval) -> Interval:
    return Interval(float(real(x.low)), float(real(x.high)), x.nan)


def result_interval(
    op: ps.ScalarOp, operands: Sequence[Interval], dtype: str
) -> Interval:
    """Bound the result, of type ``dtype``, of ``op`` on real operands."""
    kind, whole = type(op), Interval.of_dtype(dtype)
    if dtype == "bool":
        return TESTS[kind](*operands) if kind in TESTS else whole
    if kind in STRICT and any(x.only_nan for x in operands):
        return NAN
    if (transfer := STRICT.get(kind) or LENIENT.get(kind)) is None:
        return whole
    if dtype in ("float32", "float64"):
        real = np.dtype(dtype).type
        with np.errstate(all="ignore"):
            return transfer(real, *(_rounded(real, x) for x in operands))
    if np.dtype(dtype).kind not in "iu" or kind is ps.Pow:
        return whole
    with np.errstate(all="ignore"):
        result = transfer(np.float64, *operands)
    low, high = float(np.floor(result.low)), float(np.ceil(result.high))
    fits = max(whole.low, -EXACT_INTEGERS) < low or low == 0
    fits &= high < min(whole.high, EXACT_INTEGERS) and not result.nan
    return Interval(low, high) if fits else whole  # Else it may wrap around.
