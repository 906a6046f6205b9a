"""What is known of variables, as shape rules and the analyses of values may ask it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor import TensorType

from shape_infer.probes import Measure, Probe
from shape_infer.sizes import SizeLike, Symbol, ne, symbols_of

type Shape = tuple[SizeLike, ...]

#: Longer tensors are followed by their bounds alone.
MAX_ENTRIES = 16


class Span(NamedTuple):
    """Every entry lies from `low` to `high`, both included."""

    low: SizeLike
    high: SizeLike
    #: Whether both are reached, if there is any entry.
    exact: bool = False
    #: Whether they are also 0 and -1 if there is no entry, as probes are.
    probed: bool = False


@dataclass(frozen=True)
class Known:
    """What is known about one variable on every valid call."""

    shape: Shape
    #: Of a few integers or booleans: an object array of sizes or claims.
    entries: np.ndarray | None = None
    #: Of integers or booleans: bounds on every entry.
    span: Span | None = None


class Knowledge(ABC):
    """The probes, and what has been worked out so far."""

    def __init__(self) -> None:
        self.probes: dict[Symbol, Probe] = {}
        #: The `InnerGraph` of each node that has one.
        self.inner_graphs: dict[Apply, Any] = {}
        self._symbols: dict[Probe, Symbol] = {}
        self._known: dict[Variable, Known] = {}

    @abstractmethod
    def known(self, variable: Variable) -> Known: ...

    @abstractmethod
    def count(self, mask: Variable) -> SizeLike:
        """Return how many entries of `mask` are not zero."""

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

    def sources(self, size: Any) -> list[Variable]:
        """Return the variables that the symbols of a size or a claim are read off."""
        return [self.probes[symbol].variable for symbol in symbols_of(size)]

    def stand_in(self, variable: Variable, known: Known) -> Variable:
        """Fix what is known of a variable that is in no graph, and return it."""
        self._known[variable] = known
        return variable


def is_integral(variable: Variable) -> bool:
    """Say whether a variable is a tensor or a scalar of integers or booleans."""
    kind = variable.type
    return type(kind) in (TensorType, ps.ScalarType) and kind.dtype[0] in "iub"


def is_small(variable: Variable, shape: tuple[SizeLike, ...]) -> bool:
    lengths = [length for length in shape if isinstance(length, int)]
    return (
        is_integral(variable)
        and len(lengths) == len(shape)
        and math.prod(lengths) <= MAX_ENTRIES
    )
