"""Bounds on all entries of an integer tensor, which prove index checks away."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.basic import ARange, Join, Nonzero
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import SearchsortedOp, Unique
from pytensor.tensor.math import All, Argmax, Max, Min
from pytensor.tensor.random import basic as draws
from pytensor.tensor.sort import ArgSortOp
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    IncSubtensor,
)

from shape_infer.facts.known import Knowledge, Span, is_integral
from shape_infer.facts.traits import Trait, source_of
from shape_infer.facts.values.entries import as_size, fits
from shape_infer.probes import Measure
from shape_infer.sizes import SizeLike, maximum, minimum, select


def span_of(
    variable: Variable,
    shape: tuple[SizeLike, ...],
    entries: np.ndarray | None,
    inference: Knowledge,
    by_rule: bool = True,
) -> Span | None:
    """Return bounds on an integer or boolean variable, and None for any other."""
    if not is_integral(variable):
        return None
    dtype, span = variable.type.dtype, None
    is_scalar = all(isinstance(length, int) and length == 1 for length in shape)
    if entries is not None and is_scalar:
        value = as_size(entries.flat[0])
        span = Span(value, value, exact=True)
        if variable.owner is None or _follows_from_inputs(value, inference):
            return span
    if variable.owner is not None and by_rule:
        span = _by_rule(variable, shape, inference) or span
    if span is None and entries is not None and entries.size:
        sizes = [as_size(entry) for entry in entries.flat]
        span = Span(minimum(*sizes), maximum(*sizes), exact=True)
    if span is not None and fits(span.low, dtype) and fits(span.high, dtype):
        return span
    if is_scalar:
        value = inference.probe(variable, Measure.ENTRY)
        return Span(value, value, exact=True)
    if dtype == "bool" and not isinstance(variable, Constant):
        return Span(0, 1)
    low = inference.probe(variable, Measure.LOWEST)
    return Span(low, inference.probe(variable, Measure.HIGHEST), True, True)


def _follows_from_inputs(value: SizeLike, inference: Knowledge) -> bool:
    """Say whether a value is cheap to check. If not, bounds may prove more of it."""
    return all(source.owner is None for source in inference.sources(value))


def _by_rule(variable: Variable, shape: Any, inference: Knowledge) -> Span | None:
    node, op = variable.owner, variable.owner.op
    spans: list[Any] = [inference.known(v).span for v in node.inputs]
    if isinstance(op, Elemwise | ps.ScalarOp):
        return _of_arithmetic(node, spans)
    if source_of(variable, Trait.REARRANGES) is not None:
        return spans[0]
    if source_of(variable, Trait.SELECTS) is not None or (
        isinstance(op, Unique) and not variable.index
    ):
        return _hull(spans[:1])
    match op:
        case Max() | Min() if not op.initial:
            if spans[0].exact and not shape:
                value = spans[0].high if isinstance(op, Max) else spans[0].low
                return Span(value, value, exact=True)
            return _hull(spans)
        case All() if spans[0]:
            return Span(select(spans[0].low > 0, 1, 0), 1)
        case Join():
            return _hull(spans)
        case IncSubtensor() | AdvancedIncSubtensor() if op.set_instead_of_inc:
            return _hull(spans[:2])
        case ARange() if all(span is not None and span.exact for span in spans):
            start, step = spans[0].low, spans[2].low
            last = start + (shape[0] - 1) * step
            ends = select(step > 0, start, last), select(step > 0, last, start)
            return Span(*ends, exact=True)
        case Argmax() | ArgSortOp() | Nonzero() | SearchsortedOp():
            return Span(0, _last_position(variable, inference))
        case draws.BernoulliRV():
            return Span(0, 1)
        case draws.BinomialRV() | draws.BetaBinomialRV() if spans[2]:
            return Span(0, spans[2].high)
        case draws.IntegersRV() if spans[2] and spans[3]:
            return Span(spans[2].low, spans[3].high - 1)
        case draws.PermutationRV() | draws.ChoiceWithoutReplacement() if spans[2]:
            return (
                _hull(spans[2:3]) if op.ndims_params[0] else Span(0, spans[2].high - 1)
            )
    # A categorical draw has no rule: it is past the end if `p` sums to less than 1.
    return None


def _last_position(variable: Variable, inference: Knowledge) -> SizeLike:
    op, shape = variable.owner.op, inference.shape(variable.owner.inputs[0])
    match op:
        case Argmax():
            axes = range(len(shape)) if op.axis is None else op.axis
            return math.prod(shape[k] for k in axes) - 1
        case ArgSortOp():
            return shape[op.axis] - 1
        case Nonzero():
            return shape[variable.index] - 1
    return shape[0]


def _hull(spans: Sequence[Span | None]) -> Span | None:
    known = [span for span in spans if span is not None]
    if len(known) < len(spans):
        return None
    return Span(minimum(*(s.low for s in known)), maximum(*(s.high for s in known)))


def _of_arithmetic(node: Apply, spans: list[Any]) -> Span | None:
    op = getattr(node.op, "scalar_op", node.op)
    if isinstance(op, ps.Switch | ps.Second):
        return _hull(spans[1:])
    if None in spans:
        return None
    if node.outputs[0].type.dtype == "bool":
        return _of_test(op, spans)
    # A monotone function of one tensor and some scalars keeps its extremes.
    varying = [v for v in node.inputs if any(n != 1 for n in v.type.shape)]
    exact = len(varying) <= 1 and all(span.exact for span in spans)
    a, b = spans[0], spans[-1]
    match op:
        case ps.Cast() | ps.Identity():
            return a
        case ps.Add():
            return Span(sum(s.low for s in spans), sum(s.high for s in spans), exact)
        case ps.Sub():
            return Span(a.low - b.high, a.high - b.low, exact)
        case ps.Neg():
            return Span(-a.high, -a.low, exact)
        case ps.Mul() if len(spans) == 2:
            corners = [x * y for x in a[:2] for y in b[:2]]
            return Span(minimum(*corners), maximum(*corners), exact)
        case ps.IntDiv() if isinstance(b.low, int) and b.low > 0 and b.low == b.high:
            return Span(a.low // b.low, a.high // b.low, exact)
        case ps.Mod():
            # The remainder by 0 is 0.
            return Span(minimum(b.low + 1, 0), maximum(b.high - 1, 0))
        case ps.Abs():
            return Span(0, maximum(a.high, -a.low))
        case ps.Minimum():
            return Span(minimum(a.low, b.low), minimum(a.high, b.high), exact)
        case ps.Maximum():
            return Span(maximum(a.low, b.low), maximum(a.high, b.high), exact)
        case ps.Clip():
            floor = spans[1]
            return Span(minimum(floor.low, b.low), maximum(floor.high, b.high))
    return None


def _of_test(op: ps.ScalarOp, spans: list[Span]) -> Span | None:
    """Return bounds on a boolean: 1 below where it always holds, 0 above if never."""
    a, b = spans[0], spans[-1]
    if isinstance(op, ps.GT | ps.GE):
        a, b = b, a
    match op:
        case ps.LT() | ps.GT():
            always, possibly = a.high < b.low, a.low < b.high
        case ps.LE() | ps.GE():
            always, possibly = a.high <= b.low, a.low <= b.high
        case ps.AND():
            return Span(
                minimum(*(s.low for s in spans)), minimum(*(s.high for s in spans))
            )
        case ps.OR():
            return Span(
                maximum(*(s.low for s in spans)), maximum(*(s.high for s in spans))
            )
        case ps.Invert():
            return Span(1 - a.high, 1 - a.low)
        case ps.EQ():
            always, possibly = False, (a.low <= b.high) & (b.low <= a.high)
        case ps.NEQ():
            always, possibly = (a.high < b.low) | (b.high < a.low), True
        case _:
            return None
    return Span(select(always, 1, 0), select(possibly, 1, 0))
