"""The normal form: integer polynomials over atoms.

A polynomial maps each monomial, a sorted tuple of atoms, to a non-zero coefficient. It
is a plain dict for speed, and is never changed once it has been returned.
"""

from collections.abc import Callable, Hashable, Mapping
from operator import attrgetter
from typing import Any
from weakref import WeakValueDictionary

from shape_infer.sizes import intervals
from shape_infer.sizes.intervals import Bounds
from shape_infer.sizes.limits import (
    MAX_BOUND,
    MAX_DEGREE,
    MAX_DEPTH,
    MAX_PRODUCT_TERMS,
)


class Atom:
    """A symbol, or an operation that polynomials cannot express.

    Equal atoms are one object, so comparing two never descends into them.
    """

    __slots__ = (
        "__weakref__",
        "args",
        "complexity",
        "condition",
        "depth",
        "digest",
        "interval",
        "kind",
        "order",
        "symbol",
    )
    kind: str  # "symbol", "mul", "floordiv", "mod", "min", "max" or "select"
    args: tuple["Poly", ...]
    condition: Any  # the Claim of a select
    symbol: Any  # the Symbol of a symbol
    interval: Bounds
    depth: int
    complexity: int
    digest: int  # a hash that is the same in every process
    order: tuple[int, str, int, int]  # an atom sorts after those inside it

    def __reduce__(self) -> tuple:
        if self.kind == "symbol":
            return (_atom_of_symbol, (self.symbol,))
        return (operation, (self.kind, self.args, self.interval, self.condition))


Monomial = tuple[Atom, ...]
Poly = dict[Monomial, int]

ZERO: Poly = {}
ONE: Poly = {(): 1}
atom_order = attrgetter("order")
interned: WeakValueDictionary[Hashable, Atom] = WeakValueDictionary()


def _atom_of_symbol(symbol: Any) -> Atom:
    return symbol._atom


class TooDeepError(ValueError):
    """A size or a claim nests too many operations."""


def check_depth(depth: int) -> int:
    if depth > MAX_DEPTH:
        raise TooDeepError(
            f"a size or claim may nest {MAX_DEPTH} operations at most: "
            "give a part of it a name of its own"
        )
    return depth


def operation(
    kind: str, args: tuple["Poly", ...], interval: Bounds, condition: Any = None
) -> Atom:
    """The atom for an operation on arguments that are already simplified."""
    key = (kind, condition, *[frozenset(arg.items()) for arg in args])
    atom = interned.get(key)
    if atom is None:
        inner_depth = max(map(depth, args))
        size = 1 + sum(map(complexity, args))
        if condition is not None:
            inner_depth = max(inner_depth, condition.depth)
            size += condition.complexity
        low, high = interval
        atom = Atom()
        atom.kind, atom.condition = kind, condition
        atom.args = tuple(map(in_fixed_order, args))
        atom.interval = (
            None if low is None or abs(low) > MAX_BOUND else low,
            None if high is None or abs(high) > MAX_BOUND else high,
        )
        atom.depth = check_depth(inner_depth + 1)
        atom.complexity = size
        atom.digest = hash(
            (int.from_bytes(kind.encode()), condition, *map(digest, args))
        )
        atom.order = (atom.depth, kind, 0, atom.digest)
        interned[key] = atom
    return atom


def constant(value: int) -> Poly:
    return {(): value} if value else ZERO


def as_constant(p: Poly) -> int | None:
    if not p:
        return 0
    return p.get(()) if len(p) == 1 else None


def as_atom(p: Poly) -> Atom | None:
    if len(p) == 1:
        [(monomial, coefficient)] = p.items()
        if coefficient == 1 and len(monomial) == 1:
            return monomial[0]
    return None


def add(p: Poly, q: Poly, factor: int = 1) -> Poly:
    """p + factor * q."""
    return _accumulate(p.copy(), q, factor)


def _accumulate(total: Poly, q: Poly, factor: int) -> Poly:
    for monomial, coefficient in q.items():
        if value := total.get(monomial, 0) + factor * coefficient:
            total[monomial] = value
        else:
            total.pop(monomial, None)
    return total


def subtract(p: Poly, q: Poly) -> Poly:
    return _accumulate(p.copy(), q, -1)


def scale(p: Poly, factor: int) -> Poly:
    return {monomial: factor * c for monomial, c in p.items()} if factor else ZERO


def expands(p: Poly, q: Poly) -> bool:
    """Whether the product is small enough to multiply out."""
    too_long = len(p) > 1 and len(q) > 1 and len(p) * len(q) > MAX_PRODUCT_TERMS
    return not too_long and degree(p) + degree(q) <= MAX_DEGREE


def multiply(p: Poly, q: Poly) -> Poly:
    if (factor := as_constant(p)) is not None:
        return scale(q, factor)
    if (factor := as_constant(q)) is not None:
        return scale(p, factor)
    if not expands(p, q):
        interval = intervals.multiply(bounds(p), bounds(q))
        return {(operation("mul", tuple(sorted((p, q), key=digest)), interval),): 1}
    product: Poly = {}
    for left, a in p.items():
        for right, b in q.items():
            monomial = left + right
            if left and right and left[-1].order > right[0].order:
                monomial = tuple(sorted(monomial, key=atom_order))
            if value := product.get(monomial, 0) + a * b:
                product[monomial] = value
            else:
                del product[monomial]
    return product


def without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    """The monomial divided by the factors, or None if they do not divide it."""
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def replace_term(p: Poly, atom: Atom, value: Poly) -> Poly:
    """p with `value` in place of the term that is a multiple of `atom` alone."""
    rest = p.copy()
    return add(rest, value, rest.pop((atom,)))


def monomial_order(monomial: Monomial) -> tuple:
    """Highest degree first, and so the constant last."""
    return (-len(monomial), *map(atom_order, monomial))


def in_fixed_order(p: Poly) -> Poly:
    """The same polynomial, with its terms in an order that hides how it was built."""
    return {m: p[m] for m in sorted(p, key=monomial_order)} if len(p) > 1 else p


def sides(p: Poly) -> tuple[Poly, Poly]:
    """Two polynomials with positive coefficients, whose difference is p."""
    return (
        {monomial: c for monomial, c in p.items() if c > 0},
        {monomial: -c for monomial, c in p.items() if c < 0},
    )


def degree(p: Poly) -> int:
    return max(map(len, p)) if p else 0


def is_moderate(p: Poly) -> bool:
    """Whether no coefficient is huge. Repeated squaring soon makes one that is."""
    return not p or max(map(abs, p.values())) <= MAX_BOUND


def lone_atoms(p: Poly) -> list[Atom]:
    """The atoms that p == 0 can be solved for: they occur once, times 1 or -1."""
    entangled = {atom for monomial in p if len(monomial) > 1 for atom in monomial}
    return [
        monomial[0]
        for monomial, c in p.items()
        if len(monomial) == 1 and abs(c) == 1 and monomial[0] not in entangled
    ]


def solve(p: Poly, atom: Atom) -> Poly:
    """The value of one of the `lone_atoms` where p == 0."""
    factor = -p[(atom,)]
    return {monomial: factor * c for monomial, c in p.items() if monomial != (atom,)}


def compose(
    p: Poly,
    value_of: Callable[[Atom], Poly | None],
    times: Callable[[Poly, Poly], Poly] = multiply,
) -> Poly:
    """Replace each atom that has a value. Returns p itself if none has."""
    result = p
    for monomial, coefficient in p.items():
        term = None
        kept: Monomial = ()
        for atom in monomial:
            value = value_of(atom)
            if value is None:
                kept += (atom,)
            else:
                term = value if term is None else times(term, value)
        if term is not None:
            if result is p:
                result = p.copy()
            _accumulate(result, {monomial: 1}, -coefficient)
            _accumulate(result, times(term, {kept: 1}) if kept else term, coefficient)
    return result


def depth(p: Poly) -> int:
    deepest = 0
    for monomial in p:
        if monomial and monomial[-1].depth > deepest:
            deepest = monomial[-1].depth
    return deepest


def complexity(p: Poly) -> int:
    return len(p) + sum([atom.complexity for monomial in p for atom in monomial])


def digest(p: Poly) -> int:
    total = 0
    for monomial, coefficient in p.items():
        term = 2 * coefficient  # as hash(-1) == hash(-2)
        for atom in monomial:
            term = hash((term, atom.digest))
        total += term
    return hash(total)


NO_RANGES: Mapping[Atom, Bounds] = {}


def bounds(p: Poly, ranges: Mapping[Atom, Bounds] = NO_RANGES) -> Bounds:
    """An interval that holds p, from `ranges` or else each atom's own interval."""
    low: int | None = 0
    high: int | None = 0
    for monomial, coefficient in p.items():
        if not monomial:
            term: Bounds = (1, 1)
        else:
            atom = monomial[0]
            term = ranges.get(atom) or atom.interval
            for atom in monomial[1:]:
                term = intervals.multiply(term, ranges.get(atom) or atom.interval)
        if coefficient > 0:
            least, most = term
        else:
            most, least = term
        low = None if low is None or least is None else low + coefficient * least
        high = None if high is None or most is None else high + coefficient * most
        if low is None and high is None:
            break
    return (low, high)
