"""Floor division and remainder of polynomials. Both are 0 where the divisor is."""

from math import gcd

from shape_infer.sizes import intervals
from shape_infer.sizes.polynomial import (
    ONE,
    ZERO,
    Poly,
    add,
    as_constant,
    bounds,
    constant,
    monomial_order,
    multiply,
    operation,
    replace_term,
    scale,
    subtract,
    without,
)
from shape_infer.sizes.signs import SignTest, plainly_nonnegative

MAX_MERGED_DIVISOR = 2**62


def floordiv(a: Poly, b: Poly, nonnegative: SignTest = plainly_nonnegative) -> Poly:
    if not a or not b:
        return ZERO
    divisor = as_constant(b)
    if divisor is not None and divisor < 0:
        return floordiv(scale(a, -1), constant(-divisor), nonnegative)
    if divisor is None and not nonnegative(subtract(b, ONE)):
        return _atom("floordiv", a, b)
    whole, rest = divide(a, b)
    if _is_remainder(rest, b, nonnegative):
        return whole
    if divisor is None:
        return add(whole, _atom("floordiv", rest, b))
    return add(whole, _floordiv_by_constant(rest, divisor))


def mod(a: Poly, b: Poly, nonnegative: SignTest = plainly_nonnegative) -> Poly:
    if not a or not b:
        return ZERO
    divisor = as_constant(b)
    if divisor is not None and divisor < 0:
        return scale(mod(scale(a, -1), constant(-divisor), nonnegative), -1)
    _, rest = divide(a, b)
    if _is_remainder(rest, b, nonnegative):
        return rest
    # An inner remainder by a multiple of b changes nothing: (x % b + y) % b.
    unwrapped = rest
    for monomial, c in rest.items():
        if len(monomial) == 1 and monomial[0].kind == "mod":
            x, k = monomial[0].args
            if k == b or (divisor and (as_constant(k) or 1) % divisor == 0):
                unwrapped = add(unwrapped, subtract(x, {monomial: 1}), c)
    return (
        _atom("mod", rest, b) if unwrapped is rest else mod(unwrapped, b, nonnegative)
    )


def _floordiv_by_constant(a: Poly, divisor: int) -> Poly:
    common = gcd(divisor, *[c for monomial, c in a.items() if monomial])
    if common > 1:
        a = {monomial: q for monomial, c in a.items() if (q := c // common)}
        divisor //= common
    for monomial, c in a.items():
        if c == 1 and len(monomial) == 1 and monomial[0].kind == "floordiv":
            # (x // k + y) // divisor is (x + k*y) // (k*divisor)
            x, k = monomial[0].args[0], as_constant(monomial[0].args[1])
            if k is not None and k * divisor <= MAX_MERGED_DIVISOR:
                merged = add(x, replace_term(a, monomial[0], ZERO), k)
                return floordiv(merged, constant(k * divisor))
    return _atom("floordiv", a, constant(divisor))


def divide(a: Poly, b: Poly) -> tuple[Poly, Poly]:
    """Some q and r with a == q*b + r, where r is no longer than a."""
    if (divisor := as_constant(b)) is not None:
        whole = {
            monomial: c // divisor
            for monomial, c in a.items()
            if c % divisor == 0 or (not monomial and c // divisor)
        }
        return whole, add(a, whole, -divisor)
    lead = min(b, key=monomial_order)
    whole, rest = ZERO, a
    for monomial in sorted(a, key=monomial_order):
        factors = without(monomial, lead)
        if factors is not None and monomial in rest and rest[monomial] % b[lead] == 0:
            term = {factors: rest[monomial] // b[lead]}
            whole, rest = add(whole, term), subtract(rest, multiply(term, b))
    return (whole, rest) if len(rest) < len(a) else (ZERO, a)


def _is_remainder(r: Poly, b: Poly, nonnegative: SignTest) -> bool:
    return not r or (nonnegative(subtract(b, add(r, ONE))) and nonnegative(r))


def _atom(kind: str, a: Poly, b: Poly) -> Poly:
    rule = intervals.floordiv if kind == "floordiv" else intervals.mod
    interval = rule(bounds(a), bounds(b))
    if (value := intervals.only_value(interval)) is not None:
        return constant(value)
    return {(operation(kind, (a, b), interval),): 1}
