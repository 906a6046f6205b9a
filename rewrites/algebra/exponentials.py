"""Products and powers of exponentials, as one exponential."""

from dataclasses import dataclass, field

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


@dataclass
class Exponential:
    """``scale * exp(sum(multiple * x))``, which is positive in real arithmetic."""

    scale: np.ndarray = field(default_factory=lambda: np.ones(()))
    multiples: dict[Variable, float] = field(default_factory=dict)
    redundant: bool = False  # As written, an exponential appears twice.
    beyond_sign: set[Variable] = field(default_factory=set)

    def exponent(self, dtype: str) -> Variable:
        parts = [
            x.astype(dtype)
            if k == 1
            else constant(np.array(k, dtype)) * x.astype(dtype)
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
    form = _parse(x)
    # A sign alone is 0 on underflow, and nothing else would carry its NaN.
    return form if form and form.beyond_sign == form.multiples.keys() else None


def is_positive(x: Variable) -> bool:
    """Say whether ``x`` is built from exponentials, and positive in real arithmetic."""
    return x.type.dtype in FLOATS and _parse(x) is not None


def _parse(x: Variable) -> Exponential | None:
    form = Exponential()
    stack = [(x, 1.0)]
    for _ in range(MAX_STEPS):
        if not stack:
            limits = np.finfo(x.type.dtype)
            normal = (limits.tiny <= form.scale) & (form.scale <= limits.max)
            return form if form.multiples and normal.all() else None
        part, power = stack.pop()
        if (data := data_of(part)) is not None:
            if data.dtype.kind not in "biuf" or not (data > 0).all():
                return None
            with np.errstate(all="ignore"):
                form.scale = form.scale * data.astype(float) ** power
        elif part.type.dtype != x.type.dtype:
            return None
        elif (exponent := _exponent_of(part)) is not None:
            match operands(exponent, ps.Mul):
                case [k, v] if (
                    exponent.type.dtype in FLOATS
                    and (number := _finite_number(k))
                    and v.type == exponent.type
                ):
                    exponent, power = v, power * number
            known = next((v for v in form.multiples if _same(v, exponent)), exponent)
            form.redundant |= known in form.multiples
            if power != 0:
                form.beyond_sign.add(known)
            form.multiples[known] = form.multiples.get(known, 0) + power
        elif made_by(part, Alloc):
            stack.append((part.owner.inputs[0], power))
        elif inner := _powers_within(part):
            stack += [(base, power * k) for base, k in reversed(inner)]
        else:
            return None
    return None


def _exponent_of(x: Variable) -> Variable | None:
    if inputs := operands(x, ps.Exp):
        return inputs[0]
    if made_by(x, DimShuffle) and (inputs := operands(x.owner.inputs[0], ps.Exp)):
        return x.owner.op(inputs[0])
    return None


def _same(x: Variable, y: Variable) -> bool:
    if made_by(x, DimShuffle) and made_by(y, DimShuffle):
        return x.owner.op == y.owner.op and x.owner.inputs == y.owner.inputs
    return x is y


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
