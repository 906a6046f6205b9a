"""What each kind of atom means, said in comparisons of polynomials."""

from shape_infer.sizes.claims import Claim, negation
from shape_infer.sizes.division import floordiv
from shape_infer.sizes.polynomial import ONE, Atom, Poly, add, bounds, scale, subtract
from shape_infer.sizes.prover.budget import Budget
from shape_infer.sizes.prover.ranges import Box

# All the claims of at least one alternative hold.
Choice = list[list[Claim]]


def alternatives(claim: Claim) -> Choice:
    """The cases of an "or" or of a "ne"."""
    if claim.kind == "ne":
        return [[_positive(claim.poly)], [_positive(scale(claim.poly, -1))]]
    return [[part] for part in claim.parts]


def meaning(atom: Atom, ranges: Box, budget: Budget) -> list[Choice]:
    """Choices that all hold, and that together fix the atom's value."""
    value: Poly = {(atom,): 1}
    if atom.kind in ("min", "max"):
        sign = 1 if atom.kind == "max" else -1
        gaps = [scale(subtract(value, arg), sign) for arg in atom.args]
        return [
            [[Claim("ge", gap) for gap in gaps]],
            [[Claim("eq", gap)] for gap in gaps],
        ]
    if atom.kind == "select":
        a, b = (Claim("eq", subtract(value, arg)) for arg in atom.args)
        return [[[atom.condition, a], [negation(atom.condition), b]]]
    if atom.kind in ("floordiv", "mod"):
        return [_division(atom, ranges, budget)]
    return []


def _division(atom: Atom, ranges: Box, budget: Budget) -> Choice:
    value: Poly = {(atom,): 1}
    a, b = atom.args
    quotient = value if atom.kind == "floordiv" else floordiv(a, b)
    remainder = subtract(a, budget.multiply(b, quotient))
    low, high = bounds(b, ranges)
    choice = []
    for sign, reach in ((1, high), (-1, None if low is None else -low)):
        if reach is None or reach > 0:
            case = [
                Claim("ge", scale(remainder, sign)),
                _positive(scale(subtract(b, remainder), sign)),
                _positive(scale(b, sign)),
            ]
            if atom.kind == "mod":
                case.append(Claim("eq", subtract(value, remainder)))
            choice.append(case)
    if (low is None or low <= 0) and (high is None or high >= 0):
        choice.append([Claim("eq", b), Claim("eq", value)])
    return choice


def _positive(p: Poly) -> Claim:
    return Claim("ge", add(p, ONE, -1))
