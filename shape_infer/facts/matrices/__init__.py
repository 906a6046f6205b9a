"""What is proved about a matrix: its symmetry, its zeros, and what it is a sum of."""

from functools import cached_property
from math import inf

from pytensor.graph import FunctionGraph, Variable

from shape_infer.facts.feature import facts_of
from shape_infer.facts.matrices.patterns import Pattern, pattern_of
from shape_infer.facts.matrices.sums import Kronecker, LowRank, Sum
from shape_infer.facts.matrices.views import Band
from shape_infer.sizes import eq

#: A matrix is sparse if at most this share of its entries is not 0.
SPARSE = 0.25


class Matrix:
    """Facts about the last two axes of a variable. False or None means not proved.

    They hold up to rounding, wherever the matrix is finite. Each is worked out when it
    is first asked for, so do not keep this object past a change of the graph.
    """

    def __init__(self, x: Variable, fgraph: FunctionGraph) -> None:
        if getattr(x.type, "ndim", 0) < 2:
            raise TypeError(f"{x} is no matrix: its type is {x.type}")
        self._x, self._fgraph = x, fgraph

    @cached_property
    def _pattern(self) -> Pattern:
        return pattern_of(self._x, self._fgraph)

    @cached_property
    def _sum(self) -> Sum | None:
        facts, stretches = facts_of(self._fgraph), self._x.type.broadcastable
        is_one = all(stretches[:-2]) and not any(stretches[-2:])
        is_square = is_one and facts.proves(eq(*facts.shape(self._x)[-2:]))
        return Sum(self._x, self._fgraph) if is_square else None

    @property
    def is_symmetric(self) -> bool:
        return self._pattern.is_symmetric or self.low_rank is not None

    @property
    def bandwidths(self) -> tuple[float, float]:
        """How many diagonals below and above the main one may be other than 0, or inf."""
        low, high = self._pattern.band
        return max(-low, 0), max(high, 0)

    @property
    def is_lower(self) -> bool:
        return not self.bandwidths[1]

    @property
    def is_upper(self) -> bool:
        return not self.bandwidths[0]

    @property
    def is_diagonal(self) -> bool:
        return self.is_lower and self.is_upper

    @property
    def density(self) -> float:
        """At most this share of the entries is not 0."""
        lengths = facts_of(self._fgraph).shape(self._x)[-2:]
        longest = max([1, *(n for n in lengths if isinstance(n, int))])
        return min(self._pattern.density, (sum(self.bandwidths) + 1) / longest)

    @property
    def is_sparse(self) -> bool:
        return self.density <= SPARSE

    @cached_property
    def low_rank(self) -> LowRank | None:
        """The matrix as `(columns * scales) @ columns.T + diag(diagonal)`."""
        return self._sum.low_rank() if self._sum else None

    @cached_property
    def kronecker(self) -> Kronecker | None:
        """The matrix as `kron(left, right) + shift * eye`."""
        return self._sum.kronecker() if self._sum else None

    def __str__(self) -> str:
        below, above = self.bandwidths
        rows, columns = (n or inf for n in self._x.type.shape[-2:])
        if self.is_diagonal:
            return "is diagonal"
        words = {
            "symmetric": self.is_symmetric,
            "lower triangular": self.is_lower,
            "upper triangular": self.is_upper,
            f"banded ({below:g} below, {above:g} above)": below < rows - 1
            and above < columns - 1,
            f"sparse (at most {self.density:.1%} filled)": self.is_sparse,
            "of low rank plus a diagonal": self.low_rank,
            "a Kronecker product plus a multiple of the identity": self.kronecker,
        }
        proved = [word for word, holds in words.items() if holds]
        return f"is {', '.join(proved)}" if proved else "has no known structure"


__all__ = ["Band", "Kronecker", "LowRank", "Matrix"]
