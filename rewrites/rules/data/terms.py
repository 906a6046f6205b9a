"""A vector of floats as a sum of terms, each a product of data, scalars and the rest."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import FLOATS, factors, made_by, operands, product
from rewrites.engine.patterns import Pattern
from rewrites.rules.data.narrow import summed_columns
from rewrites.rules.linalg.designs_matching import narrow_sparse_design
from shape_infer.facts.walk import Walk

STEPS = Limit("terms looked at in one sum", 400)
#: Data further from 0 than this many times its spread may cancel against its neighbour.
FAR = {"float64": 1e3, "float32": 8}

_v, _c, _limit = pt.vectors("v", "c", "limit")
_marked = pt.vector("marked", dtype="bool")
#: ``c * v`` with ``0 * -inf`` defined, as in xlogy.
_GUARDED_PRODUCT = Pattern(pt.switch(pt.eq(_v, -inf) & _marked, _limit, _c * _v))


@dataclass(frozen=True)
class Scaling:
    """Factors and conditions that are the same in every row, each of shape (1,)."""

    factors: tuple[tuple[Variable, int], ...] = ()
    gates: tuple[tuple[Variable, bool], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.factors or self.gates)

    def __call__(self, x: Variable, dtype: str) -> Variable:
        x = product([(x.astype(dtype), 1), *self.factors])
        for condition, wanted in self.gates:
            x = pt.switch(condition, x, 0) if wanted else pt.switch(condition, 0, x)
        return x


@dataclass(frozen=True, eq=False)
class Term:
    """``scaling(weight * atom)`` in the rows of ``support``, and exactly 0 elsewhere."""

    atom: Any  # A variable, or None for 1.
    weight: np.ndarray  # Finite; 0 outside the support.
    support: np.ndarray
    scaling: Scaling = Scaling()

    def within(self, mask: np.ndarray) -> "Term":
        support = self.support & mask
        return replace(self, weight=np.where(support, self.weight, 0), support=support)

    def times(self, data: np.ndarray | float, power: int = 1) -> "Term | None":
        """Fold data into the weight, unless that leaves the range of floats."""
        with np.errstate(all="ignore"):
            weight = self.weight * data if power == 1 else self.weight / data
        weight = np.where(self.support, weight, 0)
        vanished = (weight == 0) & (self.weight != 0) & (data != 0)
        if vanished.any() or not np.isfinite(weight).all():
            return None
        return replace(self, weight=weight)


class Expansion:
    """The terms of the ``n`` rows of ``x``, for a sum that is taken in ``dtype``.

    With ``for_sum``, it also looks through checks and switches, as only a sum may.
    """

    def __init__(
        self, x: Variable, n: int, dtype: str, facts: Evidence, *, for_sum: bool
    ) -> None:
        self._facts, self._far, self._for_sum = facts, FAR[dtype], for_sum
        self.terms: list[Term] = []
        #: Checks that the whole sum owes, each an op and its conditions.
        self.checks: list[tuple] = []
        #: Each meets an exact 0 somewhere, and still makes the sum NaN if it is NaN.
        self.times_zero: list[tuple[Variable, Scaling]] = []
        stack, steps = [Term(x, np.ones(n), np.ones(n, bool))], 0
        while stack:
            facts.within(STEPS, steps := steps + 1)
            if not (term := stack.pop()).support.any():
                continue
            parts = None if term.atom is None else self._linear_parts(term, term.atom)
            if parts is None and for_sum and term.atom is not None:
                parts = self._guarded_parts(term, term.atom)
            if parts is None:
                self.terms.append(term)
            else:
                stack += reversed(parts)
        self.terms = list(filter(None, map(self._given_the_checks, self.terms)))

    def _given_the_checks(self, term: Term) -> Term | None:
        """Settle the gates that only a failed check could turn: the sum fails then."""
        gates, ranges = [], self._facts.ranges
        for condition, wanted in term.scaling.gates:
            passed = {
                x: ranges(x.owner.inputs[0])
                for x in Walk([condition], lambda v: v.owner and v.owner.inputs, 8)
                if x.owner and (x.owner.op, *x.owner.inputs[1:]) in self.checks
            }
            if (answer := ranges.assuming(passed).holds(condition)) is None:
                gates.append((condition, wanted))
            elif answer != wanted:
                return None
        return replace(term, scaling=Scaling(term.scaling.factors, tuple(gates)))

    def _linear_parts(self, term: Term, x: Variable) -> list[Term] | None:
        if (data := self._facts.data(x)) is not None:
            folded = term.times(data)
            return None if folded is None else [replace(folded, atom=None)]
        if x.type.shape == (1,):
            scaling = replace(term.scaling, factors=(*term.scaling.factors, (x, 1)))
            return [replace(term, atom=None, scaling=scaling)]
        if x.type.dtype not in FLOATS:  # Integers wrap around.
            return None
        if made_by(x, Alloc):
            return [replace(term, atom=pt.atleast_1d(x.owner.inputs[0]))]
        if inputs := operands(x, (ps.Add, ps.Sub, ps.Neg)):
            if self._for_sum and self._may_cancel(inputs, term):
                return None
            parts = [replace(term, atom=operand) for operand in inputs]
            if not operands(x, ps.Add):
                parts[-1] = replace(parts[-1], weight=-term.weight)
            return parts
        if not self._for_sum and (columns := summed_columns(x, self._facts)):
            return [replace(term, atom=column) for column in columns]
        return self._product_parts(term, x)

    def _may_cancel(self, inputs: list[Variable], term: Term) -> bool:
        """Say whether summing data apart from what is added to it could cost digits."""
        arrays = {x: self._facts.data(x) for x in inputs}
        may_fit = any(d is None and x.type.shape != (1,) for x, d in arrays.items())
        for data in (d for d in arrays.values() if d is not None):
            if may_fit and data.size > 1 and term.scaling.factors:
                return True  # A fit may leave any part of the spread, and scale it up.
            values = np.broadcast_to(data, term.support.shape)[term.support]
            values = np.unique(values[:: len(values) // 1000 + 1].astype(float))
            values = values[np.isfinite(values)]
            # By the gaps between neighbours, since tight clusters may lie far apart.
            spread = len(values) * np.median(np.diff(values)) if len(values) > 1 else 1
            if np.abs(values).max(initial=0) > self._far * spread:
                return True
        return False

    def _product_parts(self, term: Term, x: Variable) -> list[Term] | None:
        parts, varying, scalars = factors(x), [], list(term.scaling.factors)
        for factor, power in parts:
            data = self._facts.data(factor)
            if data is not None and (folded := term.times(data, power)):
                term = folded
            elif factor.type.shape == (1,):
                scalars.append((factor, power))
            else:
                varying.append((factor, power))
        if len(varying) == len(parts):
            return None
        if len(varying) > 1 or any(power == -1 for _, power in varying):
            varying = [
                (factor.astype(x.type.dtype), power) for factor, power in varying
            ]
        scaling = replace(term.scaling, factors=tuple(scalars))
        return [
            replace(term, atom=product(varying) if varying else None, scaling=scaling)
        ]

    def _guarded_parts(self, term: Term, x: Variable) -> list[Term] | None:
        if made_by(x, CheckAndRaise):
            # If a failed check gives -inf, then so must the sum.
            if term.scaling or (term.weight[term.support] <= 0).any():
                return None
            self.checks.append((x.owner.op, *x.owner.inputs[1:]))
            return [replace(term, atom=x.owner.inputs[0])]
        if not operands(x, ps.Switch):
            return None
        condition, chosen, other = x.owner.inputs
        branches = (chosen, True), (other, False)
        if (mask := self._facts.data(condition)) is not None:
            return [replace(term.within((mask != 0) == k), atom=v) for v, k in branches]
        if condition.type.shape == (1,):
            scale, gates = term.scaling.factors, term.scaling.gates
            return [
                replace(term, atom=v, scaling=Scaling(scale, (*gates, (condition, k))))
                for v, k in branches
            ]
        for found in _GUARDED_PRODUCT.matches(x.owner):
            marked, limit, c = (
                self._facts.data(found[k]) for k in ("marked", "limit", "c")
            )
            if marked is None or limit is None or c is None:
                continue
            if ((marked != 0) == (c == 0)).all() and not (
                (c == 0) & (limit != 0)
            ).any():
                if (term.support & (c == 0)).any():
                    self.times_zero.append(
                        (found["v"], Scaling((), term.scaling.gates))
                    )
                return [replace(term.within(c != 0), atom=other)]
        return None


def merged(terms: list[Term]) -> list[Term]:
    """Add up the weights of terms that differ in nothing else."""
    alike: dict[tuple, Term] = {}
    for term in terms:
        key = term.atom, term.scaling
        if (other := alike.get(key)) is not None:
            weight, support = term.weight + other.weight, term.support | other.support
            term = replace(term, weight=weight, support=support)
        alike[key] = term
    return list(alike.values())


def design_of(
    x: Variable | None, facts: Evidence
) -> tuple[np.ndarray, Variable] | None:
    """Return ``(X, b)`` if the vector ``x`` is ``X @ b`` with ``X`` finite data."""
    if x is None:
        return None
    if not (made_by(x, DimShuffle) and made_by(x.owner.inputs[0], Dot)):
        return narrow_sparse_design(x, facts)
    [matrix], [axis] = x.owner.inputs, x.owner.op.new_order
    design, b = matrix.owner.inputs[:: -1 if axis else 1]
    if (data := facts.data(design)) is None or x.type.dtype not in FLOATS:
        return None
    if (bounds := facts.ranges(design)).nan or bounds.unbounded:
        return None
    return data.T if axis else data, b.squeeze(1 - axis)
