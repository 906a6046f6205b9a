"""Lower triangular matrices, on which a kernel does a fraction of the general work."""

from collections.abc import Sequence

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.symbolic import TensorSymbolicOp

type Variables = Sequence[Variable]


class TriangularOp(TensorSymbolicOp):
    """An op whose inner graph is for the other backends: a kernel does not read it."""


def _inverse(lower: Variable) -> Variable:
    identity = pt.eye(lower.shape[0], dtype=lower.type.dtype)
    inverse = pt.linalg.solve_triangular(lower, identity, lower=True)
    return pt.specify_shape(inverse, lower.type.shape)


class LowerInverse(TriangularOp):
    """The inverse of a lower triangular `L`."""

    def build_inner_graph(self, lower: Variable) -> list[Variable]:
        return [_inverse(lower)]


class InverseFromFactor(TriangularOp):
    """The lower triangle of the inverse of `L @ L.T`, for a lower triangular `L`."""

    def build_inner_graph(self, lower: Variable) -> list[Variable]:
        inverse = _inverse(lower)
        return [pt.tril(inverse.T @ inverse)]


class TransposeTimes(TriangularOp):
    """`L.T @ M`, where both are lower triangular."""

    def build_inner_graph(self, lower: Variable, other: Variable) -> list[Variable]:
        return [lower.T @ other]


class Fold(TriangularOp):
    """Turns the slope in a symmetric matrix into that in its lower triangle alone."""

    def build_inner_graph(self, slope: Variable) -> list[Variable]:
        place = pt.arange(slope.shape[0])
        side = pt.sign(place[:, None] - place).astype("int8")
        return [slope * (side + np.int8(1))]


class Pack(TriangularOp):
    """The lower triangle of a matrix of `n` rows, row by row."""

    __props__ = ("n",)
    n: int

    def filter_inputs(self, matrix: Variable) -> list[Variable]:
        return [_shaped(matrix, self.n, self.n)]

    def build_inner_graph(self, matrix: Variable) -> list[Variable]:
        return [matrix.ravel()[_places(self.n)]]

    def pullback(
        self, inputs: Variables, outputs: Variables, slopes: Variables
    ) -> Variables:
        return [Unpack(n=self.n)(*slopes)]


class Unpack(TriangularOp):
    """The lower triangular matrix of `n` rows with these entries, row by row."""

    __props__ = ("n",)
    n: int

    def filter_inputs(self, entries: Variable) -> list[Variable]:
        return [_shaped(entries, self.n * (self.n + 1) // 2)]

    def build_inner_graph(self, entries: Variable) -> list[Variable]:
        flat = pt.zeros(self.n**2, entries.type.dtype)[_places(self.n)].set(entries)
        return [flat.reshape((self.n, self.n))]

    def pullback(
        self, inputs: Variables, outputs: Variables, slopes: Variables
    ) -> Variables:
        return [Pack(n=self.n)(*slopes)]


def _shaped(x: Variable, *shape: int) -> Variable:
    return x if x.type.shape == shape else pt.specify_shape(x, shape)


def _places(n: int) -> np.ndarray:
    return np.flatnonzero(np.tri(n, dtype=bool)).astype("uint32")
