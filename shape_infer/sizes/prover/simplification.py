"""Rewriting a size with the prover's help."""

from collections.abc import Callable

from shape_infer.sizes.claims import FALSE, TRUE, Claim, nonnegative, zero
from shape_infer.sizes.division import divide
from shape_infer.sizes.limits import MAX_QUESTIONS
from shape_infer.sizes.polynomial import (
    ZERO,
    Atom,
    Poly,
    add,
    as_atom,
    multiply,
    subtract,
)
from shape_infer.sizes.prover.rewriting import Rewriter
from shape_infer.sizes.prover.tiers import Verdict


class Simplifier(Rewriter):
    """Resolves each min, max, select and division that a proof settles."""

    def __init__(
        self, value_of: Callable[[Atom], Poly | None], prove: Callable[[Claim], Verdict]
    ) -> None:
        super().__init__(value_of, lambda p: self.holds(nonnegative(p)))
        self.prove = prove
        self.questions = MAX_QUESTIONS

    def verdict(self, claim: Claim) -> Verdict:
        if claim is not TRUE and claim is not FALSE:
            self.questions -= 1
            if self.questions < 0:
                return Verdict.UNKNOWN
        return self.prove(claim)

    def holds(self, claim: Claim) -> bool:
        return self.verdict(claim) is Verdict.ALWAYS

    def condition(self, claim: Claim) -> Claim:
        verdict = self.verdict(claim)
        if verdict is Verdict.UNKNOWN:
            return self.claim(claim)
        return TRUE if verdict is Verdict.ALWAYS else FALSE

    def operation(self, atom: Atom, args: list[Poly]) -> Poly:
        value = super().operation(atom, args)
        if atom.kind == "mod" and self.holds(zero(value)):
            return ZERO
        if atom.kind == "select" and as_atom(value):
            for arg in args:
                if self.holds(zero(subtract(value, arg))):
                    return arg
        return value

    def poly(self, p: Poly) -> Poly:
        """Also turns (a // b) * b into a, where the division is exact."""
        p = super().poly(p)
        quotients = {atom: None for m in p for atom in m if atom.kind == "floordiv"}
        for quotient in quotients:
            a, b = quotient.args
            product = multiply(b, {(quotient,): 1})
            times, rest = divide(p, product)
            if times and self.holds(zero(subtract(product, a))):
                p = add(multiply(times, a), rest)
        return p
