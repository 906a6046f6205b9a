"""Sizes as users write them: symbols, operators and comparisons."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn, Self
from zlib import crc32

from shape_infer.sizes import choice, claims, division, polynomial, printing
from shape_infer.sizes.claims import Claim, ClaimLike, Logical
from shape_infer.sizes.intervals import Bounds
from shape_infer.sizes.polynomial import ONE, Atom, Poly, subtract


def _operators(function: Callable[[Poly, Poly], Poly]) -> tuple[Any, Any]:
    def forward(self: "Size", other: "SizeLike") -> "SizeLike":
        return from_poly(function(self._poly, to_poly(other)))

    def reflected(self: "Size", other: "SizeLike") -> "SizeLike":
        return from_poly(function(to_poly(other), self._poly))

    return forward, reflected


class Size:
    """An integer expression in normal form. One that is constant is an int instead."""

    __slots__ = ("_complexity", "_hash", "_poly")
    __array_ufunc__ = None  # NumPy's integers then leave the operator to us
    _poly: Poly
    _hash: int | None
    _complexity: int | None

    def __new__(cls, poly: Poly) -> Self:
        self = object.__new__(cls)
        self._poly = poly
        self._hash = self._complexity = None
        return self

    __add__, __radd__ = _operators(polynomial.add)
    __sub__, __rsub__ = _operators(subtract)
    __mul__, __rmul__ = _operators(polynomial.multiply)
    __floordiv__, __rfloordiv__ = _operators(division.floordiv)
    __mod__, __rmod__ = _operators(division.mod)

    def __neg__(self) -> "SizeLike":
        return from_poly(polynomial.scale(self._poly, -1))

    def __truediv__(self, other: object) -> NoReturn:
        raise TypeError(f"the size `{self}` is an integer: divide with //, not /")

    __rtruediv__ = __truediv__

    def __le__(self, other: "SizeLike") -> Claim:
        return le(self, other)

    def __ge__(self, other: "SizeLike") -> Claim:
        return le(other, self)

    def __lt__(self, other: "SizeLike") -> Claim:
        return _less(self._poly, to_poly(other))

    def __gt__(self, other: "SizeLike") -> Claim:
        return _less(to_poly(other), self._poly)

    def __eq__(self, other: object) -> "Equality":  # type: ignore[override]
        return Equality(self, other, True)

    def __ne__(self, other: object) -> "Equality":  # type: ignore[override]
        return Equality(self, other, False)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = polynomial.digest(self._poly)
        return self._hash

    def __bool__(self) -> NoReturn:
        raise TypeError(f"the size `{self}` is not a bool: use prove(ne(size, 0))")

    def __int__(self) -> NoReturn:
        raise TypeError(f"the size `{self}` is symbolic, so it has no int value")

    def __repr__(self) -> str:
        return printing.poly_text(self._poly)

    def __reduce__(self) -> tuple:
        return (from_poly, (self._poly,))

    def __deepcopy__(self, memo: dict) -> Self:
        return self


SizeLike = Size | int


class Symbol(Size):
    """One unknown integer. Symbols are the same if all four arguments are."""

    __slots__ = ("_atom", "_fields")
    _atom: Atom
    _fields: tuple[str, int | None, int | None, int]

    def __new__(
        cls, name: str, min: int | None = None, max: int | None = None, serial: int = 0
    ) -> Self:
        if not isinstance(name, str):
            raise TypeError(f"a size's name must be a str, not {name!r}")
        low = None if min is None else to_int(min, "a size's min must be an integer")
        high = None if max is None else to_int(max, "a size's max must be an integer")
        if low is not None and high is not None and low > high:
            raise ValueError(f"size {name!r} has min {low}, above its max {high}")
        serial = to_int(serial, "a symbol's serial must be an integer")
        fields = (str(name), low, high, serial)
        atom = polynomial.interned.get(fields)
        if atom is None:
            atom = polynomial.interned[fields] = Atom()
            atom.kind, atom.args, atom.interval = "symbol", (), (low, high)
            atom.symbol = atom.condition = None
            atom.depth, atom.complexity = 0, 1
            atom.digest = crc32(repr(fields).encode())
            atom.order = (0, name, serial, atom.digest)
        if not isinstance(atom.symbol, cls):
            atom.symbol = self = Size.__new__(cls, {(atom,): 1})
            self._atom, self._fields = atom, fields
        return atom.symbol

    @property
    def name(self) -> str:
        return self._fields[0]

    @property
    def min(self) -> int | None:
        return self._fields[1]

    @property
    def max(self) -> int | None:
        return self._fields[2]

    @property
    def serial(self) -> int:
        return self._fields[3]

    def __reduce__(self) -> tuple:
        return (Symbol, self._fields)


class Dim(Symbol):
    """A named size: an unknown integer from `min` to `max`, both included."""

    __slots__ = ()

    def __new__(cls, name: str, min: int = 0, max: int | None = None) -> Self:
        if isinstance(name, str) and not name:
            raise ValueError("a Dim's name must not be empty")
        if to_int(min, "a Dim's min must be an integer") < 0:
            raise ValueError(f"Dim {name!r} has min {min}, but no size is negative")
        return Symbol.__new__(cls, name, min, max)

    def __reduce__(self) -> tuple:
        return (Dim, self._fields[:3])


class Equality(Logical):
    """`a == b` or `a != b`: a claim, but as a bool it compares the normal forms."""

    __slots__ = ("_equal", "_left", "_right")

    def __init__(self, left: Size, right: Any, equal: bool) -> None:
        self._left, self._right, self._equal = left, right, equal

    def claim(self) -> Claim:
        return (eq if self._equal else ne)(self._left, self._right)

    def __bool__(self) -> bool:
        same = isinstance(self._right, Size) and self._left._poly == self._right._poly
        return same == self._equal

    def __repr__(self) -> str:
        return f"{self._left} {'==' if self._equal else '!='} {self._right!r}"


def to_int(value: Any, expectation: str) -> int:
    if type(value) is int:
        return value
    if not isinstance(value, bool):
        try:
            return operator.index(value)
        except TypeError:
            pass
    raise TypeError(f"{expectation}, not {type(value).__name__} {value!r}")


def to_poly(size: object) -> Poly:
    if isinstance(size, Size):
        return size._poly
    return polynomial.constant(to_int(size, "a size must be an integer or a Size"))


def from_poly(p: Poly) -> SizeLike:
    if len(p) <= 1:
        if (value := polynomial.as_constant(p)) is not None:
            return value
        atom = polynomial.as_atom(p)
        if atom and atom.kind == "symbol":
            return atom.symbol
    return Size(p)


def _less(p: Poly, q: Poly) -> Claim:
    return claims.nonnegative(subtract(subtract(q, p), ONE))


def le(a: SizeLike, b: SizeLike) -> Claim:
    """The claim that a <= b, even where both are ints."""
    return claims.nonnegative(subtract(to_poly(b), to_poly(a)))


def eq(a: SizeLike, b: SizeLike) -> Claim:
    """The claim that two sizes are equal."""
    return claims.zero(subtract(to_poly(a), to_poly(b)))


def ne(a: SizeLike, b: SizeLike) -> Claim:
    """The claim that two sizes differ."""
    return claims.negation(eq(a, b))


def _extremum(kind: str, sizes: tuple[SizeLike, ...]) -> SizeLike:
    if not sizes:
        raise TypeError(f"{kind}imum() needs at least one size")
    return from_poly(choice.extremum(kind, [to_poly(size) for size in sizes]))


def minimum(*sizes: SizeLike) -> SizeLike:
    """The least of the sizes."""
    return _extremum("min", sizes)


def maximum(*sizes: SizeLike) -> SizeLike:
    """The greatest of the sizes."""
    return _extremum("max", sizes)


def select(claim: ClaimLike, a: SizeLike, b: SizeLike) -> SizeLike:
    """`a` where the claim holds, and `b` elsewhere."""
    return from_poly(choice.select(claims.as_claim(claim), to_poly(a), to_poly(b)))


def rough_bounds(size: SizeLike) -> Bounds:
    """Bounds from each term's own, which take no search. None stands for no bound."""
    return polynomial.bounds(to_poly(size))


def complexity(size: SizeLike) -> int:
    """About how many nodes the size has when written out as a tree."""
    if not isinstance(size, Size):
        return 1
    if size._complexity is None:
        size._complexity = polynomial.complexity(size._poly)
    return size._complexity
