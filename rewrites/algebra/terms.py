"""A vector of floats as a sum of terms, each a product of data, scalars and the rest."""

from dataclasses import dataclass, field, replace
from math import inf

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Dot

from rewrites.algebra.entries import summed_columns
from rewrites.algebra.match import (
    FLOATS,
    constant,
    data_of,
    factors,
    made_by,
    number_of,
    operands,
    product,
)

MAX_STEPS = 400
# Data this large may cancel against its neighbour, so the two are not summed apart.
LARGE = 1e6


@dataclass(frozen=True)
class Scaling:
    """Factors and conditions that are the same in every row, each of shape (1,)."""

    factors: tuple[tuple[Variable, int], ...] = ()
    gates: tuple[tuple[Variable, bool], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.factors or self.gates)

    def __call__(self, x: Variable, dtype: str = "float64") -> Variable:
        x = product([(x.astype(dtype), 1), *self.factors])
        for condition, wanted in self.gates:
            x = pt.switch(condition, x, 0) if wanted else pt.switch(condition, 0, x)
        return x


@dataclass(frozen=True, eq=False)
class Term:
    """``scaling(weight * atom)`` in the rows of ``support``, and exactly 0 elsewhere."""

    atom: Variable | None  # None is 1.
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


@dataclass
class Expansion:
    terms: list[Term] = field(default_factory=list)
    # Checks that the whole sum owes, each an op and its conditions.
    checks: list[tuple] = field(default_factory=list)
    # Each was multiplied by an exact 0 somewhere, and still makes the sum NaN if it is.
    silenced: list[tuple[Variable, Scaling]] = field(default_factory=list)


def expand(x: Variable, n: int, *, for_sum: bool) -> Expansion | None:
    """Split the ``n`` rows of ``x``; None if that takes too many steps.

    With ``for_sum``, also look through checks and switches, as only a sum may.
    """
    expansion = Expansion()
    stack = [Term(x, np.ones(n), np.ones(n, bool))]
    for _ in range(MAX_STEPS):
        if not stack:
            return expansion
        term = stack.pop()
        if not term.support.any():
            continue
        parts = None
        if term.atom is not None:
            parts = _linear_parts(term, term.atom, for_sum)
            if parts is None and for_sum:
                parts = _guarded_parts(term, term.atom, expansion)
        if parts is None:
            expansion.terms.append(term)
        else:
            stack += reversed(parts)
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


def design_of(x: Variable | None) -> tuple[np.ndarray, Variable] | None:
    """Return ``(X, b)`` if the vector ``x`` is ``X @ b`` with ``X`` finite data."""
    if x is None or not (made_by(x, DimShuffle) and made_by(x.owner.inputs[0], Dot)):
        return None
    [matrix], [axis] = x.owner.inputs, x.owner.op.new_order
    left, right = matrix.owner.inputs
    design, b = (data_of(left), right) if axis == 0 else (data_of(right), left)
    if design is None or x.type.dtype not in FLOATS or not np.isfinite(design).all():
        return None
    return design.T if axis else design, b.squeeze(1 - axis)


def _linear_parts(term: Term, x: Variable, for_sum: bool) -> list[Term] | None:
    if (data := data_of(x)) is not None:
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
        if for_sum and any(_is_large(operand, term) for operand in inputs):
            return None
        parts = [replace(term, atom=operand) for operand in inputs]
        if not operands(x, ps.Add):
            parts[-1] = replace(parts[-1], weight=-term.weight)
        return parts
    if not for_sum and (columns := summed_columns(x)):
        return [replace(term, atom=column) for column in columns]
    return _product_parts(term, x)


def _is_large(x: Variable, term: Term) -> bool:
    if (data := data_of(x)) is None:
        return False
    return bool((term.support & (np.abs(data.astype(float)) > LARGE)).any())


def _product_parts(term: Term, x: Variable) -> list[Term] | None:
    parts, varying, scalars = factors(x), [], list(term.scaling.factors)
    for factor, power in parts:
        data = data_of(factor)
        if data is not None and (folded := term.times(data, power)):
            term = folded
        elif factor.type.shape == (1,):
            scalars.append((factor, power))
        else:
            varying.append((factor, power))
    if len(varying) == len(parts):
        return None
    if len(varying) > 1 or any(power == -1 for _, power in varying):
        varying = [(factor.astype(x.type.dtype), power) for factor, power in varying]
    scaling = replace(term.scaling, factors=tuple(scalars))
    return [replace(term, atom=product(varying) if varying else None, scaling=scaling)]


def _guarded_parts(term: Term, x: Variable, expansion: Expansion) -> list[Term] | None:
    if made_by(x, CheckAndRaise):
        # If a failed check gives -inf, then so must the sum.
        if term.scaling or (term.weight[term.support] <= 0).any():
            return None
        expansion.checks.append((x.owner.op, *x.owner.inputs[1:]))
        return [replace(term, atom=x.owner.inputs[0])]
    if not operands(x, ps.Switch):
        return None
    condition, chosen, other = x.owner.inputs
    if (mask := data_of(condition)) is not None:
        return [
            replace(term.within(mask != 0), atom=chosen),
            replace(term.within(mask == 0), atom=other),
        ]
    if condition.type.shape == (1,):
        factors_, gates = term.scaling.factors, term.scaling.gates
        return [
            replace(term, atom=branch, scaling=Scaling(factors_, (*gates, gate)))
            for branch, gate in (
                (chosen, (condition, True)),
                (other, (condition, False)),
            )
        ]
    if found := _zero_times_infinity(x):
        zeros, v = found
        if (term.support & zeros).any():
            expansion.silenced.append((v, Scaling(gates=term.scaling.gates)))
        return [replace(term.within(~zeros), atom=other)]
    return None


def _zero_times_infinity(x: Variable) -> tuple[np.ndarray, Variable] | None:
    """Match ``c * v`` with ``0 * -inf`` defined as 0, for data ``c``, as in xlogy.

    Return the rows in which it is 0, and ``v``.
    """
    condition, limit, general = x.owner.inputs
    match operands(condition, ps.AND), operands(general, ps.Mul):
        case [test, marked], [c, v] if operands(test, ps.EQ)[:1] == [v]:
            mask, value, weight = data_of(marked), data_of(limit), data_of(c)
        case _:
            return None
    if mask is None or value is None or weight is None:
        return None
    zeros = weight == 0
    as_written = ((mask != 0) == zeros).all()
    if as_written and number_of(test.owner.inputs[1]) == -inf:
        return None if (zeros & (value != 0)).any() else (zeros, v)
    return None


def weighted(weight: np.ndarray, x: Variable, dtype: str = "float64") -> Variable:
    """Return ``weight * x``, with a scalar for a weight that is the same in each row.

    It has the ``dtype`` of the sum, if that holds the weight. A narrower type would wrap
    or round, and a wider one would widen the gradient.
    """
    with np.errstate(all="ignore"):
        if np.allclose(narrow := weight.astype(dtype), weight, rtol=1e-6, atol=0):
            weight = narrow
    x = x.astype(weight.dtype.name)
    if x.type.shape[0] == 1 or (weight != weight[0]).any():
        return constant(weight.reshape(-1, *[1] * (x.type.ndim - 1))) * x
    return x if weight[0] == 1 else constant(weight[0]) * x
