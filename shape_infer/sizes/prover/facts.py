"""Facts, kept so that a query finds the few that bear on it."""

from collections import deque
from collections.abc import Hashable, Iterator

from shape_infer.sizes import intervals
from shape_infer.sizes.claims import (
    FALSE,
    TRUE,
    Claim,
    conjuncts,
    nonnegative,
    zero,
)
from shape_infer.sizes.limits import MAX_COMPLEXITY, MAX_FACTS, MAX_PROOF_DEPTH
from shape_infer.sizes.polynomial import (
    Atom,
    Poly,
    TooDeepError,
    scale,
)
from shape_infer.sizes.prover.definitions import Definitions
from shape_infer.sizes.prover.ranges import Box, as_rows, narrowed, range_of
from shape_infer.sizes.prover.rewriting import Rewriter
from shape_infer.sizes.signs import plainly_nonnegative


def is_tractable(claim: Claim) -> bool:
    size = claim.complexity
    return size <= MAX_PROOF_DEPTH or (
        size <= MAX_COMPLEXITY and claim.depth <= MAX_PROOF_DEPTH
    )


class Facts:
    """Each fact becomes a definition, a symbol's range, or an entry in an index.

    Leaving a fact out can only weaken a proof, so one that is too large, or that
    plainly contradicts the others, is dropped.
    """

    def __init__(self) -> None:
        self.definitions = Definitions()
        self.ranges: Box = {}
        self.entries: list[Claim] = []
        self.keys: set[Hashable] = set()
        self.index: dict[Atom, list[int]] = {}  # the entries that mention a symbol

    def copy(self) -> "Facts":
        other = Facts()
        other.definitions, other.ranges = self.definitions.copy(), self.ranges.copy()
        other.entries, other.keys = self.entries.copy(), self.keys.copy()
        other.index = {symbol: ids.copy() for symbol, ids in self.index.items()}
        return other

    def rewrite(self, claim: Claim) -> Claim | None:
        """The same claim in undefined symbols, or None if it is too large to use."""
        if not is_tractable(claim):
            return None
        value_of, ranges = self.definitions.value_of, self.ranges
        for symbol in claim.symbols:
            if value_of(symbol) is not None or (symbol in ranges and claim.depth):
                break
        else:
            return claim
        rewriter = Rewriter(value_of, lambda p: plainly_nonnegative(p, ranges))
        try:
            result = rewriter.claim(claim)
        except TooDeepError:
            return None
        return result if is_tractable(result) else None

    def weakened(self, fact: Claim) -> Claim:
        rewritten = self.rewrite(fact)
        return TRUE if rewritten is None or rewritten is FALSE else rewritten

    def add(self, claim: Claim) -> None:
        pending = list(conjuncts(claim))[::-1]
        while pending:
            fact = self.weakened(pending.pop())
            if fact.kind == "and":
                pending += reversed(fact.parts)
            elif fact.key not in self.keys:
                pending += self.record(fact)

    def record(self, fact: Claim) -> list[Claim]:
        """Store one fact, and return those that follow and are yet to be added."""
        p = fact.poly
        if fact.kind == "eq" and (solution := self.definitions.solution(p)):
            return self.define(*solution)
        follows = []
        if fact.kind == "ge":
            follows = self.narrow(p)
            if len(fact.symbols) == 1 and self.is_in_ranges(p):
                return follows
            if Claim("ge", scale(p, -1)).key in self.keys:
                follows.append(zero(p))
        elif fact.kind == "eq":
            follows = self.narrow(p) + self.narrow(scale(p, -1))
        elif fact.kind == "ne" and self.is_in_ranges(p):
            return [nonnegative(row) for row in as_rows(p, (1, None))]
        self.keys.add(fact.key)
        for symbol in fact.symbols:
            self.index.setdefault(symbol, []).append(len(self.entries))
        self.entries.append(fact)
        return follows

    def is_in_ranges(self, p: Poly) -> bool:
        return plainly_nonnegative(p, self.ranges, steps=0)

    def narrow(self, row: Poly) -> list[Claim]:
        """Narrow ranges by `row >= 0`, and return the equalities that pin a symbol."""
        pinned = []
        for atom, interval in narrowed(row, self.ranges):
            if not atom.depth:
                self.ranges[atom] = interval
                if intervals.only_value(interval) is not None:
                    pinned.append(zero(as_rows({(atom,): 1}, interval)[0]))
        return pinned

    def define(self, symbol: Atom, value: Poly) -> list[Claim]:
        """Replace a symbol, and pass its entries and its range on to its value."""
        self.definitions.define(symbol, value)
        entries = self.index.pop(symbol, [])
        heirs = self.definitions.mentions[symbol]
        for heir in heirs if entries else ():
            own = self.index.get(heir, [])
            if len(heirs) == 1 and len(own) < len(entries):
                own, entries = entries, own  # so that a chain of merges is near-linear
            own += entries if len(heirs) == 1 else entries[-MAX_FACTS:]
            self.index[heir] = own
        follows = [
            nonnegative(r) for r in as_rows(value, range_of(symbol, self.ranges))
        ]
        if not heirs:
            # With a constant put in, an entry may give a range or a definition.
            for entry in entries:
                follows.append(self.entries[entry])
                self.entries[entry] = TRUE
        return follows

    def near(self, symbols: list[Atom]) -> list[Claim]:
        """The facts that are connected to the symbols, nearest and latest first."""
        turns: deque[Iterator[int]] = deque(
            reversed(self.index[symbol]) for symbol in symbols if symbol in self.index
        )
        reached = set(symbols)
        seen: set[int] = set()
        found: list[Claim] = []
        # The symbols take turns, so that one with many facts does not crowd others out.
        while turns and len(found) < MAX_FACTS and len(seen) < 4 * MAX_FACTS:
            entry = next(turns[0], None)
            if entry is None:
                turns.popleft()
                continue
            turns.rotate(-1)
            if entry in seen:
                continue
            seen.add(entry)
            fact = self.entries[entry]
            if not self.definitions.values.keys().isdisjoint(fact.symbols):
                fact = self.entries[entry] = self.weakened(fact)
            if fact.symbols:
                found.append(fact)
            for symbol in fact.symbols:
                if symbol not in reached and symbol in self.index:
                    reached.add(symbol)
                    turns.append(reversed(self.index[symbol]))
        return found
