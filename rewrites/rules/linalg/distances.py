"""Squared distances between constant points, which are scaled by parameters."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot, Sum

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import (
    FLOATS,
    constant,
    product,
    squared,
    total,
)
from rewrites.engine.rule import Stage, rule
from shape_infer.facts.data import data_of
from shape_infer.facts.matrices.views import operation

SCALES = Limit("length scales, each with its own table of distances", 6)
PAIRS = Limit("entries in tables of distances", 2**26)
#: Past these, an expression is taken to be something else.
MAX_TERMS, MAX_DEPTH = 96, 16

#: Along each axis: one entry, every row of the result, or every column.
type Index = tuple[int | str, ...]
#: One entry of a variable.
type Atom = tuple[Variable, Index]


class Term(NamedTuple):
    """`number * row[i] * column[j] * prod(atom ** power)`."""

    number: float = 1.0
    powers: frozenset[tuple[Atom, int]] = frozenset()
    row: np.ndarray | None = None
    column: np.ndarray | None = None

    def times(self, other: "Term") -> "Term":
        powers = Counter(dict(self.powers))
        powers.update(dict(other.powers))
        vectors = (
            b if a is None else a if b is None else a * b
            for a, b in zip(self[2:], other[2:], strict=True)
        )
        kept = frozenset((atom, n) for atom, n in powers.items() if n)
        return Term(self.number * other.number, kept, *vectors)


class NoDistanceError(Exception):
    pass


@rule(pt.add, pt.sub, stages=[Stage.BEFORE_GRADIENT])
def tabulate_distances(node: Apply, facts: Evidence) -> Variable | None:
    """|x / a|² - 2 (x / a) @ (y / a).T + |y / a|² -> |x - y|² / a², for constant points."""
    out = node.out
    shape = facts.shape(out)
    if len(shape) < 2 or out.dtype not in FLOATS or set(shape[:-2]) - {1}:
        return None
    if not all(isinstance(n, int) and n > 1 for n in shape[-2:]):
        return None
    groups = defaultdict(list)
    try:
        for term in _expand(out, (*[0] * (len(shape) - 2), "i", "j"), MAX_DEPTH):
            groups[term.powers].append(term)
        squares = {p: _squares(terms, out.dtype) for p, terms in groups.items()}
    except NoDistanceError:
        return None
    facts.within(SCALES, len(squares))
    facts.within(PAIRS, len(squares) * shape[-2] * shape[-1])
    parts = []
    for powers, differences in squares.items():
        table = sum(a * np.subtract.outer(u, v) ** 2 for a, u, v in differences)
        factors = [
            (x[index].astype(out.dtype), 1 if n > 0 else -1)
            for (x, index), n in sorted(powers, key=_place)
            for _ in range(abs(n))
        ]
        parts.append(constant(table, out.dtype) * product(factors))
    return pt.atleast_Nd(total(parts).astype(out.dtype), n=len(shape))


def _place(power: tuple[Atom, int]) -> tuple:
    (x, index), _ = power
    return int(x.auto_name.removeprefix("auto_")), index


def _squares(
    terms: list[Term], dtype: str
) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Return each `a, u, v`, if the terms add up to the sum of `a * (u - v) ** 2`."""
    found = [
        (-number / 2, row, column)
        for number, _, row, column in terms
        if row is not None and column is not None
    ]
    if not found or any(t.row is None and t.column is None for t in terms):
        raise NoDistanceError
    rows = [n * u for n, _, u, v in terms if u is not None and v is None]
    columns = [n * v for n, _, u, v in terms if v is not None and u is None]
    for side, own in enumerate((rows, columns)):
        given = np.sum(own, axis=0)
        wanted = np.sum([a * vectors[side] ** 2 for a, *vectors in found], axis=0)
        rounding = 4 * len(found) * np.finfo(dtype).eps * abs(wanted)
        if not (np.isfinite(wanted).all() and (abs(given - wanted) <= rounding).all()):
            raise NoDistanceError
    return found


def _expand(x: Variable, index: Index, depth: int) -> list[Term]:
    """Return some entries of `x` as a polynomial in single entries of other variables."""
    index = tuple(0 if n == 1 else k for k, n in zip(index, x.type.shape, strict=True))
    along = [k for k in index if isinstance(k, str)]
    if (data := data_of(x)) is not None and len(along) < 2:
        places = tuple(slice(None) if isinstance(k, str) else k for k in index)
        values = np.asarray(data[places], float)
        if not along:
            return [Term(float(values))]
        return [Term(row=values) if along == ["i"] else Term(column=values)]
    op, inputs = operation(x), x.owner.inputs if x.owner else []
    if not depth or x.dtype not in FLOATS:
        raise NoDistanceError

    def of(y: Variable, at: Index = index) -> list[Term]:
        return _expand(y, at, depth - 1)

    if isinstance(op, DimShuffle):
        shown = dict(zip(op.new_order, index, strict=True))
        return of(inputs[0], tuple(shown.get(k, 0) for k in range(op.input_ndim)))
    if (root := squared(x)) is not None:
        return _product([of(root)] * 2)
    if isinstance(op, ps.Mul):
        return _product(list(map(of, inputs)))
    if isinstance(op, ps.TrueDiv | ps.Reciprocal):
        return _product([*map(of, inputs[:-1]), [_reciprocal(of(inputs[-1]))]])
    if not along:
        return [Term(powers=frozenset([((x, index), 1)]))]
    if isinstance(op, ps.Add):
        return _sum(list(map(of, inputs)))
    if isinstance(op, ps.Sub | ps.Neg):
        return _sum([*map(of, inputs[:-1]), _product([[Term(-1.0)], of(inputs[-1])])])
    if isinstance(op, Sum) and len(op.axis or ()) == 1:
        [axis], [y] = op.axis, inputs
        return _sum([of(y, (*index[:axis], k, *index[axis:])) for k in _short(y, axis)])
    if isinstance(op, Dot):
        (*batch, i, j), (a, b) = index, inputs
        pairs = ([of(a, (*batch, i, k)), of(b, (*batch, k, j))] for k in _short(a, -1))
        return _sum(list(map(_product, pairs)))
    raise NoDistanceError


def _short(x: Variable, axis: int) -> range:
    if not 0 < 3 * (length := x.type.shape[axis] or 0) <= MAX_TERMS:
        raise NoDistanceError
    return range(length)


def _sum(parts: list[list[Term]]) -> list[Term]:
    if sum(map(len, parts)) > MAX_TERMS:
        raise NoDistanceError
    return [term for part in parts for term in part]


def _product(parts: list[list[Term]]) -> list[Term]:
    terms = parts[0]
    for part in parts[1:]:
        terms = _sum([[a.times(b) for b in part] for a in terms])
    return terms


def _reciprocal(terms: list[Term]) -> Term:
    number, powers, row, column = terms[0]
    if len(terms) > 1 or not number or row is not None or column is not None:
        raise NoDistanceError
    return Term(1 / number, frozenset((atom, -n) for atom, n in powers))
