"""The argument of the beta function and 1 less it, each with all its digits."""

from collections.abc import Callable

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.elemwise import DimShuffle

from rewrites.engine.matching import factors, made_by, operands, squared, total
from shape_infer.facts.data import number_of


def with_complement(x: Variable) -> tuple[Variable, Variable]:
    if made_by(x, DimShuffle):
        share, rest = with_complement(x.owner.inputs[0])
        return x.owner.op(share), x.owner.op(rest)
    match operands(x, ps.Sub):
        case [one, rest] if number_of(one) == 1 and rest.type == x.type:
            return with_complement(rest)[::-1]
    if inputs := operands(x, ps.Sigmoid):
        return x, pt.sigmoid(-inputs[0].astype(x.type.dtype))
    if inputs := operands(x, ps.TrueDiv):
        part, whole = inputs
        if others := _without(operands(whole, ps.Add), lambda term: _same(term, part)):
            return x, total(others) / whole
    return _of_student(x) or (x, 1 - x)


def _same(a: Variable, b: Variable) -> bool:
    are_shuffled = made_by(a, DimShuffle) and a.owner_op == b.owner_op
    return a is b or (are_shuffled and a.owner.inputs == b.owner.inputs)


def _without(terms: list[Variable], test: Callable[[Variable], bool]) -> list[Variable]:
    """Return all but the first term that passes a test, or none if there is none."""
    k = next((k for k, term in enumerate(terms) if test(term)), None)
    return [] if k is None else terms[:k] + terms[k + 1 :]


def _of_student(x: Variable) -> tuple[Variable, Variable] | None:
    """Match (t + r) / (2 * r) or (1 + t / r) / 2, where r is sqrt(t**2 + nu)."""
    scale, parts = 1.0, []
    for part, power in factors(x):
        if number := number_of(part):
            scale *= number**power
        else:
            parts.append((part, power))
    match sorted(parts, key=lambda pair: -pair[1]):
        case [(above, 1), (root, -1)]:
            rest = _without(operands(above, ps.Add), lambda term: term is root)
        case [(above, 1)]:
            rest = _without(operands(above, ps.Add), lambda term: number_of(term) == 1)
            if len(rest) != 1 or not (ratio := operands(rest[0], ps.TrueDiv)):
                return None
            *rest, root = ratio
        case _:
            return None
    if scale != 0.5 or len(rest) != 1 or not (radicand := operands(root, ps.Sqrt)):
        return None
    [t] = rest
    if not (nu := _without(operands(radicand[0], ps.Add), lambda v: squared(v) is t)):
        return None
    wide = root + pt.switch(t < 0, -t, t)
    small, large = total(nu) / wide / (2 * root), wide / (2 * root)
    return pt.switch(t < 0, small, large), pt.switch(t < 0, large, small)
