"""The sweep that gives each variable a symbolic shape and each node its obligations."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING, Any

import numpy as np
from pytensor.graph import Apply, Constant, Variable

from shape_infer.facts.values import Span, entries_of, folded, is_small, span_of
from shape_infer.obligations import Obligation
from shape_infer.probes import Measure, Probe
from shape_infer.registry import infer_shape
from shape_infer.scope import Scope, Shape
from shape_infer.sizes import (
    SizeLike,
    Symbol,
    complexity,
    minimum,
    ne,
    symbols_of,
)

if TYPE_CHECKING:
    from shape_infer.inner import InnerGraph

#: A larger size expression is replaced by a fresh size.
MAX_COMPLEXITY = 200


@dataclass(frozen=True)
class Known:
    """What is known about one variable on every valid call."""

    shape: Shape
    #: Of a few integers or booleans: an object array of sizes or claims.
    entries: np.ndarray | None = None
    #: Of integers or booleans: bounds on every entry.
    span: Span | None = None


class Inference:
    """Shapes, integer values and obligations, each worked out when first asked for.

    All is in terms of probes, and nothing is assumed. What it says of a variable holds
    on every call that meets the obligations of the variable's ancestors.
    """

    def __init__(self) -> None:
        self.probes: dict[Symbol, Probe] = {}
        self.obligations: dict[Apply, list[Obligation]] = {}
        self.inner_graphs: dict[Apply, InnerGraph] = {}
        self._symbols: dict[Probe, Symbol] = {}
        self._known: dict[Variable, Known] = {}
        self._dependents: dict[Variable, list[Apply]] = defaultdict(list)

    def known(self, variable: Variable) -> Known:
        if variable not in self._known:
            self._sweep(variable)
        return self._known[variable]

    def shape(self, variable: Variable) -> Shape:
        return self.known(variable).shape

    def entries(self, variable: Variable) -> np.ndarray | None:
        """Return a few integers as sizes, or booleans as claims; None for others."""
        known = self.known(variable)
        if known.entries is None and is_small(variable, known.shape):
            return self.probe_entries(variable, known.shape)
        return known.entries

    def probe_entries(self, variable: Variable, shape: Any) -> np.ndarray:
        entries = np.empty(shape, dtype=object)
        for at in range(entries.size):
            entry = self.probe(variable, Measure.ENTRY, at)
            entries.flat[at] = ne(entry, 0) if variable.type.dtype == "bool" else entry
        return entries

    def probe(self, variable: Variable, measure: Measure, at: int = 0) -> SizeLike:
        """Return the measure of a constant, or else its symbol, the same each time."""
        if isinstance(variable, Constant):
            return measure.read(variable.data, at)
        probe = Probe(variable, measure, at)
        if probe not in self._symbols:
            # An unpickled variable may bear the number of one that was made here.
            symbol = next(s for s in map(probe.symbol, count()) if s not in self.probes)
            self._symbols[probe], self.probes[symbol] = symbol, probe
        return self._symbols[probe]

    def count(self, mask: Variable) -> SizeLike:
        """Return how many entries of `mask` are not zero."""
        if (value := folded(mask, self)) is not None:
            return int(np.count_nonzero(value))
        size = math.prod(self.shape(mask))
        return minimum(self.probe(mask, Measure.COUNT), size)

    def sources(self, size: Any) -> list[Variable]:
        """Return the variables that the symbols of a size or a claim are read off."""
        return [self.probes[symbol].variable for symbol in symbols_of(size)]

    def stand_in(self, variable: Variable, known: Known) -> Variable:
        """Fix what is known of a variable that is in no graph, and return it."""
        self._known[variable] = known
        return variable

    def forget(self, node: Apply) -> None:
        """Drop what was inferred at and after a node whose inputs have changed."""
        pending = [node]
        while pending:
            node = pending.pop()
            if self.obligations.pop(node, None) is None:
                continue
            self.inner_graphs.pop(node, None)
            for output in node.outputs:
                del self._known[output]
                pending += self._dependents.pop(output, ())

    def _sweep(self, variable: Variable) -> None:
        pending = [variable]
        while pending:
            variable = pending[-1]
            node = variable.owner
            if variable in self._known:
                pending.pop()
            elif node is None:
                self._known[variable] = self._complete(variable, None)
            elif missing := [v for v in node.inputs if v not in self._known]:
                pending += reversed(missing)
            else:
                self._visit(node)

    def _visit(self, node: Apply) -> None:
        scope = Scope(self, node)
        shapes = infer_shape(node.op, node, scope)
        results = [
            self._complete(output, shape)
            for output, shape in zip(node.outputs, shapes, strict=True)
        ]
        self._known.update(zip(node.outputs, results, strict=True))
        self.obligations[node] = scope.obligations
        for variable in node.inputs:
            self._dependents[variable].append(node)

    def _complete(
        self, variable: Variable, inferred: Sequence[SizeLike | None] | None
    ) -> Known:
        """Fill in a shape from the static type and fresh sizes, and add the values."""
        static = getattr(variable.type, "shape", ())
        lengths = []
        for axis, (length, fixed) in enumerate(
            zip(inferred or [None] * len(static), static, strict=True)
        ):
            if isinstance(length, int | np.integer):
                length = max(int(length), 0)
            elif fixed is not None:
                length = int(fixed)
            elif length is None or complexity(length) > MAX_COMPLEXITY:
                length = self.probe(variable, Measure.LENGTH, axis)
            lengths.append(length)
        shape = tuple(lengths)
        entries = entries_of(variable, shape, self)
        if entries is not None and any(map(_is_too_complex, entries.flat)):
            entries = None
        span = span_of(variable, shape, entries, self)
        if span is not None and any(map(_is_too_complex, span[:2])):
            span = span_of(variable, shape, None, self, by_rule=False)
        return Known(shape, entries, span)


def _is_too_complex(value: SizeLike) -> bool:
    return complexity(value) > MAX_COMPLEXITY
