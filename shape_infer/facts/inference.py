"""The sweep that gives each variable a symbolic shape and each node its obligations."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from pytensor.graph import Apply, Variable

from shape_infer.facts.known import Knowledge, Known
from shape_infer.facts.values import entries_of, folded, span_of
from shape_infer.obligations import Obligation
from shape_infer.probes import Measure
from shape_infer.registry import infer_shape
from shape_infer.scope import Scope
from shape_infer.sizes import (
    SizeLike,
    complexity,
    minimum,
)

#: A larger size expression is replaced by a fresh size.
MAX_COMPLEXITY = 200


class Inference(Knowledge):
    """Shapes, integer values and obligations, each worked out when first asked for.

    All is in terms of probes, and nothing is assumed. What it says of a variable holds
    on every call that meets the obligations of the variable's ancestors.
    """

    def __init__(self) -> None:
        super().__init__()
        self.obligations: dict[Apply, list[Obligation]] = {}
        self._dependents: dict[Variable, list[Apply]] = defaultdict(list)

    def known(self, variable: Variable) -> Known:
        if variable not in self._known:
            self._sweep(variable)
        return self._known[variable]

    def count(self, mask: Variable) -> SizeLike:
        if (value := folded(mask, self)) is not None:
            return int(np.count_nonzero(value))
        size = math.prod(self.shape(mask))
        return minimum(self.probe(mask, Measure.COUNT), size)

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
