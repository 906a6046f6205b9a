"""The facts as a rule sees them."""

from typing import Any

from pytensor.graph import FunctionGraph, Variable

from shape_infer import facts_of
from shape_infer.scope import Shape
from shape_infer.sizes import ClaimLike, SizeLike


class HeldBack(Exception):
    """A rule matched, but one of its conditions is not proved."""


class Evidence:
    """A graph's facts, and the conditions that one attempt of a rule has proved."""

    def __init__(self, fgraph: FunctionGraph) -> None:
        self.fgraph = fgraph
        self.known = facts_of(fgraph)
        self.proved: list[object] = []

    def shape(self, variable: Variable) -> Shape:
        """Return a tuple of ints where lengths are known, and else of sizes."""
        return self.known.shape(variable)

    def value(self, variable: Variable) -> Any:
        """Return an integer scalar as an int or a size, and None for other variables."""
        return self.known.value(variable)

    def variable(self, size: SizeLike) -> Variable:
        """Return an int64 scalar that computes a size."""
        return self.known.variable(size)

    def proves(self, claim: ClaimLike) -> bool:
        return self.known.proves(claim)

    def require(self, claim: ClaimLike, meaning: str | None = None) -> None:
        """Hold the rule back unless `claim` is proved. `meaning` puts it in words."""
        if not self.proves(claim):
            raise HeldBack(meaning or claim)
        self.proved.append(meaning or claim)
