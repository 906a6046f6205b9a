"""Products and powers of exponentials, as one exponential."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, Factors, constant, made_by, operands, total
from rewrites.engine.patterns import Pattern

MAX_STEPS = 64
POWERS = {ps.Sqr: 2.0, ps.Sqrt: 0.5, ps.Reciprocal: -1.0, ps.Abs: 1.0, ps.Sign: 0.0}
_MULTIPLE = Pattern(pt.vector("k") * pt.vector("v"))


class Exponent(NamedTuple):
    """A variable as it is broadcast. Matching builds no node: most matches fail."""

    variable: Variable
    shuffle: DimShuffle | None

    def built(self, dtype: str) -> Variable:
        x = self.shuffle(self.variable) if self.shuffle else self.variable
        return x.astype(dtype)


@dataclass
class Exponential:
    """``scale * exp(sum(multiple * x))``, which is positive in real arithmetic."""

    dtype: str
    scale: np.ndarray = field(default_factory=lambda: np.ones(()))
    multiples: dict[Exponent, float] = field(default_factory=dict)
    redundant: bool = False  # As written, an exponential appears twice.
    beyond_sign: set[Exponent] = field(default_factory=set)

    def exponent(self) -> Variable:
        parts = [
            x.built(self.dtype)
            if k == 1
            else constant(k, self.dtype) * x.built(self.dtype)
            for x, k in self.multiples.items()
            if k != 0
        ]
        return total(parts or [constant(0, self.dtype)])

    def logarithm(self) -> Variable:
        if (self.scale == 1).all():
            return self.exponent()
        return constant(np.log(self.scale), self.dtype) + self.exponent()

    def value(self) -> Variable:
        value = pt.exp(self.exponent())
        return (
            value
            if (self.scale == 1).all()
            else constant(self.scale, self.dtype) * value
        )


def as_exponential(powers: Factors, facts: Evidence) -> Exponential | None:
    """Match a product of powers of positive data and at least one exponential."""
    form = _parse(powers, facts)
    # A sign alone is 0 on underflow, and nothing else would carry its NaN.
    return form if form and form.beyond_sign == form.multiples.keys() else None


def is_positive(x: Variable, facts: Evidence) -> bool:
    """Say whether ``x`` is built from exponentials, and positive in real arithmetic."""
    return _parse([(x, 1)], facts) is not None


def _parse(powers: Factors, facts: Evidence) -> Exponential | None:
    if (dtype := powers[0][0].type.dtype) not in FLOATS:
        return None
    form, stack = Exponential(dtype), [(x, float(k)) for x, k in reversed(powers)]
    for _ in range(MAX_STEPS):
        if not stack:
            limits = np.finfo(dtype)
            normal = (limits.tiny <= form.scale) & (form.scale <= limits.max)
            return form if form.multiples and normal.all() else None
        part, power = stack.pop()
        if (data := facts.data(part)) is not None:
            if data.dtype.kind not in "biuf" or not (data > 0).all():
                return None
            with np.errstate(all="ignore"):
                form.scale = form.scale * data.astype(float) ** power
        elif part.type.dtype != dtype:
            return None
        elif found := _exponent_of(part, facts):
            exponent, power = found[0], power * found[1]
            form.redundant |= exponent in form.multiples
            if power != 0:
                form.beyond_sign.add(exponent)
            form.multiples[exponent] = form.multiples.get(exponent, 0) + power
        elif made_by(part, Alloc):
            stack.append((part.owner.inputs[0], power))
        elif inner := _powers_within(part, facts):
            stack += [(base, power * k) for base, k in reversed(inner)]
        else:
            return None
    return None


def _exponent_of(x: Variable, facts: Evidence) -> tuple[Exponent, float] | None:
    """Match ``exp(multiple * exponent)``, with a dimshuffle inside or outside."""
    outer = _unshuffled(x)
    if not (inputs := operands(outer.variable, ps.Exp)):
        return None
    [exponent] = inputs
    if outer.shuffle:
        return Exponent(exponent, outer.shuffle), 1
    for found in _MULTIPLE.matches(exponent.owner) if exponent.owner else ():
        multiple, v = _finite_number(found["k"], facts), found["v"]
        if multiple and v.type == exponent.type and v.dtype in FLOATS:
            return _unshuffled(v), multiple
    return _unshuffled(exponent), 1


def _unshuffled(x: Variable) -> Exponent:
    if made_by(x, DimShuffle):
        return Exponent(x.owner.inputs[0], x.owner.op)
    return Exponent(x, None)


def _powers_within(x: Variable, facts: Evidence) -> list[tuple[Variable, float]]:
    if inputs := operands(x, ps.Mul):
        return [(factor, 1.0) for factor in inputs]
    if inputs := operands(x, ps.TrueDiv):
        return [(inputs[0], 1.0), (inputs[1], -1.0)]
    if inputs := operands(x, tuple(POWERS)):
        return [(inputs[0], POWERS[type(x.owner.op.scalar_op)])]
    if (inputs := operands(x, ps.Pow)) and (power := _finite_number(inputs[1], facts)):
        return [(inputs[0], power)]
    return []


def _finite_number(x: Variable, facts: Evidence) -> float | None:
    number = facts.number(x)
    return number if number is not None and np.isfinite(number) else None
