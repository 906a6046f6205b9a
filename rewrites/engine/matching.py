"""Taking elementwise expressions apart, and putting them together."""

from math import prod

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph import Variable
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.subtensor import AdvancedSubtensor

from rewrites.engine.patterns import Pattern

#: The factors of a product, each with the power 1 or -1.
type Factors = list[tuple[Variable, int]]

FLOATS = ("float32", "float64")
MAX_FACTORS = 32

_NEGATION, _SQUARE = (Pattern(op(pt.vector("x"))) for op in (pt.neg, pt.sqr))


def made_by(x: Variable, op_class: type | tuple[type, ...]) -> bool:
    return x.owner is not None and isinstance(x.owner.op, op_class)


def operands(x: Variable, kind: type | tuple[type, ...]) -> list[Variable]:
    """Return the inputs if ``x`` is this scalar op applied elementwise, else none."""
    if made_by(x, Elemwise) and isinstance(x.owner.op.scalar_op, kind):
        return list(x.owner.inputs)
    return []


def elementwise_operands(x: Variable) -> list[Variable] | None:
    """Return the inputs of an `Elemwise` of one output, as a step of a `Walk`."""
    return x.owner.inputs if made_by(x, Elemwise) and x.owner.nout == 1 else None


def is_parameter_check(x: Variable) -> bool:
    """Say whether ``x`` passes a check that PyMC may turn into a value of -inf."""
    return getattr(x.owner_op, "can_be_replaced_by_ninf", False)


def static_size(x: Variable) -> int | None:
    shape = getattr(x.type, "shape", ())
    return None if None in shape else prod(shape)


def constant(data: ArrayLike, dtype: str | None = None) -> Variable:
    """Return a constant of this dtype or the array's; a Python float stays 64 bits."""
    array = np.asarray(data, dtype)
    return pt.constant(array, dtype=array.dtype.name)


def gathered(x: Variable | None) -> tuple[Variable, Variable] | None:
    """Return ``(a, index)`` if ``x`` is ``a[index]`` with one array of integers."""
    if x is not None and made_by(x, AdvancedSubtensor) and x.owner.op.idx_list == (0,):
        a, index = x.owner.inputs
        if index.type.dtype != "bool":
            return a, index
    return None


def negated(x: Variable) -> Variable | None:
    return _NEGATION.match(x).get("x")


def squared(x: Variable) -> Variable | None:
    return _SQUARE.match(x).get("x")


def factors(x: Variable) -> Factors:
    """Flatten a product of floats. A square is one factor."""
    found: Factors = []
    stack = [(x, 1)]
    while stack:
        part, power = stack.pop()
        inputs = operands(part, (ps.Mul, ps.TrueDiv))
        if (
            not inputs
            or part.type.dtype not in FLOATS
            or (part.owner.op == pt.mul and inputs == [inputs[0]] * 2)
            or len(found) + len(stack) > MAX_FACTORS
        ):
            found.append((part, power))
        elif operands(part, ps.Mul):
            stack += [(factor, power) for factor in reversed(inputs)]
        else:
            stack += [(inputs[1], -power), (inputs[0], power)]
    return found


def product(parts: Factors) -> Variable:
    """Undo `factors`."""
    above = [part for part, power in parts if power == 1] or [constant(np.int8(1))]
    below = [part for part, power in parts if power == -1]
    result = above[0] if len(above) == 1 else pt.mul(*above)
    for part in below:
        result = result / part
    return result


def total(parts: list[Variable]) -> Variable:
    return parts[0] if len(parts) == 1 else pt.add(*parts)
