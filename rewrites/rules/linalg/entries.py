"""Matrices of which few entries need computing: the distinct ones, or one triangle."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.extra_ops import FillDiagonal
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.decomposition.eigen import Eigh

from rewrites.engine.cost import cost_per_entry
from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import (
    FLOATS,
    constant,
    elementwise_operands,
    gathered,
    total,
)
from rewrites.engine.rule import Stage, rule
from rewrites.linalg.triangular import Pack, Unpack
from shape_infer.facts.data import data_of
from shape_infer.facts.groups import Groups
from shape_infer.facts.matrices.sums import diagonal_of
from shape_infer.facts.matrices.views import is_scalar, operation, unbatched
from shape_infer.facts.walk import Walk

MAX_OPS = 100
#: Smaller matrices are computed in less time than a rule would take to repay.
LEAST_SIDE = 8
#: The work on an entry that repays moving it: into a triangle, and by an index.
PACKING, INDEXING = 4, 6


def _sides(x: Variable, facts: Evidence) -> tuple[int, int] | None:
    """Return the lengths of one matrix of floats, if they are fixed and not tiny."""
    if x.type.ndim < 2 or x.dtype not in FLOATS or not all(x.broadcastable[:-2]):
        return None
    m, n = facts.shape(x)[-2:]
    if isinstance(m, int) and isinstance(n, int) and min(m, n) >= LEAST_SIDE:
        return m, n
    return None


def _operands(x: Variable) -> list[Variable] | None:
    if is_scalar(x) or data_of(x) is not None:
        return None
    source, is_transposed = unbatched(x)
    return elementwise_operands(x) if source is x or is_transposed else [source]


def _work(steps: list[Variable]) -> float:
    return sum(cost_per_entry(x.owner) for x in steps if elementwise_operands(x))


def _again(x: Variable, inputs: list[Variable]) -> Variable:
    """Apply the op of a step to vectors."""
    return x.owner.op(*inputs) if elementwise_operands(x) else inputs[0]


def _table(x: Variable, sides: tuple[int, int]) -> np.ndarray:
    data = np.asarray(data_of(x))
    return np.broadcast_to(data.reshape(data.shape[-2:]), sides)


def _formula(x: Variable) -> Walk | None:
    """Return the steps from scalars and constants to `x`, if it needs nothing else."""
    walk = Walk([x], _operands, MAX_OPS)
    is_known = all(is_scalar(y) or data_of(y) is not None for y in walk.ends)
    return walk if is_known else None


@rule(Elemwise, stages=[Stage.BEFORE_GRADIENT])
def distinct_entries(node: Apply, facts: Evidence) -> Variable | None:
    """f(D, a) -> f(distinct entries of D, a)[index], for a constant matrix D."""
    x = node.outputs[0]
    if (sides := _sides(x, facts)) is None or (walk := _formula(x)) is None:
        return None
    users = [user.out for user in facts.users(x) if user.nout == 1]
    if any(elementwise_operands(y) and _formula(y) for y in users):
        return None
    if _work(walk.steps) < INDEXING:
        return None
    tables = {y: _table(y, sides).ravel() for y in walk.ends if not is_scalar(y)}
    keys = [data.view(f"i{data.itemsize}") for data in tables.values()]
    size = sides[0] * sides[1]
    for key in keys:  # Sorting is much quicker than grouping.
        distinct = int(np.count_nonzero(np.diff(np.sort(key)))) + 1
        facts.worth(5 * distinct <= size, "at most a fifth of the entries are distinct")
    groups = Groups.of(keys, np.arange(size))
    facts.worth(5 * len(groups) <= size, "at most a fifth of the entries are distinct")
    few: dict[Variable, Variable] = {}
    for y, inputs in walk.items():
        if inputs:
            few[y] = _again(y, [few[z] for z in inputs])
        else:
            few[y] = constant(tables[y][groups.first]) if y in tables else y.squeeze()
    index = constant(groups.label.reshape(sides), "uint32")
    return pt.atleast_Nd(few[x][index], n=x.type.ndim)


@rule(Blockwise, Cholesky, Eigh, stages=[Stage.BEFORE_GRADIENT])
def one_triangle(node: Apply, facts: Evidence) -> list[Variable] | None:
    """cholesky(f(D)) or eigh(f(D)) -> the same, with f on the triangle that is read."""
    op, (x, *others) = operation(node.outputs[0]), node.inputs
    if not isinstance(op, Cholesky | Eigh) or not op.lower:
        return None
    if (sides := _sides(x, facts)) is None or sides[0] != sides[1]:
        return None
    triangle = _Triangle(x, node, sides[0], facts)
    if not triangle.work:
        return None
    facts.worth(triangle.work >= PACKING, "an entry is costly, and needed nowhere else")
    whole = pt.atleast_Nd(Unpack(n=sides[0])(triangle.packed(x)), n=x.type.ndim)
    return node.op(whole, *others, return_list=True)


class _Triangle:
    """The steps to a matrix that only one node needs, on their lower triangles."""

    def __init__(self, x: Variable, reader: Apply, n: int, facts: Evidence) -> None:
        self.n, self.facts, self.is_lower = n, facts, np.tri(n, dtype=bool)
        self.diagonal = constant(np.cumsum(np.arange(1, n + 1)) - 1)
        walk, inside = Walk([x], self._behind, MAX_OPS), {reader}
        for y in reversed(walk.steps):
            if inside.issuperset(facts.users(y)):
                inside.add(y.owner)
        #: A cheap step from a whole matrix is left whole, and its result is packed.
        self.steps: dict[Variable, None] = {}
        work: dict[Variable, float] = {}
        is_packed = {y: not self._is_whole(y) for y in walk.ends}
        for y in walk.steps:
            work[y] = _work([y]) if y.owner in inside else 0
            is_cheap = work[y] < 1 and not any(z in self.steps for z in walk[y] or ())
            is_packed[y] = y.owner in inside and (
                not is_cheap or all(is_packed[z] for z in walk[y] or ())
            )
            if is_packed[y]:
                self.steps[y] = None
        indexed = [y for y in walk.ends if self._index(y) is not None]
        self.work = sum(work[y] for y in self.steps) + INDEXING * len(indexed)
        self._packed: dict[Variable, Variable] = {}

    def _behind(self, x: Variable) -> list[Variable] | None:
        if any(x.type.broadcastable[-2:]):
            return None
        if isinstance(x.owner_op, FillDiagonal) and x.type.ndim == 2:
            return x.owner.inputs[:1]
        if isinstance(operation(x), ps.Add):
            return self._terms(x)[0]
        return _operands(x)

    def _terms(self, x: Variable) -> tuple[list[Variable], list[Variable]]:
        """Return the terms of a sum that fill the triangle, and the diagonal ones."""
        diagonals = [
            y
            for y in x.owner.inputs
            if not any(y.type.broadcastable[-2:]) and self.facts.matrix(y).is_diagonal
        ]
        others = [y for y in x.owner.inputs if y not in diagonals]
        return (others, diagonals) if others else (diagonals, [])

    def _index(self, x: Variable) -> np.ndarray | None:
        source, index = gathered(x) or (x, x)
        return data_of(index) if source.type.ndim == 1 else None

    def _is_whole(self, x: Variable) -> bool:
        return not is_scalar(x) and data_of(x) is None and self._index(x) is None

    def packed(self, x: Variable) -> Variable:
        if x not in self._packed:
            length = self.n * (self.n + 1) // 2
            entries = self._entries(x).astype(x.dtype)
            is_short = entries.type.ndim == 0 or entries.type.shape == (length,)
            self._packed[x] = entries if is_short else pt.specify_shape(entries, length)
        return self._packed[x]

    def _entries(self, x: Variable) -> Variable:
        sides = self.n, self.n
        if is_scalar(x):
            return x.squeeze()
        if data_of(x) is not None:
            return constant(_table(x, sides)[self.is_lower])
        if (index := self._index(x)) is not None:
            index = np.broadcast_to(index.reshape(index.shape[-2:]), sides)
            return x.owner.inputs[0][constant(index[self.is_lower])]
        if x not in self.steps:
            core = x.squeeze(tuple(range(x.type.ndim - 2)))
            return Pack(n=self.n)(pt.broadcast_to(core, sides))
        if isinstance(x.owner_op, FillDiagonal):
            matrix, value = x.owner.inputs
            return self.packed(matrix)[self.diagonal].set(value)
        if not isinstance(operation(x), ps.Add):
            return _again(x, [self.packed(y) for y in _operands(x) or ()])
        others, diagonals = self._terms(x)
        entries = total([self.packed(y) for y in others]).astype(x.dtype)
        if not diagonals:
            return entries
        filled = pt.broadcast_to(entries, (self.n * (self.n + 1) // 2,))
        return filled[self.diagonal].inc(total(list(map(diagonal_of, diagonals))))
