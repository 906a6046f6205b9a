"""Facts about sizes, and what follows from them."""

from collections.abc import Iterable
from enum import Enum
from typing import Any, NoReturn

from shape_infer.sizes import polynomial
from shape_infer.sizes.claims import FALSE, TRUE, Claim, ClaimLike, as_claim, conjuncts
from shape_infer.sizes.intervals import Interval
from shape_infer.sizes.lowering import substitute, symbols_of
from shape_infer.sizes.size import Dim, SizeLike, Symbol, from_poly, to_poly
from shape_infer.sizes.solver import unsatisfiable


class Verdict(Enum):
    ALWAYS = "always"
    NEVER = "never"
    UNKNOWN = "unknown"

    def __bool__(self) -> NoReturn:
        raise TypeError("a verdict is not a bool: test `verdict is Verdict.ALWAYS`")


class Assumptions:
    def __init__(self) -> None:
        self._facts: list[Claim] = []
        self._equal: dict[Symbol, SizeLike] = {}

    def assume(self, claim: ClaimLike) -> None:
        for fact in conjuncts(claim):
            self._facts.append(fact)
            fact = self._rewrite(fact)
            if fact.kind == "eq":
                a, b = map(from_poly, polynomial.sides(fact.poly))
                if isinstance(a, Symbol) and isinstance(b, Symbol):
                    b, a = sorted((a, b), key=lambda s: (type(s) is not Dim, s.serial))
                if isinstance(a, Symbol) and isinstance(b, Symbol | int):
                    self._equal[a] = b

    def _rewrite(self, x: Any) -> Any:
        while any(symbol in self._equal for symbol in symbols_of(x)):
            x = substitute(x, self._equal)
        return x

    def prove(self, claim: ClaimLike, solver: bool = True) -> Verdict:
        goal = self._rewrite(as_claim(claim))
        facts = [self._rewrite(fact) for fact in self._facts]
        if goal is TRUE or goal in facts:
            return Verdict.ALWAYS
        if goal is FALSE:
            return Verdict.NEVER
        if solver and unsatisfiable([*facts, ~goal]):
            return Verdict.ALWAYS
        if solver and unsatisfiable([*facts, goal]):
            return Verdict.NEVER
        return Verdict.UNKNOWN

    def simplify(self, size: SizeLike) -> SizeLike:
        return self._rewrite(size)

    def bounds(self, size: SizeLike) -> Interval:
        return polynomial.bounds(to_poly(self.simplify(size)))

    def copy(self) -> "Assumptions":
        other = Assumptions()
        other._facts, other._equal = self._facts.copy(), self._equal.copy()
        return other


def prove(claim: ClaimLike, given: Iterable[ClaimLike] | ClaimLike = ()) -> Verdict:
    assumptions = Assumptions()
    for fact in given if isinstance(given, Iterable) else [given]:
        assumptions.assume(fact)
    return assumptions.prove(claim)
