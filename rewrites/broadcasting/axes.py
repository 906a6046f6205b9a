"""Deciding, for the axes that meet in one op, which of them may have to stretch."""

from collections.abc import Callable, Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from rewrites.guard.ops import check
from rewrites.guard.stretch import Stretch, length_of
from shape_infer.broadcasting import Meeting, aligned, stretches_to
from shape_infer.describe import describe
from shape_infer.errors import ShapeError
from shape_infer.facts.inference import Inference
from shape_infer.obligations import Axis, Condition
from shape_infer.probes import Measure
from shape_infer.scope import Scope, is_static_one
from shape_infer.sizes import (
    Assumptions,
    ClaimLike,
    SizeLike,
    Verdict,
    all_of,
    complexity,
    eq,
    ne,
)

#: Up to this many lengths are compared in pairs, so that an error names the two at fault.
MAX_PAIRED = 4

#: An axis of one of the operands, with that operand's position.
type Placed = tuple[int, Axis]


class Lengths:
    """What is known about lengths while a graph is being transformed."""

    def __init__(self, inference: Inference, facts: Assumptions) -> None:
        self.inference, self.facts = inference, facts
        #: Restates a size of an inner graph in terms of the outermost.
        self.outer: Callable[[Any], Any] = lambda size: size
        #: For a length that a broadcast gave, all the lengths that met there.
        self._merged: dict[SizeLike, frozenset[SizeLike]] = {}

    def inside(self, outer: Callable[[Any], Any]) -> "Lengths":
        inner = Lengths(self.inference, self.facts)
        inner.outer = lambda size: self.outer(outer(size))
        return inner

    def proves(self, claim: ClaimLike) -> bool:
        return self.facts.prove(self.outer(claim), solver=False) is Verdict.ALWAYS

    def parts(self, length: SizeLike) -> frozenset[SizeLike]:
        return self._merged.get(length, frozenset()) | {length}

    def merge(self, length: SizeLike, met: Sequence[SizeLike]) -> None:
        self._merged[length] = frozenset().union(*map(self.parts, met))


class Operands:
    """The inputs of one node, which are stretched until PyTensor's rule accepts them."""

    def __init__(self, node: Apply, inputs: list[Variable], lengths: Lengths) -> None:
        self.inputs, self._lengths = list(inputs), lengths
        self.scope = Scope(lengths.inference, node)

    def broadcast(
        self,
        positions: Sequence[int],
        rank: int | None = None,
        error: type[ShapeError] = ShapeError,
    ) -> None:
        """Broadcast these inputs against each other, on their first `rank` axes."""
        operands = (self._axes(k)[:rank] for k in positions)
        for met in aligned(operands):
            self._meet([each for each in met if not is_static_one(each[1])], error)

    def broadcast_to(self, position: int, shape: Sequence[Variable], name: str) -> None:
        """Broadcast one input to a shape, which `name` describes."""
        offset = len(shape) - self.inputs[position].type.ndim
        for _, axis in self._axes(position):
            target = shape[offset + axis.axis]
            m, n = axis.length, self.scope.value(target)
            if is_static_one(axis) or self._lengths.proves(ne(m, 1) | eq(n, 1)):
                continue
            if self._lengths.proves(eq(m, 1)):
                self._mark_as_one(position, axis)
                continue
            target = self._as_length(n, target)
            m, n = self._probe(self._length_of(axis)), self._probe(target)
            self.scope.require(
                stretches_to(m, n),
                "{a} has length {m}, but {b} has length {n}",
                a=axis,
                m=m,
                b=f"axis {offset + axis.axis} of {name}",
                n=n,
            )
            condition = self.scope.obligations.pop().condition()
            self._stretch(position, axis, target, self._tokens([condition]))

    def is_settled(self, axes: Sequence[Axis]) -> bool:
        """Say whether both rules agree on these axes, on every call."""
        lengths = [axis.length for axis in axes if not is_static_one(axis)]
        return all(self._is_full(length, lengths) for length in lengths)

    def _meet(self, met: list[Placed], error: type[ShapeError]) -> None:
        if self.is_settled([axis for _, axis in met]):
            return
        others = []
        for position, axis in met:
            if self._lengths.proves(eq(axis.length, 1)):
                self._mark_as_one(position, axis)
            else:
                others.append((position, axis))
        distinct = list({axis.length: axis for _, axis in others}.values())
        lengths = [axis.length for axis in distinct]
        full = {a.length: a for a in distinct if self._is_full(a.length, lengths)}
        if len(full) == len(distinct):
            return
        if full:
            longest = next(iter(full.values()))
            checked = self._lengths.parts(longest.length)
            pairs = (
                sorted([longest, axis], key=distinct.index)
                for axis in distinct
                if axis.length not in checked and axis.length not in full
            )
            conditions = [self._condition(a, b, error) for a, b in pairs]
            length = self._length_of(longest)
        else:
            length, conditions = self._common_length(distinct, error)
        tokens = self._tokens(conditions)
        for position, axis in others:
            if axis.length not in full:
                self._stretch(position, axis, length, tokens)
        if not full:
            self._lengths.merge(self.scope.value(length), lengths)

    def _is_full(self, length: SizeLike, met: Sequence[SizeLike]) -> bool:
        """Say whether an axis is never stretched by those that it meets."""
        parts = self._lengths.parts(length)
        ones = [eq(other, 1) for other in met if other not in parts]
        return not ones or self._lengths.proves(ne(length, 1) | all_of(ones))

    def _common_length(
        self, axes: list[Axis], error: type[ShapeError]
    ) -> tuple[Variable, list[Condition]]:
        paired, later = axes[:MAX_PAIRED], axes[MAX_PAIRED:]
        conditions = [
            self._condition(a, b, error)
            for k, b in enumerate(paired)
            for a in paired[:k]
        ]
        # In a fixed order, so that x + y and y + x have the same size. The most complex
        # comes first, as it is then written only once.
        paired.sort(key=lambda axis: (-complexity(axis.length), str(axis.length)))
        length = self._length_of(paired[0])
        for axis in (*paired[1:], *later):
            if axis in later:
                so_far = pt.empty([length], "bool")
                so_far.name = "the operands before"
                conditions.append(
                    self._condition(self.scope.axis(so_far, 0), axis, error)
                )
            other = self._length_of(axis)
            length = pt.switch(pt.eq(other, 1), length, other)
        return length, conditions

    def _condition(self, a: Axis, b: Axis, error: type[ShapeError]) -> Condition:
        """Return NumPy's condition on two axes, in their names."""
        m, n = (self._probe(self._length_of(axis)) for axis in (a, b))
        message, fields = self.scope.clash(a, b)
        fields |= {"m": m, "n": n}
        self.scope.require(Meeting(m, n).is_valid, message, error=error, **fields)
        return self.scope.obligations.pop().condition()

    def _tokens(self, conditions: list[Condition]) -> list[Variable]:
        return [check(conditions, self._lengths.inference)] if conditions else []

    def _stretch(
        self, position: int, axis: Axis, length: Variable, tokens: list[Variable]
    ) -> None:
        old = self.inputs[position]
        self.inputs[position] = Stretch(axis.axis)(old, length, *tokens)
        self.inputs[position].name = describe(old)

    def _mark_as_one(self, position: int, axis: Axis) -> None:
        old = self.inputs[position]
        self.inputs[position] = pt.specify_broadcastable(old, axis.axis)

    def _axes(self, position: int) -> list[Placed]:
        return [(position, axis) for axis in self.scope.axes(self.inputs[position])]

    def _length_of(self, axis: Axis) -> Variable:
        return self._as_length(axis.length, length_of(axis.variable, axis.axis))

    @staticmethod
    def _as_length(size: SizeLike, variable: Variable) -> Variable:
        known = isinstance(size, int)
        return pt.constant(size, dtype="int64") if known else variable.astype("int64")

    def _probe(self, length: Variable) -> SizeLike:
        # A check on the scalar, not on what was inferred of it, survives `graph_replace`.
        return self._lengths.inference.probe(length, Measure.ENTRY)
