"""The search for sizes at which claims hold."""

from collections.abc import Iterator, Sequence
from itertools import chain

from shape_infer.sizes import intervals
from shape_infer.sizes.claims import Claim
from shape_infer.sizes.limits import MAX_BOUND
from shape_infer.sizes.lowering import ON_INTEGERS
from shape_infer.sizes.polynomial import Atom, Poly
from shape_infer.sizes.prover.ranges import Box, range_of

Values = dict[Atom, int]


def value_at(p: Poly, values: Values) -> int:
    total = 0
    for monomial, term in p.items():
        for atom in monomial:
            if not atom.depth:
                term *= values[atom]
            elif atom.condition is not None:
                chosen = atom.args[0 if holds_at(atom.condition, values) else 1]
                term *= value_at(chosen, values)
            else:
                args = [value_at(arg, values) for arg in atom.args]
                term *= ON_INTEGERS[atom.kind](*args)
        total += term
    return total


def holds_at(claim: Claim, values: Values) -> bool:
    if claim.poly:
        value = value_at(claim.poly, values)
        return (
            value >= 0 if claim.kind == "ge" else (value == 0) == (claim.kind == "eq")
        )
    decisive = claim.kind == "or"
    for part in claim.parts:
        if holds_at(part, values) == decisive:
            return decisive
    return not decisive


class Examples:
    """Backtracks over the symbols, checking each claim once all of its own are set."""

    def __init__(self, goal: Claim, facts: Sequence[Claim], ranges: Box) -> None:
        self.ranges = ranges
        levels = {symbol: level for level, symbol in enumerate(goal.symbols)}
        self.goal_level = len(levels) - 1
        self.checks: dict[int, list[Claim]] = {}
        for fact in facts:
            level = max([levels.setdefault(s, len(levels)) for s in fact.symbols])
            self.checks.setdefault(level, []).append(fact)
        self.symbols = list(levels)

    def find(self, wanted: Claim | None, tries: int) -> Values | None:
        """Values that meet the facts and `wanted`, the goal or its negation."""
        checks = self.checks
        if wanted is not None:
            last = self.goal_level
            checks = checks | {last: [wanted, *checks.get(last, ())]}
        tries += len(self.checks)
        values: Values = {}
        trail: list[Iterator[int]] = []
        level = 0
        while 0 <= level < len(self.symbols):
            symbol, claims = self.symbols[level], checks.get(level, ())
            if level == len(trail):
                trail.append(self.candidates(symbol, claims, values))
            for values[symbol] in trail[level]:
                for claim in claims:
                    if not holds_at(claim, values):
                        break
                else:
                    level += 1
                    break
                if (tries := tries - 1) < 0:
                    return None
            else:
                trail.pop()
                level -= 1
        return values if level > 0 else None

    def candidates(
        self, symbol: Atom, claims: Sequence[Claim], values: Values
    ) -> Iterator[int]:
        """Small values, and those at which one of the comparisons would turn."""
        low, high = interval = range_of(symbol, self.ranges)
        start = low if low is not None and low > 0 else min(high or 0, 0)
        yield start
        tried = {start}
        ends = [end for end in interval if end is not None]
        for value in chain(_further_values(symbol, start, claims, values), ends):
            if value not in tried and intervals.contains(interval, value):
                tried.add(value)
                yield value


def _further_values(
    symbol: Atom, start: int, claims: Sequence[Claim], values: Values
) -> Iterator[int]:
    yield start + 1
    pending = list(claims)
    while pending:
        claim = pending.pop()
        pending += claim.parts
        if any(symbol in monomial for monomial in claim.poly):
            here = value_at(claim.poly, values | {symbol: start})
            slope = value_at(claim.poly, values | {symbol: start + 1}) - here
            if slope and abs(here) <= MAX_BOUND:
                # Round towards the side on which the polynomial is not negative.
                yield start - here // slope if slope > 0 else start + here // -slope
    yield from (start + 2, start - 1, start + 3, start - 2)
