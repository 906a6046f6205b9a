"""The `FunctionGraph` feature that holds shapes and facts."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.graph.features import Feature

from shape_infer.decide import Survey
from shape_infer.facts.groups import Column, Groups, row_labels
from shape_infer.facts.inference import Inference
from shape_infer.facts.ranges import Ranges
from shape_infer.facts.values import as_claim, as_size
from shape_infer.scope import Shape
from shape_infer.sizes import (
    Assumptions,
    ClaimLike,
    SizeLike,
    Symbol,
    Verdict,
    interpret,
    substitute,
)
from shape_infer.upstream import feature_of

_GRAPH_OPERATIONS: dict[str, Callable[..., Variable]] = {
    "add": pt.add,
    "sub": pt.sub,
    "mul": pt.mul,
    "floordiv": lambda a, b: a // b if isinstance(b, Constant) else _divide(a, b),
    "mod": lambda a, b: a % b if isinstance(b, Constant) else a % _nonzero(b),
    "min": pt.minimum,
    "max": pt.maximum,
    "select": pt.switch,
    "eq": pt.eq,
    "ne": pt.neq,
    "le": pt.le,
    "and": pt.and_,
    "or": pt.or_,
}


def _nonzero(divisor: Variable) -> Variable:
    return pt.switch(divisor, divisor, 1)


def _divide(a: Variable, b: Variable) -> Variable:
    """A size divided by 0 is 0, but some backends would raise."""
    return pt.switch(b, a // _nonzero(b), 0)


class Facts(Feature):
    """Shapes and integer values of a graph's variables, simplified by what is checked.

    It starts with no facts. A guard adds those that it checks on entry, and they last
    as long as its node is in the graph.

    What it learns of data is keyed on the constants, and lasts as long as the feature,
    which is one compilation. That is a few integers for each row that was grouped.
    """

    assumptions: Assumptions
    #: Whether a guard checks every open obligation of the graph as it was written.
    is_guarded: bool
    _holder: Apply | None
    _definitions: dict[Symbol, SizeLike]

    def __init__(self) -> None:
        self.inference = Inference()
        self.ranges = Ranges()
        self._of_data: dict[Hashable, Any] = {}
        self._drop_facts()

    def shape(self, variable: Variable) -> Shape:
        """Return a tuple of ints where lengths are known, and else of sizes."""
        return tuple(map(self.assumptions.simplify, self.inference.shape(variable)))

    def value(self, variable: Variable) -> Any:
        """Return an integer scalar as an int or a size, and None for other variables."""
        values = self.values(variable)
        return values[0] if values is not None and len(values) == 1 else None

    def values(self, variable: Variable) -> list[SizeLike] | None:
        """Return the entries of a small integer tensor, and None for other variables."""
        entries = self.inference.entries(variable)
        if entries is None:
            return None
        return [self.assumptions.simplify(as_size(entry)) for entry in entries.flat]

    def is_all(self, variable: Variable, truth: bool) -> ClaimLike:
        """Return a claim that, if it holds, makes every entry true (or false)."""
        if isinstance(variable, Constant):
            return bool(np.all(np.asarray(variable.data, dtype=bool) == truth))
        known = self.inference.known(variable)
        if known.entries is not None and known.entries.size == 1:
            claim = as_claim(known.entries.flat[0])
            if all(source.owner is None for source in self.inference.sources(claim)):
                return claim if truth else ~claim
        if known.span is None:
            return False
        low, high = known.span[:2]
        return (low > 0) | (high < 0) if truth else (low >= 0) & (high <= 0)

    def cached[T](self, compute: Callable[..., T], data: Constant, *options: Any) -> T:
        """Return ``compute(array, *options)`` of a constant's array, computed once."""
        key = compute, data, options
        if key not in self._of_data:
            self._of_data[key] = compute(np.asarray(data.data), *options)
        return self._of_data[key]

    def groups(self, columns: Iterable[Column], rows: np.ndarray) -> Groups:
        """Group those of `rows` on which all columns agree, bit for bit."""
        keys = []
        for column in columns:
            keys.append(labels := self.cached(row_labels, *column))
            if labels.max(initial=-1) == len(labels) - 1:  # No two rows are equal.
                return Groups(rows, np.arange(len(rows)))
        return Groups.of((labels[rows] for labels in keys), rows)

    def proves(self, claim: ClaimLike) -> bool:
        return self.assumptions.prove(claim) is Verdict.ALWAYS

    def in_probes(self, size: SizeLike) -> SizeLike:
        """Return a size with each `Dim` replaced by what it is read off."""
        return substitute(size, self._definitions)

    def variable(self, size: SizeLike) -> Variable:
        """Return an int64 scalar that computes a size."""

        def leaf(atom: Any) -> Variable:
            if isinstance(atom, Symbol):
                return self.inference.probes[atom].graph()
            return pt.constant(
                atom, dtype="bool" if isinstance(atom, bool) else "int64"
            )

        return interpret(self.in_probes(size), leaf, _GRAPH_OPERATIONS)

    def adopt(self, survey: Survey | None, holder: Apply | None) -> None:
        """Take every obligation as checked, and those checked on entry as facts.

        `holder` is the node that checks them on entry, if any are open. Without a
        survey, the graph is an inner graph, and the graph around it has the checks.
        """
        self._drop_facts()
        self.is_guarded, self._holder = True, holder
        if survey is not None:
            self.assumptions = survey.assumptions
            self._definitions = survey.dims.definitions

    def _drop_facts(self) -> None:
        self.assumptions = Assumptions()
        self.is_guarded = False
        self._holder = None
        self._definitions = {}

    def on_change_input(
        self, fgraph: FunctionGraph, node: Apply, *args: Any, **kwargs: Any
    ) -> None:
        self.inference.forget(node)
        self.ranges.forget()
        if node is self._holder:
            self._drop_facts()

    def on_prune(self, fgraph: FunctionGraph, node: Apply, reason: Any) -> None:
        if node is self._holder:
            self._drop_facts()

    def clone(self) -> "Facts":
        return Facts()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Facts, ()


def facts_of(fgraph: FunctionGraph) -> Facts:
    """Return the graph's `Facts`, attaching them if it has none."""
    if (facts := feature_of(fgraph, Facts)) is None:
        fgraph.attach_feature(facts := Facts())
    return facts
