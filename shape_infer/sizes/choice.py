"""Minimum, maximum and select of polynomials."""

from collections.abc import Sequence

from shape_infer.sizes import intervals
from shape_infer.sizes.claims import FALSE, TRUE, Claim, join, negation
from shape_infer.sizes.limits import MAX_COMPLEXITY, MAX_EXTREMUM_ARGUMENTS
from shape_infer.sizes.polynomial import (
    Poly,
    as_atom,
    atom_order,
    bounds,
    depth,
    digest,
    in_fixed_order,
    monomial_order,
    operation,
    replace_term,
    subtract,
)
from shape_infer.sizes.signs import SignTest, acts_as, plainly_nonnegative


def extremum(
    kind: str, args: Sequence[Poly], nonnegative: SignTest = plainly_nonnegative
) -> Poly:
    """The "min" or "max" of the arguments, without those that cannot decide it."""
    args = [part for arg in args for part in _arguments(kind, arg)]
    if len(args) > MAX_EXTREMUM_ARGUMENTS:
        kept = list({frozenset(arg.items()): arg for arg in args}.values())
    else:
        kept = _contenders(kind, args, nonnegative)
        if flat := _flatten(kind, kept):
            lifted = _atom(kind, _contenders(kind, flat, nonnegative))
            # An argument that wins outright keeps its form, unless that is deeper.
            if len(kept) > 1 or depth(lifted) < depth(kept[0]):
                return lifted
    return _atom(kind, kept)


def _atom(kind: str, args: list[Poly]) -> Poly:
    if len(args) == 1:
        return args[0]
    rule = intervals.maximum if kind == "max" else intervals.minimum
    interval = rule([bounds(arg) for arg in args])
    return {(operation(kind, tuple(sorted(args, key=_argument_order)), interval),): 1}


def select(condition: Claim, a: Poly, b: Poly) -> Poly:
    if condition is TRUE or a == b:
        return a
    if condition is FALSE:
        return b
    if condition.kind == "ne":
        condition, a, b = negation(condition), b, a
    interval = intervals.hull([bounds(a), bounds(b)])
    return {(operation("select", (a, b), interval, _canonical(condition)),): 1}


def _canonical(claim: Claim) -> Claim:
    """Equal selects share one atom, whose form must not depend on which came first."""
    if not claim.parts:
        return Claim(claim.kind, in_fixed_order(claim.poly))
    if claim.complexity > MAX_COMPLEXITY:
        return claim
    parts = sorted(map(_canonical, claim.parts), key=hash)
    return join(claim.kind, parts)


def _arguments(kind: str, p: Poly) -> Sequence[Poly]:
    atom = as_atom(p)
    return atom.args if atom and atom.kind == kind else (p,)


def _argument_order(p: Poly) -> tuple:
    return (min(map(monomial_order, p), default=(0,)), digest(p))


def _contenders(kind: str, args: Sequence[Poly], nonnegative: SignTest) -> list[Poly]:
    def beats(p: Poly, q: Poly) -> bool:
        return nonnegative(subtract(p, q) if kind == "max" else subtract(q, p))

    kept: list[Poly] = []
    for arg in args:
        if not any(beats(other, arg) for other in kept):
            kept = [other for other in kept if not beats(arg, other)]
            kept.append(arg)
    return kept


def _flatten(kind: str, args: list[Poly]) -> list[Poly] | None:
    """Lift nested extrema: max(max(a, b) + c, d) is max(a + c, b + c, d).

    Returns None if there is none to lift, or if there would be too many arguments.
    """
    flat, pending = [], list(args)
    while pending:
        p = pending.pop()
        nested = [
            m[0] for m, c in p.items() if len(m) == 1 and acts_as(m[0], c) == kind
        ]
        if not nested:
            flat.append(p)
            continue
        atom = max(nested, key=atom_order)
        pending += [replace_term(p, atom, arg) for arg in atom.args]
        if len(flat) + len(pending) > MAX_EXTREMUM_ARGUMENTS:
            return None
    return flat if len(flat) > len(args) else None
