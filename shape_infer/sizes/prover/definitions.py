"""Equalities that have been solved for a symbol."""

from shape_infer.sizes.intervals import only_value
from shape_infer.sizes.limits import MAX_DEFINITION
from shape_infer.sizes.polynomial import (
    Atom,
    Poly,
    complexity,
    constant,
    depth,
    is_moderate,
    lone_atoms,
    solve,
)
from shape_infer.sizes.prover.rewriting import Rewriter
from shape_infer.sizes.signs import plainly_nonnegative
from shape_infer.sizes.size import Dim
from shape_infer.sizes.traversal import symbols_in


def _rank(symbol: Atom) -> tuple[bool, int]:
    """A symbol is never defined by one of higher rank."""
    return (not isinstance(symbol.symbol, Dim), symbol.symbol.serial)


def _is_alias(value: Poly) -> bool:
    """Whether it is a constant, or one symbol and a constant."""
    terms = [(monomial, c) for monomial, c in value.items() if monomial]
    return not terms or (
        len(terms) == 1 and complexity(dict(terms)) == 2 and terms[0][1] == 1
    )


class Definitions:
    """A union-find structure whose links are expressions."""

    def __init__(self) -> None:
        self.values: dict[Atom, Poly] = {}
        self.mentions: dict[Atom, list[Atom]] = {}  # the symbols of each value
        # Only an alias may replace a symbol in a value, or values would keep growing.
        self.used: set[Atom] = set()

    def copy(self) -> "Definitions":
        other = Definitions()
        other.values, other.mentions = self.values.copy(), self.mentions.copy()
        other.used = self.used.copy()
        return other

    def solution(self, p: Poly) -> tuple[Atom, Poly] | None:
        """The symbol that p == 0 should define, if any, and its value."""
        if complexity(p) > MAX_DEFINITION or not is_moderate(p):
            return None
        candidates = [atom for atom in lone_atoms(p) if not atom.depth]
        for symbol in sorted(candidates, key=lambda s: (_rank(s), s.order))[::-1]:
            value = solve(p, symbol)
            if symbol in self.used and not _is_alias(value):
                continue
            others = symbols_in(value)
            if depth(value) and symbol in others:
                continue
            highest = max(map(_rank, others), default=(False, -1))
            is_sum = all(c > 0 for monomial, c in value.items() if monomial)
            if _rank(symbol) > highest or (_rank(symbol) == highest and is_sum):
                return symbol, value
        return None

    def define(self, symbol: Atom, value: Poly) -> None:
        self.values[symbol] = value
        self.mentions[symbol] = symbols_in(value)
        self.used.update(self.mentions[symbol])

    def value_of(self, symbol: Atom) -> Poly | None:
        """Its value in symbols that are not defined, or None if it has no value."""
        if symbol not in self.values:
            pinned = only_value(symbol.interval)
            return None if pinned is None else constant(pinned)
        pending = [symbol]
        while pending:
            current = pending[-1]
            if not self.is_stale(current):
                pending.pop()
            elif stale := list(filter(self.is_stale, self.mentions[current])):
                pending += stale
            else:
                rewriter = Rewriter(self.values.get, plainly_nonnegative)
                self.define(current, rewriter.poly(self.values[current]))
        return self.values[symbol]

    def is_stale(self, symbol: Atom) -> bool:
        return not self.values.keys().isdisjoint(self.mentions.get(symbol, ()))
