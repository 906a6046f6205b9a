"""The prover's interface: a growing set of facts, and questions about it."""

from collections.abc import Hashable, Iterable

from shape_infer.sizes import intervals, polynomial
from shape_infer.sizes.claims import FALSE, TRUE, Claim, ClaimLike, as_claim
from shape_infer.sizes.intervals import Bounds
from shape_infer.sizes.polynomial import TooDeepError
from shape_infer.sizes.prover.cases import extent
from shape_infer.sizes.prover.facts import Facts, is_tractable
from shape_infer.sizes.prover.simplification import Simplifier
from shape_infer.sizes.prover.tiers import Verdict, decide
from shape_infer.sizes.size import SizeLike, from_poly, to_poly


class Assumptions:
    """Facts about sizes, and what follows from them.

    No sizes meet facts that contradict each other, so under those any answer is
    vacuously right, and any may be given.
    """

    def __init__(self) -> None:
        self._facts = Facts()
        self._settled: dict[Hashable, Verdict] = {}
        self._unknown: set[tuple[Hashable, bool]] = set()  # until the next fact

    def copy(self) -> "Assumptions":
        """The same facts, to which more can be added without changing these."""
        other = Assumptions()
        other._facts, other._settled = self._facts.copy(), self._settled.copy()
        return other

    __copy__ = copy

    def assume(self, claim: ClaimLike) -> None:
        """Take the claim as a fact from now on."""
        fact = as_claim(claim)
        if fact is not TRUE:
            self._facts.add(fact)
            self._settled[fact.key] = Verdict.ALWAYS
            self._unknown.clear()

    def prove(self, claim: ClaimLike, solver: bool = True) -> Verdict:
        """Decide the claim under the facts. With `solver=False`, z3 is never used."""
        goal = as_claim(claim)
        if goal is TRUE or goal is FALSE:
            return Verdict.ALWAYS if goal is TRUE else Verdict.NEVER
        key = goal.key
        if key in self._settled:
            return self._settled[key]
        if (key, solver) in self._unknown:
            return Verdict.UNKNOWN
        verdict = self._decide(goal, solver)
        if verdict is Verdict.UNKNOWN:
            self._unknown.add((key, solver))
        else:
            self._settled[key] = verdict
        return verdict

    def _decide(self, goal: Claim, solver: bool) -> Verdict:
        if goal.kind == "and" and not is_tractable(goal):
            # A long list of small claims is still within reach, one at a time.
            verdicts = {self.prove(part, solver) for part in goal.parts}
            if Verdict.NEVER in verdicts:
                return Verdict.NEVER
            return Verdict.UNKNOWN if Verdict.UNKNOWN in verdicts else Verdict.ALWAYS
        facts = self._facts
        rewritten = facts.rewrite(goal)
        if rewritten is None:
            return Verdict.UNKNOWN
        if rewritten is TRUE or rewritten is FALSE:
            return self.prove(rewritten)
        return decide(rewritten, facts.near(rewritten.symbols), facts.ranges, solver)

    def simplify(self, size: SizeLike) -> SizeLike:
        """An equal size, with equalities put in and settled operations resolved."""
        p = to_poly(size)
        if not is_tractable(Claim("ge", p)):
            return size
        simplifier = Simplifier(
            self._facts.definitions.value_of, lambda claim: self.prove(claim, False)
        )
        try:
            return from_poly(simplifier.poly(p))
        except TooDeepError:
            return size

    def bounds(self, size: SizeLike) -> Bounds:
        """A lower and an upper bound on the size, each None if none is found."""
        p = to_poly(self.simplify(size))
        ranges, whole = self._facts.ranges, Claim("ge", p)
        interval = polynomial.bounds(p, ranges)
        if not is_tractable(whole):
            return interval
        facts = self._facts.near(whole.symbols)
        if facts or whole.depth:
            narrower = intervals.meet(interval, extent(p, facts, ranges))
            if not intervals.is_empty(narrower):
                return narrower
        return interval


def prove(claim: ClaimLike, given: Iterable[ClaimLike] | ClaimLike = ()) -> Verdict:
    """Whether the claim holds for all sizes that meet the given claims, or for none.

    `UNKNOWN` means that it holds for some only, or that the prover could not tell. If
    the given claims contradict each other, any verdict is vacuously right.
    """
    assumptions = Assumptions()
    for fact in given if isinstance(given, Iterable) else [given]:
        assumptions.assume(fact)
    return assumptions.prove(claim)
