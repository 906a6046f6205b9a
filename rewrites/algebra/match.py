"""Small matchers for elementwise expressions and constants."""

from math import prod

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.special import LogAddExp, XLog1PY, XLogY
from pytensor.tensor.subtensor import AdvancedSubtensor
from pytensor.tensor.type import DenseTensorType

from shape_infer.facts.ranges import Ranges

FLOATS = ("float32", "float64")
MAX_FACTORS = 32
MAX_USERS = 64
ELEMENTWISE = (Elemwise, LogAddExp, XLog1PY, XLogY)


def made_by(x: Variable, op_class: type | tuple[type, ...]) -> bool:
    return x.owner is not None and isinstance(x.owner.op, op_class)


def operands(x: Variable, kind: type | tuple[type, ...]) -> list[Variable]:
    """Return the inputs if ``x`` is this scalar op applied elementwise, else none."""
    if made_by(x, Elemwise) and isinstance(x.owner.op.scalar_op, kind):
        return list(x.owner.inputs)
    return []


def is_parameter_check(x: Variable) -> bool:
    """Say whether ``x`` passes a check that PyMC may turn into a value of -inf."""
    return made_by(x, CheckAndRaise) and getattr(
        x.owner.op, "can_be_replaced_by_ninf", False
    )


def static_size(x: Variable) -> int | None:
    shape = getattr(x.type, "shape", ())
    return None if None in shape else prod(shape)


def data_of(x: Variable) -> np.ndarray | None:
    """Return the value of a constant, or a view of that of a broadcast constant."""
    steps = []
    while made_by(x, (Alloc, DimShuffle)) and static_size(x) is not None:
        steps.append(x)
        x = x.owner.inputs[0]
    if not (isinstance(x, Constant) and isinstance(x.type, DenseTensorType)):
        return None
    data = np.asarray(x.data)
    for step in reversed(steps):
        op = step.owner.op
        if isinstance(op, DimShuffle):
            data = shuffled(data, op)
        else:
            try:
                data = np.broadcast_to(data, step.type.shape)
            except ValueError:  # The call will raise.
                return None
    return data


def shuffled(data: np.ndarray, op: DimShuffle) -> np.ndarray:
    shape = [1 if axis == "x" else data.shape[axis] for axis in op.new_order]
    return data.transpose(op.shuffle + op.drop).reshape(shape)


def number_of(x: Variable) -> float | None:
    """Return the number in every entry, if ``x`` is such a constant."""
    source = x
    while made_by(source, (Alloc, DimShuffle)):
        source = source.owner.inputs[0]
    if not isinstance(source, Constant):
        return None
    interval = Ranges()(source)
    if not interval.is_point:
        return None
    if interval.low == 0 and (negative := np.signbit(source.data)).any():
        return -0.0 if negative.all() else None
    return interval.low


def constant(data: ArrayLike) -> Variable:
    """Return a constant of exactly this dtype; a Python float stays 64 bits wide."""
    array = np.asarray(data)
    return pt.constant(array, dtype=array.dtype.name)


def gathered(x: Variable) -> tuple[Variable, Variable] | None:
    """Return ``(a, index)`` if ``x`` is ``a[index]`` with one array of integers."""
    if made_by(x, AdvancedSubtensor) and x.owner.op.idx_list == (0,):
        a, index = x.owner.inputs
        if index.type.dtype != "bool":
            return a, index
    return None


def negated(x: Variable) -> Variable | None:
    """Return ``y`` if ``x`` is ``-y`` or ``-1 * y``, in the same shape and dtype."""
    match operands(x, (ps.Neg, ps.Mul)):
        case [y] if operands(x, ps.Neg):
            return y
        case [sign, y] if number_of(sign) == -1 and y.type == x.type:
            return y
    return None


def squared(x: Variable) -> Variable | None:
    """Return ``y`` if ``x`` is its square."""
    match operands(x, (ps.Sqr, ps.Pow, ps.Mul)):
        case [y] if operands(x, ps.Sqr):
            return y
        case [y, two] if operands(x, ps.Pow) and number_of(two) == 2:
            return y if y.type == x.type else None
        case [y, other] if operands(x, ps.Mul) and y is other:
            return y
    return None


def factors(x: Variable) -> list[tuple[Variable, int]]:
    """Flatten a product of floats into its factors, with power 1 or -1."""
    found: list[tuple[Variable, int]] = []
    stack = [(x, 1)]
    while stack:
        part, power = stack.pop()
        inputs = operands(part, (ps.Mul, ps.TrueDiv))
        if (
            not inputs
            or part.type.dtype not in FLOATS
            or squared(part) is not None
            or len(found) + len(stack) > MAX_FACTORS
        ):
            found.append((part, power))
        elif operands(part, ps.Mul):
            stack += [(factor, power) for factor in reversed(inputs)]
        else:
            stack += [(inputs[1], -power), (inputs[0], power)]
    return found


def product(parts: list[tuple[Variable, int]]) -> Variable:
    """Undo `factors`."""
    above = [part for part, power in parts if power == 1] or [constant(np.int8(1))]
    below = [part for part, power in parts if power == -1]
    result = above[0] if len(above) == 1 else pt.mul(*above)
    for part in below:
        result = result / part
    return result


def total(parts: list[Variable]) -> Variable:
    return parts[0] if len(parts) == 1 else pt.add(*parts)


def precision_of(summation: Apply) -> str:
    """Return the dtype in which the terms of a sum may be weighted."""
    dtypes = {x.type.dtype for x in (*summation.inputs, summation.out)}
    return "float32" if dtypes == {"float32"} else summation.op.acc_dtype


def is_in_a_branch(x: Variable, fgraph: FunctionGraph) -> bool:
    """Say whether a switch that differs by position may discard entries of ``x``.

    PyTensor keeps their NaN out of the gradient only if no gather lies between the two.
    """
    seen, stack = {x}, [x]
    while stack and len(seen) < MAX_USERS:
        for user, position in fgraph.clients[stack.pop()]:
            if (
                user.op == pt.switch
                and position
                and not all(user.inputs[0].type.broadcastable)
            ):
                return True
            if isinstance(user.op, Elemwise | DimShuffle):
                stack += [out for out in user.outputs if out not in seen]
                seen.update(user.outputs)
    return False
