"""An op's inner graph, and what its symbols mean in the graph around it."""

from typing import Any

from pytensor.compile.builders import FinalizedOpFromGraph
from pytensor.graph import Op, Variable

from shape_infer.describe import describe
from shape_infer.facts.values import as_size
from shape_infer.probes import Measure
from shape_infer.scope import Scope, Shape
from shape_infer.sizes import (
    FALSE,
    Claim,
    SizeLike,
    Symbol,
    maximum,
    minimum,
    substitute,
)


class InnerGraph:
    """A private, changeable copy of an op's inner graph.

    It is inferred in terms of its own inputs, so that a check can be placed inside it.
    `outer` restates a size or a claim in terms of the outer graph as far as it can.
    """

    def __init__(self, op: Op, scope: Scope, skipped: Claim = FALSE) -> None:
        self.fgraph = op.fgraph.unfreeze()
        #: Holds on the calls that never evaluate the inner graph.
        self.skipped = skipped
        self._scope = scope
        self._inference = scope.inference
        self._meanings: dict[Symbol, SizeLike] = {}
        self.node = scope.node
        # What PyTensor has finished compiling was valid then, and must stay as it is.
        if not isinstance(op, FinalizedOpFromGraph):
            scope.inference.inner_graphs[scope.node] = self

    def bind(self, inner: Variable, outer: Variable) -> None:
        """State that an inner input always equals an outer variable."""
        self.bind_part(inner, outer, self._inference.shape(outer))
        span = self._inference.known(outer).span
        if span is None or (outer in self._scope.batches and not span.exact):
            return
        if (entries := self._inference.entries(outer)) is not None:
            for at, entry in enumerate(entries.flat):
                if span.exact or entries.size > 1:
                    self._mean(inner, Measure.ENTRY, as_size(entry), at)
        if span.exact:
            low, high = self._scope.extremes(outer)
            self._mean(inner, Measure.LOWEST, low)
            self._mean(inner, Measure.HIGHEST, high)

    def bind_part(self, inner: Variable, outer: Variable, shape: Shape) -> None:
        """State that an inner input has this shape, and entries of an outer variable."""
        self.bind_shape(inner, outer, shape)
        if (span := self._inference.known(outer).span) is not None:
            for measure in (Measure.ENTRY, Measure.LOWEST, Measure.HIGHEST):
                # The symbol stays, so the meaning serves for proofs but not for checks.
                own = self._inference.probe(inner, measure)
                self._mean(inner, measure, minimum(maximum(own, span.low), span.high))

    def bind_shape(self, inner: Variable, outer: Variable, shape: Shape) -> None:
        """State that an inner input has this shape, and name it after `outer`."""
        is_whole = len(shape) == len(self._inference.shape(outer))
        inner.name = describe(outer) + ("" if is_whole else "[t]")
        for axis, length in enumerate(shape):
            self._mean(inner, Measure.LENGTH, length, axis)

    def outer(self, size: Any) -> Any:
        return substitute(size, self._meanings)

    def outer_shape(self, inner: Variable) -> list[SizeLike | None]:
        """Return an inner variable's shape, with None where only a run can tell."""
        shape = [self.outer(length) for length in self._inference.shape(inner)]
        return [length if self.is_outside(length) else None for length in shape]

    def is_outside(self, size: Any) -> bool:
        return self.fgraph.variables.isdisjoint(self._inference.sources(size))

    def _mean(
        self, inner: Variable, measure: Measure, meaning: SizeLike, at: int = 0
    ) -> None:
        symbol: Any = self._inference.probe(inner, measure, at)
        self._meanings[symbol] = meaning
