"""Intervals of the variables of a graph, under optional assumptions."""

from collections.abc import Mapping
from functools import partial, reduce
from itertools import permutations
from math import inf, nextafter

import numpy as np
import pytensor.scalar as ps
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.op import Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import (
    Join,
)
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, Any, Sum
from pytensor.tensor.special import LogSoftmax, Softmax
from pytensor.tensor.type import DenseTensorType

from shape_infer.facts.ranges.arithmetic import result_interval, truth
from shape_infer.facts.ranges.interval import ANYTHING, EITHER, FALSE, TRUE, Interval
from shape_infer.facts.ranges.order import differenced, is_sorted, total_of_differences
from shape_infer.facts.traits import Trait, has_trait, source_of

# A query looks this many ops back and no further, so a pass stays linear in the graph.
DEPTH = 14


class Ranges:
    """Answers what values a variable can hold. An input or shared variable holds any.

    An assumption is about all entries of its variable. If there are ranges
    `elsewhere`, it is about one position, and carries through elementwise ops alone.
    Answers are kept, so one of these serves one state of one graph.
    """

    def __init__(
        self,
        assumed: Mapping[Variable, Interval] | None = None,
        elsewhere: "Ranges | None" = None,
    ) -> None:
        self._assumed = dict(assumed or {})
        self._elsewhere = elsewhere or self
        self._known: dict[Variable, tuple[int, Interval]] = {}
        self._of_constants: dict[Constant, Interval] = {}

    def assuming(
        self, assumed: Mapping[Variable, Interval], pointwise: bool = False
    ) -> "Ranges":
        """Return the ranges under these assumptions, in place of any made so far."""
        ranges = Ranges(assumed, self if pointwise else None)
        ranges._of_constants = self._of_constants
        return ranges

    def forget(self) -> None:
        """Drop all that a change of the graph may have outdated."""
        self._known.clear()

    def __call__(self, x: Variable, depth: int = DEPTH) -> Interval:
        known_depth, interval = self._known.get(x, (-1, ANYTHING))
        if known_depth < depth:
            interval = self._derive(x, depth)
            if x in self._assumed:
                interval &= self._assumed[x]
            self._known[x] = depth, interval
        return interval

    def holds(self, condition: Variable) -> bool | None:
        """Say whether every entry is true, or every entry false; None if unknown."""
        return {TRUE: True, FALSE: False}.get(truth(self(condition)))

    def where(self, x: Variable, interval: Interval) -> "Ranges":
        """Return the ranges at a position where ``x`` lies in ``interval``."""
        assumed = {x: interval}
        if _is(x, ps.Exp) and interval == Interval(0, 0):
            assumed[x.owner.inputs[0]] = Interval(-inf, 0)
        return self.assuming(assumed, pointwise=True)

    def _derive(self, x: Variable, depth: int) -> Interval:
        if not is_real(x):
            return ANYTHING
        if isinstance(x, Constant):
            if x not in self._of_constants:
                self._of_constants[x] = Interval.of_array(np.asarray(x.data))
            return self._of_constants[x]
        whole = Interval.of_dtype(x.type.dtype)
        if x.owner is None or depth == 0:
            return whole
        op, inputs = x.owner.op, x.owner.inputs
        if self._elsewhere is not self and not isinstance(op, Elemwise):
            return self._elsewhere(x, depth)
        depth -= 1
        if isinstance(op, CheckAndRaise):
            # PyMC may turn a failed check into a log-probability of -inf.
            rejected = Interval(-inf, -inf)
            return (self(inputs[0], depth) | rejected) & whole
        if (source := source_of(x, Trait.SELECTS, waiting=True)) is not None:
            return self(source, depth)
        if not inputs or not all(map(is_real, inputs)):
            return whole
        if isinstance(op, Elemwise):
            return self._of_elemwise(x, depth)
        if has_trait(x, Trait.JOINS):
            parts = reduce(Interval.__or__, (self(part, depth) for part in inputs))
            cast = ps.Cast(ps.get_scalar_type(x.type.dtype))
            return result_interval(cast, [parts], x.type.dtype)
        if isinstance(op, All | Any):
            # Only this answer also holds for no entries at all.
            neutral = TRUE if isinstance(op, All) else FALSE
            return neutral if truth(self(inputs[0], depth)) == neutral else EITHER
        if isinstance(op, Softmax):
            return Interval(0, 1, nan=True)
        if isinstance(op, LogSoftmax):
            return Interval(-inf, 0, nan=True)
        if isinstance(op, Sum) and x.type.dtype == "float64":
            return self._of_sum(x, depth)
        return whole

    def _of_elemwise(self, x: Variable, depth: int) -> Interval:
        op, inputs = x.owner.op.scalar_op, x.owner.inputs
        operands = [self(operand, depth) for operand in inputs]
        if isinstance(op, ps.Switch):
            verdict = truth(operands[0])
            if verdict == TRUE:
                operands[2] = operands[1]
            elif verdict == FALSE:
                operands[1] = operands[2]
            elif guarded := self._past_infinity_guard(inputs[0], inputs[2], depth):
                operands[2] = guarded
        interval = result_interval(op, operands, x.type.dtype)
        if isinstance(op, ps.Add) and x.type.dtype == "float64":
            interval &= self._of_complements(inputs, depth)
        if (pair := differenced(x)) and is_sorted(
            *pair, partial(self._elsewhere, depth=depth)
        ):
            interval &= Interval(0, inf, nan=True)
        return interval

    def _of_complements(self, terms: list[Variable], depth: int) -> Interval:
        """Bound a sum in which ``p`` cancels against ``c - p``."""
        for difference, p in permutations(terms[:4], 2):
            c, subtracted = _subtraction(difference)
            if c is None or _entries_of(p) != subtracted:
                continue
            rest = list(terms)
            rest.remove(difference)
            rest.remove(p)
            parts = [self(term, depth) for term in (c, *rest)]
            size = sum(max(-v.low, v.high) for v in (*parts, self(p, depth)))
            slack = Interval(-1e-14 * size, 1e-14 * size, nan=True)
            if 0 <= size < inf:
                return result_interval(ps.add, [*parts, slack], "float64")
        return ANYTHING

    def _past_infinity_guard(
        self, condition: Variable, branch: Variable, depth: int
    ) -> Interval | None:
        """Bound ``c * v`` where it is only taken if ``v == -inf`` is false."""
        while _is(condition, ps.AND):
            open_ = [c for c in condition.owner.inputs if self(c, depth) != TRUE]
            if len(open_) != 1:
                return None
            [condition] = open_
        if not (_is(condition, ps.EQ) and _is(branch, ps.Mul)):
            return None
        v, bound = condition.owner.inputs
        if self(bound, depth) != Interval(-inf, -inf) or v.type.dtype != "float64":
            return None
        finite = Interval(nextafter(-inf, 0), inf, nan=True)
        factors = [
            self(factor, depth) & (finite if factor is v else ANYTHING)
            for factor in branch.owner.inputs
        ]
        return result_interval(ps.mul, factors, branch.type.dtype)

    def _of_sum(self, x: Variable, depth: int) -> Interval:
        [terms] = x.owner.inputs
        axes = x.owner.op.axis
        axes = tuple(range(terms.type.ndim)) if axes is None else tuple(axes)
        total = total_of_differences(terms, axes, partial(self, depth=depth))
        if _normalised_over(terms, axes):
            total = 1.0
        if total is not None and terms.type.dtype == "float64":
            slack = 1e-7 * abs(total)  # Rounding, on up to a billion terms.
            return Interval(total - slack, total + slack, nan=True)
        each = self(terms, depth)
        if each.low >= 0:
            return Interval(0, inf, each.nan)
        if each.high <= 0:
            return Interval(-inf, 0, each.nan)
        return ANYTHING


def is_real(x: Variable) -> bool:
    return (
        isinstance(x.type, DenseTensorType | ps.ScalarType)
        and np.dtype(x.type.dtype).kind in "biuf"
    )


def _is(x: Variable, kind: type) -> bool:
    op = x.owner and x.owner.op
    return isinstance(op, Elemwise) and isinstance(op.scalar_op, kind)


def _entries_of(x: Variable) -> tuple[Op | None, Variable]:
    shuffled = x.owner and isinstance(x.owner.op, DimShuffle)
    return (x.owner.op, x.owner.inputs[0]) if shuffled else (None, x)


def _subtraction(x: Variable) -> tuple[Variable | None, tuple | None]:
    """Return ``c`` and the `_entries_of` ``p`` if ``x`` is ``c - p`` in float64."""
    shuffle, inner = _entries_of(x)
    if not _is(inner, ps.Sub) or x.type.dtype != "float64":
        return None, None
    c, p = inner.owner.inputs
    if shuffle is None:
        return c, _entries_of(p)
    return (c, (shuffle, p)) if isinstance(c, Constant) else (None, None)


def _normalised_over(x: Variable, axes: tuple[int, ...]) -> bool:
    if not (x.owner and isinstance(x.owner.op, Softmax)):
        return False
    own_axes = x.owner.op.axis or range(x.type.ndim)
    lengths = x.owner.inputs[0].type.shape
    return sorted(own_axes) == sorted(axes) and all(
        lengths[axis] or _has_fixed_part(x.owner.inputs[0], axis) for axis in axes
    )


def _has_fixed_part(x: Variable, axis: int) -> bool:
    """Say whether ``x`` is a join with a part that is not empty along ``axis``."""
    joined = x.owner and isinstance(x.owner.op, Join)
    return bool(joined) and any(part.type.shape[axis] for part in x.owner.inputs)
