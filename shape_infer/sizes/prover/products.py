"""Lemmas that tell linear elimination something about products."""

from collections.abc import Iterator
from itertools import combinations

from shape_infer.sizes.intervals import contains
from shape_infer.sizes.polynomial import (
    Atom,
    Monomial,
    Poly,
    atom_order,
    bounds,
    scale,
    without,
)
from shape_infer.sizes.prover.budget import Budget
from shape_infer.sizes.prover.ranges import Box, as_rows, narrowed, range_of

MAX_FACTORED_DEGREE = 5
NARROWING_ROUNDS = 3
FEW_VALUES = 8


class Products:
    """Consequences of `equations == 0` and `rows >= 0` that are not linear ones."""

    def __init__(self, equations: list[Poly], rows: list[Poly], budget: Budget) -> None:
        self.budget = budget
        rows = rows + equations + [scale(equation, -1) for equation in equations]
        self.monomials = dict.fromkeys(m for row in rows for m in row if len(m) > 1)
        self.ranges: Box = {}
        for _ in range(NARROWING_ROUNDS):
            before = self.ranges.copy()
            for row in rows:
                budget.spend(len(row))
                for atom, interval in narrowed(row, self.ranges):
                    self.ranges[atom] = interval
            if self.ranges == before:
                break
        self.atoms = dict.fromkeys(atom for m in self.monomials for atom in m)
        self.signs = [
            row
            for atom in self.atoms
            for row in as_rows({(atom,): 1}, range_of(atom, self.ranges))
        ]
        self.relations = [row for row in rows if sum(map(bool, row)) > 1]

    def lemmas(self) -> Iterator[tuple[list[Poly], list[Poly]]]:
        """Equations and rows to add, in attempts of rising cost."""
        rows = self.inequalities(novelty=0)
        yield [], rows
        if congruences := list(self.congruences()):
            yield congruences, rows
        yield [], self.inequalities(novelty=1)

    def splits(self) -> Iterator[Poly]:
        """Polynomials whose sign is open, and would tell something about a product."""
        for atom in self.atoms:
            low = range_of(atom, self.ranges)[0]
            if low is not None and low > 0:
                cofactors = (_cofactor(row, atom) for row in self.relations)
                yield from filter(self.may_be_zero, cofactors)
        for atom in self.atoms:
            low, high = range_of(atom, self.ranges)
            if contains((low, high), 0):
                yield {(atom,): 1}
            elif low is not None and high is not None and high - low < FEW_VALUES:
                yield {(atom,): 1, (): -low}

    def may_be_zero(self, p: Poly) -> bool:
        return any(p) and contains(bounds(p, self.ranges), 0)

    def inequalities(self, novelty: int) -> list[Poly]:
        """Products of rows, each with at most `novelty` monomials that are new."""
        known = dict.fromkeys(part for m in self.monomials for part in _divisors(m))
        lemmas = list(self.signs)
        for monomial in known:
            lemmas += as_rows({monomial: 1}, bounds({monomial: 1}, self.ranges))
            if len(monomial) == 2 and monomial[0] is monomial[1]:
                lemmas += [{monomial: 1, monomial[:1]: sign} for sign in (1, -1)]
        factors = self.signs + self.relations
        pairs = [(p, q) for i, p in enumerate(factors) for q in factors[i:]]
        seen = set()
        while pairs:
            found = []
            for p, q in pairs:
                if self.is_relevant(p, q, known, novelty):
                    product = self.budget.multiply(p, q)
                    if (key := frozenset(product.items())) not in seen:
                        seen.add(key)
                        found.append(product)
            lemmas += found
            pairs, novelty = [(p, q) for p in found for q in self.signs], 0
        return lemmas

    def is_relevant(
        self, p: Poly, q: Poly, known: dict[Monomial, None], novelty: int
    ) -> bool:
        self.budget.spend(1)
        useful = False
        for a in filter(None, p):
            for b in filter(None, q):
                if tuple(sorted(a + b, key=atom_order)) in known:
                    useful = True
                elif (novelty := novelty - 1) < 0:
                    return False
        return useful

    def congruences(self) -> Iterator[Poly]:
        """Equations for Fermat's theorem: x*x - x is even, and 3 divides x*x*x - x."""
        for monomial in self.monomials:
            for atom in dict.fromkeys(monomial):
                for prime in (2, 3):
                    if monomial.count(atom) >= prime:
                        lower = without(monomial, (atom,) * (prime - 1)) or ()
                        yield {monomial: 1, lower: -1, (Atom(),): prime}


def _cofactor(p: Poly, atom: Atom) -> Poly:
    """What multiplies the atom in p."""
    rests = ((without(monomial, (atom,)), c) for monomial, c in p.items())
    return {rest: c for rest, c in rests if rest is not None}


def _divisors(monomial: Monomial) -> Iterator[Monomial]:
    """The products of two or more of its factors."""
    yield monomial
    if len(monomial) <= MAX_FACTORED_DEGREE:
        for count in range(2, len(monomial)):
            yield from combinations(monomial, count)
