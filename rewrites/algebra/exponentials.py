"""Products and powers of exponentials, as one exponential."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle

from rewrites.algebra.match import (
    FLOATS,
    constant,
    data_of,
    made_by,
    number_of,
    operands,
    total,
)

MAX_STEPS = 64
POWERS = {ps.Sqr: 2.0, ps.Sqrt: 0.5, ps.Reciprocal: -1.0, ps.Abs: 1.0, ps.Sign: 0.0}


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

    scale: np.ndarray = field(default_factory=lambda: np.ones(()))
    multiples: dict[Exponent, float] = field(default_factory=dict)
    redundant: bool = False  # As written, an exponential appears twice.
    beyond_sign: set[Exponent] = field(default_factory=set)

    def exponent(self, dtype: str) -> Variable:
        parts = [
            x.built(dtype) if k == 1 else constant(np.array(k, dtype)) * x.built(dtype)
            for x, k in self.multiples.items()
            if k != 0
        ]
        return total(parts or [constant(np.zeros((), dtype))])

    def logarithm(self, dtype: str) -> Variable:
        if (self.scale == 1).all():
            return self.exponent(dtype)
        return constant(np.log(self.scale).astype(dtype)) + self.exponent(dtype)

    def value(self, dtype: str) -> Variable:
        value = pt.exp(self.exponent(dtype))
        if (self.scale == 1).all():
            return value
        return constant(self.scale.astype(dtype)) * value


def as_exponential(x: Variable) -> Exponential | None:
    """Match a product of powers of positive data and at least one exponential."""
    return product_as_exponential([(x, 1)])


def product_as_exponential(
    powers: Sequence[tuple[Variable, int]],
) -> Exponential | None:
    """Match the product of some variables of one dtype, each to its power."""
    form = _parse(powers)
    # A sign alone is 0 on underflow, and nothing else would carry its NaN.
    return form if form and form.beyond_sign == form.multiples.keys() else None


def is_positive(x: Variable) -> bool:
    """Say whether ``x`` is built from exponentials, and positive in real arithmetic."""
    return x.type.dtype in FLOATS and _parse([(x, 1)]) is not None


def _parse(powers: Sequence[tuple[Variable, int]]) -> Exponential | None:
    form, dtype = Exponential(), powers[0][0].type.dtype
    stack = [(x, float(power)) for x, power in reversed(powers)]
    for _ in range(MAX_STEPS):
        if not stack:
            limits = np.finfo(dtype)
            normal = (limits.tiny <= form.scale) & (form.scale <= limits.max)
            return form if form.multiples and normal.all() else None
        part, power = stack.pop()
        if (data := data_of(part)) is not None:
            if data.dtype.kind not in "biuf" or not (data > 0).all():
                return None
            with np.errstate(all="ignore"):
                form.scale = form.scale * data.astype(float) ** power
        elif part.type.dtype != dtype:
            return None
        elif found := _exponent_of(part):
            exponent, power = found[0], power * found[1]
            form.redundant |= exponent in form.multiples
            if power != 0:
                form.beyond_sign.add(exponent)
            form.multiples[exponent] = form.multiples.get(exponent, 0) + power
        elif made_by(part, Alloc):
            stack.append((part.owner.inputs[0], power))
        elif inner := _powers_within(part):
            stack += [(base, power * k) for base, k in reversed(inner)]
        else:
            return None
    return None


def _exponent_of(x: Variable) -> tuple[Exponent, float] | None:
    """Match ``exp(multiple * exponent)``, with a dimshuffle inside or outside."""
    outer = _unshuffled(x)
    if not (inputs := operands(outer.variable, ps.Exp)):
        return None
    [exponent], multiple = inputs, 1.0
    if outer.shuffle:
        return Exponent(exponent, outer.shuffle), multiple
    match operands(exponent, ps.Mul):
        case [k, v] if (
            exponent.type.dtype in FLOATS
            and (number := _finite_number(k))
            and v.type == exponent.type
        ):
            exponent, multiple = v, number
    return _unshuffled(exponent), multiple


def _unshuffled(x: Variable) -> Exponent:
    if made_by(x, DimShuffle):
        return Exponent(x.owner.inputs[0], x.owner.op)
    return Exponent(x, None)


def _powers_within(x: Variable) -> list[tuple[Variable, float]]:
    if inputs := operands(x, ps.Mul):
        return [(factor, 1.0) for factor in inputs]
    if inputs := operands(x, ps.TrueDiv):
        return [(inputs[0], 1.0), (inputs[1], -1.0)]
    if inputs := operands(x, tuple(POWERS)):
        return [(inputs[0], POWERS[type(x.owner.op.scalar_op)])]
    if (inputs := operands(x, ps.Pow)) and (power := _finite_number(inputs[1])):
        return [(inputs[0], power)]
    return []


def _finite_number(x: Variable) -> float | None:
    number = number_of(x)
    return number if number is not None and np.isfinite(number) else None
