"""Claims: comparisons of a polynomial with zero, joined by "and" and "or"."""

from collections.abc import Hashable, Iterable
from math import gcd
from typing import Any, NoReturn
from weakref import WeakValueDictionary

import numpy as np

from shape_infer.sizes import intervals, polynomial, printing
from shape_infer.sizes.polynomial import Atom, Poly
from shape_infer.sizes.traversal import symbols_in


class Logical:
    """What `&`, `|` and `~` make a claim from."""

    __slots__ = ()
    __array_ufunc__ = None  # NumPy's bools then leave the operator to us

    def claim(self) -> "Claim":
        raise NotImplementedError

    def __and__(self, other: "ClaimLike") -> "Claim":
        return all_of((self, other))

    def __rand__(self, other: "ClaimLike") -> "Claim":
        return all_of((other, self))

    def __or__(self, other: "ClaimLike") -> "Claim":
        return any_of((self, other))

    def __ror__(self, other: "ClaimLike") -> "Claim":
        return any_of((other, self))

    def __invert__(self) -> "Claim":
        return negation(self.claim())


class Claim(Logical):
    """A statement about sizes, for `prove` to decide.

    Its kind is "ge", "eq" or "ne", which compare `poly` with zero, or "and" or "or",
    which join `parts`. `TRUE` is the "and" of nothing, and `FALSE` the "or" of nothing.
    """

    __slots__ = (
        "_hash",
        "_key",
        "_negation",
        "_symbols",
        "kind",
        "mirrored",
        "parts",
        "poly",
    )

    def __init__(
        self,
        kind: str,
        poly: Poly,
        parts: tuple["Claim", ...] = (),
        mirrored: bool = False,
    ) -> None:
        self.kind = kind
        self.poly = poly
        self.parts = parts
        self.mirrored = mirrored  # written with its sides the other way round
        self._key: Hashable = None
        self._hash: int | None = None
        self._negation: Claim | None = None
        self._symbols: list[Atom] | None = None

    @property
    def depth(self) -> int:
        return polynomial.depth(self.poly)

    @property
    def complexity(self) -> int:
        return 1 + polynomial.complexity(self.poly)

    @property
    def key(self) -> Hashable:
        """Equal for equal claims, and quicker than they are to hash and compare."""
        if self._key is None:
            self._key = (self.kind, frozenset(self.poly.items()))
        return self._key

    @property
    def symbols(self) -> list[Atom]:
        if self._symbols is None:
            self._symbols = symbols_in(self)
        return self._symbols

    def claim(self) -> "Claim":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Claim) and self.key == other.key

    def __hash__(self) -> int:
        if self._hash is None:
            content = polynomial.digest(self.poly) + sum(map(hash, self.parts))
            self._hash = hash((int.from_bytes(self.kind.encode()), content))
        return self._hash

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"the claim `{self}` is not a bool: decide it with prove(), and join "
            "claims with & | ~ rather than and, or, not or a chain like a < b < c"
        )

    def __repr__(self) -> str:
        return printing.claim_text(self)

    def __reduce__(self) -> Any:
        return (Claim, (self.kind, self.poly, (), self.mirrored))

    def __deepcopy__(self, memo: dict) -> "Claim":
        return self


class _Identity:
    """Stands for all equal junctions, so that comparing two never descends."""


_identities: WeakValueDictionary[Hashable, _Identity] = WeakValueDictionary()


class Junction(Claim):
    """The "and" or the "or" of its parts."""

    __slots__ = ("complexity", "depth")
    complexity: int
    depth: int

    def __init__(self, kind: str, parts: tuple[Claim, ...]) -> None:
        super().__init__(kind, polynomial.ZERO, parts)
        inner_depth = max([part.depth for part in parts], default=-1)
        self.depth = polynomial.check_depth(inner_depth + 1)
        self.complexity = 1 + sum([part.complexity for part in parts])

    @property
    def key(self) -> Hashable:
        if self._key is None:
            content = (self.kind, frozenset([part.key for part in self.parts]))
            self._key = _identities.setdefault(content, _Identity())
        return self._key

    def __reduce__(self) -> Any:
        return (join, (self.kind, self.parts))


TRUE: Claim = Junction("and", ())
FALSE: Claim = Junction("or", ())
ClaimLike = Logical | bool


def as_claim(value: object) -> Claim:
    if isinstance(value, Logical):
        return value.claim()
    if isinstance(value, bool | np.bool_):
        return TRUE if value else FALSE
    raise TypeError(f"expected a claim or a bool, not {type(value).__name__} {value!r}")


def _content(p: Poly) -> int:
    """The common divisor of all coefficients but the constant."""
    return gcd(*[coefficient for monomial, coefficient in p.items() if monomial])


def tighten(p: Poly) -> Poly:
    """The polynomial with the least coefficients that is >= 0 just where p is."""
    divisor = _content(p)
    if divisor <= 1:
        return p
    return {monomial: q for monomial, c in p.items() if (q := c // divisor)}


def nonnegative(p: Poly) -> Claim:
    low, high = polynomial.bounds(p)
    if low is not None and low >= 0:
        return TRUE
    if high is not None and high < 0:
        return FALSE
    return Claim("ge", tighten(p))


def zero(p: Poly) -> Claim:
    interval = polynomial.bounds(p)
    if interval == (0, 0):
        return TRUE
    if not intervals.contains(interval, 0):
        return FALSE
    divisor = _content(p)
    if p.get((), 0) % divisor:
        return FALSE
    if p[min(p, key=polynomial.monomial_order)] < 0:
        divisor = -divisor
    if divisor != 1:
        p = {monomial: c // divisor for monomial, c in p.items()}
    return Claim("eq", p, mirrored=divisor < 0)


def comparison(kind: str, p: Poly) -> Claim:
    if kind == "ge":
        return nonnegative(p)
    return zero(p) if kind == "eq" else negation(zero(p))


def negation(claim: Claim) -> Claim:
    if claim._negation is None:
        if claim.kind == "ge":
            result = Claim("ge", polynomial.subtract({(): -1}, claim.poly))
        elif claim.kind in ("eq", "ne"):
            kind = "ne" if claim.kind == "eq" else "eq"
            result = Claim(kind, claim.poly, mirrored=claim.mirrored)
        else:
            kind = "or" if claim.kind == "and" else "and"
            result = join(kind, [negation(part) for part in claim.parts])
        claim._negation = result
    return claim._negation


def join(kind: str, claims: Iterable[Claim]) -> Claim:
    """The flattened "and" or "or" of claims, without repeats."""
    neutral, decisive = (TRUE, FALSE) if kind == "and" else (FALSE, TRUE)
    parts: dict[Hashable, Claim] = {}
    for claim in claims:
        if claim is decisive:
            return decisive
        for part in claim.parts if claim.kind == kind else (claim,):
            parts.setdefault(part.key, part)
    if len(parts) > 1:
        return Junction(kind, tuple(parts.values()))
    return next(iter(parts.values()), neutral)


def all_of(claims: Iterable[ClaimLike]) -> Claim:
    """The claim that every one of `claims` holds."""
    return join("and", [as_claim(claim) for claim in claims])


def any_of(claims: Iterable[ClaimLike]) -> Claim:
    """The claim that at least one of `claims` holds."""
    return join("or", [as_claim(claim) for claim in claims])


def conjuncts(claim: ClaimLike) -> tuple[Claim, ...]:
    """The claims that `claim` joins with `&`: itself if it is one, none for `TRUE`."""
    whole = as_claim(claim)
    return whole.parts if whole.kind == "and" else (whole,)
