"""The log-space forms of logs, complements and differences. Each may return None."""

import math

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import DimShuffle, Elemwise

from rewrites.engine.matching import (
    FLOATS,
    constant,
    factors,
    made_by,
    negated,
    operands,
    product,
    total,
)
from rewrites.rules.tails.cdfs import (
    DEPTH,
    Cdf,
    Family,
    Mixture,
    as_mixture,
    exponent_of,
    is_rounding,
)
from rewrites.rules.tails.incomplete import LogBetaInc, LogGammaInc
from rewrites.rules.tails.shares import with_complement
from rewrites.rules.tails.symmetric import (
    LogCauchyTail,
    LogErf,
    LogHalfErfc,
    LogSigmoidDifference,
)
from shape_infer.facts.data import number_of

_LOG_HALF = math.log(0.5)
_UPPER_TAILS = {Family.NORMAL: LogHalfErfc, Family.CAUCHY: LogCauchyTail}


def _log_tail(cdf: Cdf, is_upper: bool) -> Variable:
    *shapes, x = cdf.arguments
    if cdf.family is Family.GAMMA:
        return Elemwise(LogGammaInc(is_upper))(*shapes, x)
    if cdf.family is Family.BETA:
        return Elemwise(LogBetaInc(is_upper))(*shapes, *with_complement(x))
    if not is_upper:
        x = -x if (opposite := negated(x)) is None else opposite
    if cdf.family is Family.LOGISTIC:
        return -pt.softplus(x)
    return Elemwise(_UPPER_TAILS[cdf.family]())(x)


def _plus_log(y: Variable, factor: float) -> Variable:
    return y if factor == 1 else y + constant(math.log(factor), y.type.dtype)


def _log1mexp_of(low: Variable, high: Variable) -> Variable:
    """Return log(1 - exp(low - high)), which is 0 where `low` is -inf."""
    nothing = constant(-math.inf, low.type.dtype)
    return pt.log1mexp(pt.switch(pt.eq(low, nothing), nothing, low - high))


def _log_difference(low: Cdf, high: Cdf) -> Variable:
    """Subtract lower tails, or upper ones where those are the smaller."""
    if low.family is high.family is Family.LOGISTIC:
        return Elemwise(LogSigmoidDifference())(*low.arguments, *high.arguments)
    if low.family is high.family and len(low.arguments) == 1:
        [a], [b] = low.arguments, high.arguments
        smaller, larger = (
            _log_tail(Cdf(low.family, (pt.switch(a > 0, *two),)), is_upper=True)
            for two in ((b, -a), (a, -b))
        )
    else:
        is_right = (below := _log_tail(low, False)) > _LOG_HALF
        smaller = pt.switch(is_right, _log_tail(high, True), below)
        larger = pt.switch(is_right, _log_tail(low, True), _log_tail(high, False))
    return larger + _log1mexp_of(smaller, larger)


def _log_of_mixture(mixture: Mixture | None) -> Variable | None:
    if mixture is None:
        return None
    if tail := mixture.tail:
        return _plus_log(_log_tail(*tail[1:]), tail[0])
    match sorted(mixture.terms, key=lambda term: term[0]):
        case [(weight, Cdf(Family.NORMAL, [x]))] if weight == -2 * mixture.offset != 0:
            x = x if weight > 0 else -x
            return _plus_log(Elemwise(LogErf())(x), abs(mixture.offset))
        case [(minus, low), (plus, high)] if 0 < plus == -minus:
            if is_rounding(mixture.offset, plus):
                return _plus_log(_log_difference(low, high), plus)
    return None


def _argument_of_log(y: Variable) -> Mixture | None:
    mixture = as_mixture(y.owner.inputs[0])
    return mixture and mixture.scaled(1, bool(operands(y, ps.Log1p)))


def _is_one_sigmoid(mixture: Mixture) -> bool:
    """Stock has rewrites for its log."""
    return [cdf.family for _, cdf in mixture.terms] == [Family.LOGISTIC]


def log_of_cdfs(y: Variable) -> Variable | None:
    """For the output of a `log` or a `log1p`."""
    if y.type.dtype not in FLOATS:
        return None
    if (mixture := _argument_of_log(y)) is not None:
        return None if _is_one_sigmoid(mixture) else _log_of_mixture(mixture)
    return log_of_product(y.owner.inputs[0]) if operands(y, ps.Log) else None


def log_of_product(
    x: Variable, exponentials: bool = False, sign: int = 1
) -> Variable | None:
    """Take the factors that may underflow out of ``log(sign * x)``. They are positive."""
    logs, rest = [], []
    for part, power in factors(x):
        if (opposite := negated(part)) is not None:
            part, sign = opposite, -sign
        log = exponent_of(part) if exponentials else None
        if (
            (mixture := as_mixture(part))
            and mixture.tail
            and not _is_one_sigmoid(mixture)
        ):
            log = _log_of_mixture(mixture)
        if log is None:
            rest.append((part, power))
        else:
            logs.append(log if power == 1 else -log)
    if logs and (rest or sign < 0):
        factor = product(rest).astype(x.type.dtype)
        logs.append(pt.log(factor if sign > 0 else -factor))
    return total(logs) if logs else None


def _exponential_of(y: Variable) -> Mixture | None:
    """Read exp(y) as a mixture, where `y` is one of our logs or still stock's."""
    if operands(y, (ps.Log, ps.Log1p)):
        return _argument_of_log(y)
    if (opposite := negated(y)) is not None and (at := operands(opposite, ps.Softplus)):
        return Mixture(1, ((-1, Cdf(Family.LOGISTIC, tuple(at))),))
    for family, kind in _UPPER_TAILS.items():
        if at := operands(y, kind):
            return Mixture(1, ((-1, Cdf(family, tuple(at))),))
    if at := operands(y, LogErf):
        return Mixture(-1, ((2, Cdf(Family.NORMAL, tuple(at))),))
    match sorted(operands(y, ps.Add), key=lambda term: number_of(term) is None):
        case [shift, rest] if number_of(shift) == np.dtype(y.dtype).type(-_LOG_HALF):
            mixture = _exponential_of(rest)
            return mixture and mixture.scaled(2)
    return None


def complement(y: Variable, depth: int = DEPTH) -> Variable | None:
    """Return log(1 - exp(y)), if that has a better form than `log1mexp`."""
    if y.owner is None or not depth or y.type.dtype not in FLOATS:
        return None
    op, inputs = y.owner.op, y.owner.inputs
    if made_by(y, (CheckAndRaise, DimShuffle)):
        inner = complement(inputs[0], depth - 1)
        return None if inner is None else op(inner, *inputs[1:])
    if operands(y, ps.Switch):
        forms = [complement(branch, depth - 1) for branch in inputs[1:]]
        if forms == [None, None]:
            return None
        branches = (
            pt.log1mexp(old.astype(y.type.dtype)) if new is None else new
            for old, new in zip(inputs[1:], forms, strict=True)
        )
        return op(inputs[0], *branches)
    if operands(y, (LogGammaInc, LogBetaInc)):
        return Elemwise(type(op.scalar_op)(not op.scalar_op.upper))(*inputs)
    if operands(y, ps.Log1mexp) and depth < DEPTH:  # On its own, it has another rule.
        return pt.switch(inputs[0] > 0, constant(math.nan, y.type.dtype), inputs[0])
    mixture = _exponential_of(y)
    if (better := _log_of_mixture(mixture and mixture.scaled(-1, 1))) is not None:
        return better if better.broadcastable == y.broadcastable else None
    if operands(y, ps.Log1p) and inputs[0].type.dtype == y.type.dtype:
        return log_of_product(inputs[0], exponentials=True, sign=-1)
    return None


def log_of_ratio_complement(y: Variable) -> Variable | None:
    """For the output of ``log1mexp(low - high)``, as in the log of a difference."""
    if len(pair := operands(y.owner.inputs[0], ps.Sub)) != 2:
        return None
    low, high = pair
    if (above_low := complement(low)) is None or (
        above_high := complement(high)
    ) is None:
        return None
    is_right = (low > _LOG_HALF) & (high <= 0)
    smaller = pt.switch(is_right, above_high, low)
    larger = pt.switch(is_right, above_low, high)
    return _log1mexp_of(smaller, larger) + pt.switch(is_right, above_low - high, 0)
