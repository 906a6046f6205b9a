"""What an op's shape rule may ask and state."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from shape_infer.broadcasting import ONLY_STATIC_ONES, Meeting, aligned
from shape_infer.errors import IndexRangeError, ShapeError
from shape_infer.facts.known import Knowledge, Known, Shape
from shape_infer.facts.values import Span, as_size
from shape_infer.obligations import Axis, Obligation
from shape_infer.probes import Measure
from shape_infer.sizes import (
    FALSE,
    TRUE,
    ClaimLike,
    SizeLike,
    Symbol,
    eq,
    maximum,
    select,
    symbols_of,
)

UNEQUAL = "{a} has length {m}, but {b} has length {n}"
_NOT_BROADCAST = UNEQUAL + "{is_one:?. " + ONLY_STATIC_ONES + "}"
_OUT_OF_RANGE = (
    "{index} holds {bad}, but {axis} has length {n}, which allows {first} to {last}"
    "{one_based:?. The labels look 1-based: subtract 1}"
)


class Scope:
    """One node's view of the inference. It collects the node's obligations."""

    def __init__(self, inference: Knowledge, node: Apply) -> None:
        self.inference = inference
        self.node = node
        self.obligations: list[Obligation] = []
        #: Stand-ins for one item of a batch, each with its batch.
        self.batches: dict[Variable, Variable] = {}

    def shape(self, variable: Variable) -> Shape:
        return self.inference.shape(variable)

    def size(self, variable: Variable) -> SizeLike:
        """Return the number of entries."""
        return math.prod(self.shape(variable))

    def axis(self, variable: Variable, axis: int) -> Axis:
        """Return one axis, to compare with others or to name in a message."""
        shape = self.shape(variable)
        return Axis(variable, axis % len(shape), shape[axis])

    def axes(self, variable: Variable) -> list[Axis]:
        return [self.axis(variable, k) for k in range(len(self.shape(variable)))]

    def value(self, variable: Variable) -> Any:
        """Return an integer scalar as a size, or None for any other variable."""
        entries = self.inference.entries(variable)
        if entries is None or entries.size != 1:
            return None
        return as_size(entries.flat[0])

    def values(self, vector: Variable, length: int) -> list[SizeLike]:
        """Return the entries of an integer vector, which must have this length."""
        self.require(
            eq(self.shape(vector)[0], length),
            "{vector} has {m} entries, not {n}",
            vector=vector,
            m=self.shape(vector)[0],
            n=length,
        )
        entries = self.inference.entries(vector)
        if entries is None or entries.size != length:
            entries = self.inference.probe_entries(vector, (length,))
        return [as_size(entry) for entry in entries.flat]

    def require(
        self,
        claim: ClaimLike,
        message: str,
        /,
        *,
        error: type[ShapeError] = ShapeError,
        sufficient: ClaimLike = FALSE,
        **fields: Any,
    ) -> None:
        """State an obligation.

        `message` is a template over `fields`. A variable or an axis is shown by name,
        and a size by its value at the call. ``{field:?text}`` shows the text where the
        claim in `field` holds.
        """
        if claim is not TRUE and claim is not True:
            self.obligations.append(
                Obligation(self.node, claim, message, fields, error, sufficient)
            )

    def agree(self, *axes: Axis, message: str = UNEQUAL) -> SizeLike:
        """Require that some axes are equally long, and return that length."""
        a, *others = axes
        for b in others:
            self._require_of_pair(eq(a.length, b.length), message, a, b)
        return next((x.length for x in axes if isinstance(x.length, int)), a.length)

    def _require_of_pair(self, claim: ClaimLike, text: str, a: Axis, b: Axis) -> None:
        if claim is not TRUE:
            message, fields = self.clash(a, b, text)
            self.require(claim, message, **fields)

    def clash(
        self, a: Axis, b: Axis, text: str = UNEQUAL
    ) -> tuple[str, dict[str, Any]]:
        """Return the message, and its fields, for two axes that do not fit together."""
        m, n = a.length, b.length
        named = self._is_named(m) and self._is_named(n)
        is_one = eq(m, 1) | eq(n, 1)
        fields = {
            "a": a,
            "m": m,
            "p": str(m),
            "b": b,
            "n": n,
            "q": str(n),
            "is_one": is_one,
        }
        return "{p} ({m}) and {q} ({n}) differ: " * named + text, fields

    def _is_named(self, length: SizeLike) -> bool:
        probes = self.inference.probes
        return isinstance(length, Symbol) and probes[length].declared is not None

    def broadcast(self, operands: Iterable[Sequence[Axis]]) -> Shape:
        """Broadcast by PyTensor's rule, from the right, and return the shape."""
        shape = []
        for axes in aligned(operands):
            long = [axis for axis in axes if not is_static_one(axis)]
            shape.append(self.agree(*long, message=_NOT_BROADCAST) if long else 1)
        return tuple(shape)

    def broadcast_at_run_time(self, operands: Iterable[Sequence[Axis]]) -> Shape:
        """Broadcast by NumPy's rule, under which any axis of length 1 stretches."""
        result = []
        for axes in aligned(operands):
            distinct = list({axis.length: axis for axis in axes}.values())
            length: SizeLike = 1
            for k, b in enumerate(distinct):
                # Each pair is compared, so that a message names the two that clash.
                for a in distinct[:k]:
                    claim = Meeting(a.length, b.length).is_valid
                    self._require_of_pair(claim, UNEQUAL, a, b)
                length = Meeting(length, b.length).length
            result.append(length)
        return tuple(result)

    def reclassify(self, start: int, error: type[ShapeError]) -> None:
        """Give another error class to the obligations from position `start` on."""
        later = self.obligations[start:]
        self.obligations[start:] = [replace(each, error=error) for each in later]

    def broadcast_to(self, variable: Variable, shape: Shape, target: str) -> None:
        """Require that a variable broadcasts to a shape, which `target` names."""
        offset = len(shape) - len(self.shape(variable))
        for axis in self.axes(variable):
            if not is_static_one(axis):
                m, n = axis.length, shape[offset + axis.axis]
                self.require(
                    eq(m, n),
                    _NOT_BROADCAST,
                    a=axis,
                    m=m,
                    b=f"axis {offset + axis.axis} of {target}",
                    n=n,
                    is_one=eq(m, 1),
                )

    def lengths(self, variables: Sequence[Variable]) -> Shape:
        """Return integer scalars as lengths, and require that none is negative."""
        values = [self.value(variable) for variable in variables]
        for variable, n in zip(variables, values, strict=True):
            self.require(n >= 0, "the length {it} is {n}", it=variable, n=n)
        return tuple(maximum(n, 0) for n in values)

    def extremes(self, variable: Variable) -> tuple[SizeLike, SizeLike]:
        """Return the lowest and highest entry exactly, or 0 and -1 if there is none."""
        variable = self.batches.get(variable, variable)
        if (value := self.value(variable)) is not None:
            return value, value
        span = self.inference.known(variable).span
        if span is None or not span.exact:
            probe = self.inference.probe
            return probe(variable, Measure.LOWEST), probe(variable, Measure.HIGHEST)
        if span.probed:
            return span.low, span.high
        is_empty = eq(self.size(variable), 0)
        return select(is_empty, 0, span.low), select(is_empty, -1, span.high)

    def index_into(
        self,
        index: Variable,
        axis: Axis,
        *,
        unless: ClaimLike = FALSE,
        wraps: bool = True,
    ) -> None:
        """Require that every entry of `index` is a position on `axis`."""
        n = axis.length
        first = -n if wraps else 0
        low, high = self.extremes(index)
        span = self.inference.known(self.batches.get(index, index)).span
        sufficient: ClaimLike = FALSE
        if span is not None and not span.probed:
            sufficient = eq(self.size(index), 0) | (
                (first <= span.low) & (span.high < n)
            )
        self.require(
            unless | ((first <= low) & (high < n)),
            _OUT_OF_RANGE,
            error=IndexRangeError,
            sufficient=sufficient,
            index=index,
            bad=select(high < n, low, high),
            axis=axis,
            n=n,
            first=first,
            last=n - 1,
            one_based=eq(high, n) & (low >= 1) & (low < high),
        )

    def stand_in(self, variable: Variable, **known: Any) -> Variable:
        """Fix what is known of a variable that is in no graph, and return it."""
        if "shape" not in known:
            known["shape"] = tuple(
                self.inference.probe(variable, Measure.LENGTH, axis) if n is None else n
                for axis, n in enumerate(getattr(variable.type, "shape", ()))
            )
        return self.inference.stand_in(variable, Known(**known))

    def scalar(self, size: SizeLike) -> Variable:
        """Return an integer scalar that stands for a size."""
        if isinstance(size, int):
            return pt.constant(size, dtype="int64")
        entries = np.empty((), dtype=object)
        entries[()] = size
        span = Span(size, size, exact=True)
        return self.stand_in(pt.lscalar(), shape=(), entries=entries, span=span)

    def symbols_of_inputs(self, node: Apply | None = None) -> set[Symbol]:
        """Return the symbols in the shapes and the few entries of a node's inputs."""
        sizes: list[Any] = []
        for variable in (node or self.node).inputs:
            entries = self.inference.entries(variable)
            sizes += [*self.shape(variable), *(() if entries is None else entries.flat)]
        return {symbol for size in sizes for symbol in symbols_of(size)}


def is_static_one(axis: Axis) -> bool:
    """Say whether PyTensor broadcasts this axis: its type, not a proof, must say 1."""
    return axis.variable.type.shape[axis.axis] == 1
