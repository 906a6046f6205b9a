"""Reading an expression as a constant plus multiples of distribution functions."""

from collections.abc import Callable
from enum import Enum, auto
from math import inf, isclose, isfinite, pi
from typing import NamedTuple

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.sort import SortOp

from rewrites.engine.matching import FLOATS, constant, made_by, operands
from shape_infer.facts.data import number_of
from shape_infer.facts.traits import Trait, has_trait, source_of

#: The ops that may lie between a log and its special functions.
DEPTH = 12


class Family(Enum):
    #: erfc(-x) / 2.
    NORMAL = auto()
    LOGISTIC = auto()
    CAUCHY = auto()
    GAMMA = auto()
    BETA = auto()


class Cdf(NamedTuple):
    family: Family
    #: Those with one argument are symmetric about 0.
    arguments: tuple[Variable, ...]

    def mapped(self, function: Callable[[Variable], Variable]) -> "Cdf":
        return Cdf(self.family, tuple(map(function, self.arguments)))


class Mixture(NamedTuple):
    offset: float
    terms: tuple[tuple[float, Cdf], ...] = ()

    def scaled(self, factor: float, shift: float = 0) -> "Mixture":
        terms = tuple((factor * weight, cdf) for weight, cdf in self.terms)
        return Mixture(factor * self.offset + shift, terms)

    @property
    def tail(self) -> tuple[float, Cdf, bool] | None:
        """If this is a positive multiple of a tail: that, and whether it is the upper."""
        if len(self.terms) != 1:
            return None
        [(weight, cdf)] = self.terms
        if weight and is_rounding(self.offset + min(weight, 0), weight):
            return abs(weight), cdf, weight < 0
        return None


def is_rounding(rest: float, weight: float) -> bool:
    """Say whether `rest` is 0 but for the rounding of a constant such as 1 / pi."""
    return isclose(rest, 0, abs_tol=abs(weight) * 2**-51)


#: Each special function as its offset, and its weight on a family.
_SPECIAL = {
    ps.Erf: (-1, 2, Family.NORMAL),
    ps.Erfc: (2, -2, Family.NORMAL),
    ps.Sigmoid: (0, 1, Family.LOGISTIC),
    ps.ArcTan: (-pi / 2, pi, Family.CAUCHY),
    ps.GammaInc: (0, 1, Family.GAMMA),
    ps.GammaIncC: (1, -1, Family.GAMMA),
    ps.BetaInc: (0, 1, Family.BETA),
}


def as_mixture(x: Variable, depth: int = DEPTH) -> Mixture | None:
    if (number := number_of(x)) is not None:
        return Mixture(number) if isfinite(number) else None
    if x.owner is None or not depth or x.type.dtype not in FLOATS:
        return None
    kind, inputs = type(getattr(x.owner.op, "scalar_op", None)), x.owner.inputs
    if kind in _SPECIAL:
        offset, weight, family = _SPECIAL[kind]
        cdf = Cdf(family, tuple(each.astype(x.type.dtype) for each in inputs))
        return Mixture(offset, ((weight, cdf),))
    if kind is ps.Second and (number := number_of(inputs[1])) is not None:
        return Mixture(number)
    if (source := source_of(x, Trait.SELECTS)) is not None:
        return _selected(x, as_mixture(source, depth - 1))
    if kind not in (ps.Add, ps.Sub, ps.Neg, ps.Mul, ps.TrueDiv) and not made_by(
        x, Join
    ):
        return None
    parts = []
    for each in inputs:
        if (part := as_mixture(each, depth - 1)) is None:
            return None
        parts.append(part)
    return _joined(x, parts) if made_by(x, Join) else _combined(kind, parts)


def _combined(kind: type, parts: list[Mixture]) -> Mixture | None:
    if kind in (ps.Sub, ps.Neg):
        parts[-1] = parts[-1].scaled(-1)
    if kind is ps.TrueDiv:
        if parts[1].terms or not parts[1].offset:
            return None
        parts[1] = Mixture(1 / parts[1].offset)
    if kind in (ps.Mul, ps.TrueDiv):
        result, *numbers = sorted(parts, key=lambda part: not part.terms)
        for part in numbers:
            result = result.scaled(part.offset)
        return None if any(part.terms for part in numbers) else result
    terms = sum((part.terms for part in parts), ())
    return (
        Mixture(sum(part.offset for part in parts), terms) if len(terms) < 3 else None
    )


def _selected(x: Variable, mixture: Mixture | None) -> Mixture | None:
    """Pick from the arguments what `x` picks from their functions."""
    op, (source, *rest) = x.owner.op, x.owner.inputs
    if mixture is None or isinstance(op, SortOp) or x.owner.nout > 1:
        return None
    arguments = [each for _, cdf in mixture.terms for each in cdf.arguments]
    is_full = all(each.broadcastable == source.broadcastable for each in arguments)
    if has_trait(x, Trait.PASSES_ON) or not (is_full or isinstance(op, DimShuffle)):
        return None
    terms = ((w, cdf.mapped(lambda each: op(each, *rest))) for w, cdf in mixture.terms)
    return Mixture(mixture.offset, tuple(terms))


def _joined(x: Variable, parts: list[Mixture]) -> Mixture | None:
    """Read cumulative probabilities, in which 0 and 1 lie at infinite arguments."""
    families, arguments = set(), []
    for piece, part in zip(x.owner.inputs, parts, strict=True):
        match part.tail:
            case None if part in (Mixture(0), Mixture(1)):
                end = constant(inf if part.offset else -inf, x.type.dtype)
                arguments.append(pt.alloc(end, *piece.shape))
            case 1, Cdf(family, [at]), is_upper if at.type == piece.type:
                families.add(family)
                arguments.append(-at if is_upper else at)
            case _:
                return None
    if len(families) != 1:
        return None
    return Mixture(0, ((1, Cdf(families.pop(), (x.owner.op(*arguments),))),))


def exponent_of(x: Variable, depth: int = DEPTH) -> Variable | None:
    """Return `s` if `x` holds entries of ``exp(s)``."""
    if inputs := operands(x, ps.Exp):
        return inputs[0].astype(x.type.dtype)
    source = source_of(x, Trait.SELECTS)
    if source is None or not depth or has_trait(x, Trait.PASSES_ON) or x.owner.nout > 1:
        return None
    exponent = exponent_of(source, depth - 1)
    return None if exponent is None else x.owner.op(exponent, *x.owner.inputs[1:])
