"""Deciding a claim from a few facts, by the cheapest means that will do."""

from collections.abc import Sequence
from enum import Enum
from typing import NoReturn

from shape_infer.sizes import intervals
from shape_infer.sizes.claims import Claim, negation
from shape_infer.sizes.limits import QUICK_TRIES, THOROUGH_TRIES
from shape_infer.sizes.polynomial import Poly, bounds, scale, subtract
from shape_infer.sizes.prover.cases import Outcome, refute
from shape_infer.sizes.prover.examples import Examples, holds_at
from shape_infer.sizes.prover.ranges import Box
from shape_infer.sizes.prover.solver import unsatisfiable
from shape_infer.sizes.signs import plainly_nonnegative


class Verdict(Enum):
    """Whether a claim holds for all the sizes that meet the facts, or for none."""

    ALWAYS = "always"
    NEVER = "never"
    UNKNOWN = "unknown"  # it holds for some only, or the prover could not tell

    def __bool__(self) -> NoReturn:
        raise TypeError("a verdict is not a bool: test `verdict is Verdict.ALWAYS`")


def decide(goal: Claim, facts: Sequence[Claim], ranges: Box, solver: bool) -> Verdict:
    # One example rules out one verdict, so that only the other needs a proof.
    examples = Examples(goal, facts, ranges)
    example = examples.find(None, QUICK_TRIES)
    if example is None:
        verdicts = [Verdict.ALWAYS, Verdict.NEVER]
    else:
        verdicts = [Verdict.ALWAYS if holds_at(goal, example) else Verdict.NEVER]
    for verdict in verdicts:
        claim = goal if verdict is Verdict.ALWAYS else negation(goal)
        if _evident(claim, facts, ranges):
            return verdict
        denial = negation(claim)
        if examples.find(denial, QUICK_TRIES):
            continue
        outcome = refute([denial, *facts], ranges)
        if outcome is Outcome.IMPOSSIBLE:
            return verdict
        if (
            solver
            and outcome is Outcome.UNDECIDED
            and not examples.find(denial, THOROUGH_TRIES)
            and unsatisfiable([denial, *facts], ranges)
        ):
            return verdict
    return Verdict.UNKNOWN


def _evident(claim: Claim, facts: Sequence[Claim], ranges: Box) -> bool:
    """Whether each comparison that is needed follows from bounds and one fact."""
    if claim.kind in ("and", "or"):
        combine = all if claim.kind == "and" else any
        return combine(_evident(part, facts, ranges) for part in claim.parts)
    if claim.kind == "ge":
        return _nonnegative(claim.poly, facts, ranges)
    if claim in facts:
        return True
    if claim.kind == "ne":
        return not intervals.contains(bounds(claim.poly, ranges), 0)
    return all(_nonnegative(scale(claim.poly, s), (), ranges) for s in (1, -1))


def _nonnegative(p: Poly, facts: Sequence[Claim], ranges: Box) -> bool:
    return plainly_nonnegative(p, ranges) or any(
        plainly_nonnegative(subtract(p, fact.poly), ranges, steps=1)
        for fact in facts
        if fact.kind in ("ge", "eq")
    )
