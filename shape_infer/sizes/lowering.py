"""Reading a size or a claim as a value of another kind."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from shape_infer.sizes import division
from shape_infer.sizes.claims import Claim, ClaimLike, Logical, as_claim
from shape_infer.sizes.polynomial import Atom, Poly, in_fixed_order, sides
from shape_infer.sizes.size import (
    SizeLike,
    Symbol,
    eq,
    from_poly,
    le,
    maximum,
    minimum,
    ne,
    select,
    to_int,
    to_poly,
)
from shape_infer.sizes.traversal import atoms_in, symbols_in

Operations = Mapping[str, Callable[..., Any]]

ON_INTEGERS: Operations = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "select": lambda condition, a, b: a if condition else b,
    "eq": operator.eq,
    "ne": operator.ne,
    "le": operator.le,
    "and": operator.and_,
    "or": operator.or_,
}

ON_SIZES: Operations = {
    **ON_INTEGERS,
    "floordiv": lambda a, b: from_poly(division.floordiv(to_poly(a), to_poly(b))),
    "mod": lambda a, b: from_poly(division.mod(to_poly(a), to_poly(b))),
    "min": minimum,
    "max": maximum,
    "select": select,
    "eq": eq,
    "ne": ne,
    "le": le,
}


def _root(x: SizeLike | ClaimLike) -> Poly | Claim:
    return as_claim(x) if isinstance(x, Logical | bool | np.bool_) else to_poly(x)


def symbols_of(x: SizeLike | ClaimLike) -> tuple[Symbol, ...]:
    """The symbols in a size or a claim, by name and then by serial."""
    return tuple(atom.symbol for atom in symbols_in(_root(x)))


def interpret(
    x: SizeLike | ClaimLike, leaf: Callable[[Any], Any], operations: Operations
) -> Any:
    """Fold a size or a claim into a value of any type.

    `leaf` converts a symbol, an int or a bool. `operations` has a binary function for
    each of add, sub, mul, floordiv, mod, min, max, eq, ne, le, and, or, and a ternary
    one for select. Floordiv and mod must floor, and give 0 for a divisor of 0.
    """
    return Interpreter(leaf, operations).run(_root(x))


def substitute(x: SizeLike | ClaimLike, mapping: Mapping[Symbol, SizeLike]) -> Any:
    """Replace symbols, all at once. Each new value must keep to the old bounds."""

    def leaf(value: Any) -> Any:
        if isinstance(value, Symbol):
            return from_poly(to_poly(mapping.get(value, value)))
        return value

    result = interpret(x, leaf, ON_SIZES)
    return as_claim(result) if isinstance(x, Logical) else result


def evaluate(x: SizeLike | ClaimLike, values: Mapping[Symbol, int]) -> int | bool:
    """The value of a size or a claim, given a value for each of its symbols."""

    def leaf(value: Any) -> Any:
        if isinstance(value, Symbol):
            return to_int(values[value], "a symbol's value must be an integer")
        return value

    return interpret(x, leaf, ON_INTEGERS)


class Interpreter:
    """Converts each atom once, however often it is shared."""

    def __init__(self, leaf: Callable[[Any], Any], operations: Operations) -> None:
        self.leaf = leaf
        self.operations = operations
        self.atoms: dict[Atom, Any] = {}
        self.junctions: dict[Claim, Any] = {}

    def run(self, root: Poly | Claim) -> Any:
        for atom in atoms_in(root):
            if atom not in self.atoms:
                self.atoms[atom] = self.atom(atom)
        return self.claim(root) if isinstance(root, Claim) else self.poly(root)

    def fold(self, name: str, values: list) -> Any:
        """Combine as a balanced tree, so that a long sum gives a shallow result."""
        if len(values) == 1:
            return values[0]
        half = (len(values) + 1) // 2
        left, right = self.fold(name, values[:half]), self.fold(name, values[half:])
        return self.operations[name](left, right)

    def atom(self, atom: Atom) -> Any:
        if atom.kind == "symbol":
            return self.leaf(atom.symbol)
        args = [self.poly(arg) for arg in atom.args]
        if atom.kind == "select":
            return self.operations["select"](self.claim(atom.condition), *args)
        return self.fold(atom.kind, args)

    def poly(self, p: Poly) -> Any:
        if not any(p):
            return self.leaf(p.get((), 0))
        added, taken = sides(p)
        if taken:
            return self.operations["sub"](self.poly(added), self.poly(taken))
        terms = []
        for monomial, coefficient in in_fixed_order(p).items():
            factors = [self.atoms[atom] for atom in monomial]
            if coefficient != 1 or not factors:
                factors.insert(0, self.leaf(coefficient))
            terms.append(self.fold("mul", factors))
        return self.fold("add", terms)

    def claim(self, claim: Claim) -> Any:
        if claim.poly:
            more, less = map(self.poly, sides(claim.poly))
            if claim.kind == "ge":
                return self.operations["le"](less, more)
            return self.operations[claim.kind](more, less)
        if not claim.parts:
            return self.leaf(claim.kind == "and")
        if claim not in self.junctions:
            parts = [self.claim(part) for part in claim.parts]
            self.junctions[claim] = self.fold(claim.kind, parts)
        return self.junctions[claim]
