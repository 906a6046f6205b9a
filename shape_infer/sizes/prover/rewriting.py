"""Rebuilding polynomials and claims with what is known put in."""

from collections.abc import Callable

from shape_infer.sizes import choice, division
from shape_infer.sizes.claims import Claim, comparison, join
from shape_infer.sizes.polynomial import Atom, Poly, as_atom, compose, multiply
from shape_infer.sizes.signs import SignTest


class Rewriter:
    """Substitutes symbols, and builds each operation again under a better sign test."""

    def __init__(
        self, value_of: Callable[[Atom], Poly | None], nonnegative: SignTest
    ) -> None:
        self.value_of = value_of
        self.nonnegative = nonnegative
        self.rebuilt: dict[Atom, Poly | None] = {}

    def claim(self, claim: Claim) -> Claim:
        if not claim.poly:
            return join(claim.kind, [self.claim(part) for part in claim.parts])
        p = self.poly(claim.poly)
        return claim if p is claim.poly else comparison(claim.kind, p)

    def poly(self, p: Poly) -> Poly:
        return compose(p, self.atom)

    def atom(self, atom: Atom) -> Poly | None:
        """What replaces the atom, or None if it stays."""
        if not atom.depth:
            return self.value_of(atom)
        if atom not in self.rebuilt:
            value = self.operation(atom, [self.poly(arg) for arg in atom.args])
            self.rebuilt[atom] = None if as_atom(value) is atom else value
        return self.rebuilt[atom]

    def operation(self, atom: Atom, args: list[Poly]) -> Poly:
        if atom.kind in ("min", "max"):
            return choice.extremum(atom.kind, args, self.nonnegative)
        a, b = args
        if atom.kind == "select":
            return choice.select(self.condition(atom.condition), a, b)
        if atom.kind == "mul":
            return multiply(a, b)
        divide = division.floordiv if atom.kind == "floordiv" else division.mod
        return divide(a, b, self.nonnegative)

    def condition(self, claim: Claim) -> Claim:
        return self.claim(claim)
