"""A matrix as a sum of a diagonal and either low-rank terms or a Kronecker product."""

from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.assumptions import SpecifyAssumptions
from pytensor.graph import FunctionGraph, Variable
from pytensor.tensor.basic import AllocDiag
from pytensor.tensor.linalg.products import KroneckerProduct
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import SpecifyShape

from shape_infer.facts.data import data_of, number_of
from shape_infer.facts.feature import facts_of
from shape_infer.facts.matrices.patterns import pattern_of
from shape_infer.facts.matrices.views import (
    Band,
    are_transposes,
    band_of_ones,
    is_scalar,
    operation,
    unbatched,
)

#: How many sums and multiples a matrix is taken apart through.
MAX_STEPS = 40


class LowRank(NamedTuple):
    """`(columns * scales) @ columns.T + diag(diagonal)`."""

    columns: Variable
    scales: Variable
    diagonal: Variable


class Kronecker(NamedTuple):
    """`kron(left, right) + shift * eye`."""

    left: Variable
    right: Variable
    shift: Variable


class Term(NamedTuple):
    """A scalar times the product of some matrices, entry by entry."""

    scale: Variable
    factors: list[Variable]


class Sum:
    """The terms of one square matrix, whose leading axes are all 1."""

    def __init__(self, x: Variable, fgraph: FunctionGraph) -> None:
        self.fgraph, self.dtype = fgraph, x.type.dtype
        facts = facts_of(fgraph)
        self.length = facts.variable(facts.shape(x)[-1])
        self.diagonals: list[Term] = []
        self.others: list[Term] = []
        for term in _terms(x):
            is_diagonal = any(map(self._is_diagonal, term.factors))
            (self.diagonals if is_diagonal else self.others).append(term)

    def diagonal(self) -> Variable:
        """Return the sum of the diagonal terms, as a vector."""
        return pt.broadcast_to(self._diagonal(), (self.length,)).astype(self.dtype)

    def low_rank(self) -> LowRank | None:
        columns, scales = [], []
        for term in self.others:
            if (found := self._as_gram(term.factors)) is None:
                return None
            columns.append(found[0].astype(self.dtype))
            scale = (term.scale * found[1]).astype(self.dtype)
            scales.append(pt.broadcast_to(scale, (found[0].shape[1],)))
        if not columns:
            return None
        return LowRank(pt.join(1, *columns), pt.join(0, *scales), self.diagonal())

    def kronecker(self) -> Kronecker | None:
        if [len(term.factors) for term in self.others] != [1]:
            return None
        [(scale, [product])] = self.others
        product, is_transposed = unbatched(product)
        if not isinstance(product.owner_op, KroneckerProduct) or is_transposed:
            return None
        (left, right), shift = product.owner.inputs, self._diagonal()
        if shift.type.ndim or not left.type.ndim == right.type.ndim == 2:
            return None
        return Kronecker(*(x.astype(self.dtype) for x in (scale * left, right, shift)))

    def _is_diagonal(self, x: Variable) -> bool:
        if any(x.type.broadcastable[-2:]):
            return False
        low, high = pattern_of(x, self.fgraph).band
        return low >= 0 >= high

    def _diagonal(self) -> Variable:
        """A scalar, if all its entries are the same."""
        total = pt.zeros((), self.dtype)
        for scale, factors in self.diagonals:
            total = total + pt.mul(scale, *map(diagonal_of, factors))
        return total

    def _as_gram(self, factors: list[Variable]) -> tuple[Variable, Variable] | None:
        """Return `W` and `s` if the product is `(W * s) @ W.T`."""
        one = pt.ones((), self.dtype)
        match factors:
            case []:
                return pt.ones((self.length, 1), self.dtype), one
            case [a, b] if are_transposes(a, b) and any(a.type.broadcastable[-2:]):
                return a.reshape((self.length, 1)), one
            case [x] if (data := data_of(x)) is not None:
                return _blocks(data.reshape(data.shape[-2:]))
            case [x] if isinstance(operation(x := unbatched(x)[0]), Dot):
                left, right = x.owner.inputs
                for scaled, plain in ((left, right), (right.mT, left.mT)):
                    if (found := self._between(scaled, plain)) is not None:
                        return found
        return None

    def _between(
        self, left: Variable, right: Variable
    ) -> tuple[Variable, Variable] | None:
        """Return the same of `left @ right`, if `left` is `right.T` times something."""
        columns, one = _core(right).T, pt.ones((), self.dtype)
        if are_transposes(left, right):
            return columns, one
        left, is_transposed = unbatched(left)
        op = operation(left)
        if not isinstance(op, ps.Mul | Dot) or len(left.owner.inputs) != 2:
            return None
        a, b = (x.mT if is_transposed else x for x in left.owner.inputs)
        if isinstance(op, ps.Mul):
            for x, scale in ((a, b), (b, a)):
                if are_transposes(x, right) and scale.type.broadcastable[-2]:
                    return columns, _core(scale)[0]
            return None
        x, middle = (b, a) if is_transposed else (a, b)
        if not are_transposes(x, right):
            return None
        if self._is_diagonal(middle):
            return columns, diagonal_of(middle)
        middle = unbatched(middle)[0]
        if isinstance(operation(middle), Dot) and are_transposes(*middle.owner.inputs):
            return columns @ _core(middle.owner.inputs[0]), one
        return None


def _terms(x: Variable) -> list[Term]:
    terms, pending = [], [(pt.ones((), x.type.dtype), x)]
    for steps, (scale, y) in enumerate(pending):
        source, is_transposed = unbatched(y)
        op = operation(y := y if is_transposed else source)
        operands = y.owner.inputs if y.owner else []
        matrices = [z for z in operands if isinstance(op, ps.Mul) and not is_scalar(z)]
        if is_scalar(y):
            terms.append(Term(scale * y.squeeze(), []))
        elif steps > MAX_STEPS or y.type.dtype != x.type.dtype:
            terms.append(Term(scale, [y]))
        elif isinstance(op, SpecifyShape | SpecifyAssumptions):
            pending.append((scale, operands[0]))
        elif isinstance(op, ps.Add | ps.Sub):
            other = scale if isinstance(op, ps.Add) else -scale
            pending += [(scale, operands[0]), *((other, z) for z in operands[1:])]
        elif isinstance(op, ps.TrueDiv) and is_scalar(operands[1]):
            pending.append((scale / operands[1].squeeze(), operands[0]))
        elif matrices:
            scale = pt.mul(scale, *(z.squeeze() for z in operands if is_scalar(z)))
            if len(matrices) == 1:
                pending.append((scale, matrices[0]))
            else:
                terms.append(Term(scale, matrices))
        else:
            terms.append(Term(scale, [y]))
    return terms


def _core(x: Variable) -> Variable:
    return x.squeeze(tuple(range(x.type.ndim - 2)))


def diagonal_of(x: Variable) -> Variable:
    """Return the diagonal of a broadcast matrix, or the one value that fills it."""
    if any(x.type.broadcastable[-2:]):
        return x.ravel()
    source = unbatched(x)[0]
    if band_of_ones(source) == Band(0, 0):
        return pt.ones((), x.type.dtype)
    if (data := data_of(source)) is not None:
        vector = pt.constant(np.diagonal(data, 0, -2, -1).ravel().copy())
        return vector if number_of(vector) is None else pt.constant(vector.data[0])
    if not isinstance(op := operation(source), AllocDiag) or op.offset:
        return pt.diagonal(_core(x))
    value = vector = source.owner.inputs[0]
    while isinstance(value.owner_op, pt.basic.Alloc):
        value = value.owner.inputs[0]
    return value.squeeze() if is_scalar(value) else vector.ravel()


def _blocks(data: np.ndarray) -> tuple[Variable, Variable] | None:
    """Take data apart that is one value within each group, and 0 between groups."""
    first = (data != 0).argmax(axis=1)
    leaders, label = np.unique(first, return_inverse=True)
    if len(set(data.shape)) > 1 or 2 * len(leaders) > len(data):
        return None
    scales = data[leaders, leaders]
    if not np.array_equal(data, (label[:, None] == label) * scales[label]):
        return None
    columns = label[:, None] == np.arange(len(leaders))
    return pt.constant(columns.astype(data.dtype)), pt.constant(scales)
