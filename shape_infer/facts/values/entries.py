"""The entries of shape vectors and other small integer tensors, as sizes and claims."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.basic import (
    Alloc,
    ARange,
    Join,
    MakeVector,
)
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    unflatten_index_variables,
)

from shape_infer.facts.known import Knowledge, is_small
from shape_infer.facts.traits import Trait, source_of
from shape_infer.probes import limits_of
from shape_infer.sizes import (
    FALSE,
    TRUE,
    Assumptions,
    Claim,
    SizeLike,
    eq,
    maximum,
    minimum,
    ne,
    rough_bounds,
    select,
)


def as_size(entry: Any) -> SizeLike:
    return select(entry, 1, 0) if isinstance(entry, Claim | bool) else entry


def as_claim(entry: Any) -> Claim:
    if isinstance(entry, bool):
        return TRUE if entry else FALSE
    return entry if isinstance(entry, Claim) else ne(entry, 0)


def _on_sizes(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *entries: function(*map(as_size, entries))


def _chained(function: Callable[..., Any], convert: Callable[..., Any]) -> Any:
    return lambda *entries: reduce(function, map(convert, entries))


_ARITHMETIC: dict[type, Callable[..., Any]] = {
    ps.Add: _chained(operator.add, as_size),
    ps.Mul: _chained(operator.mul, as_size),
    ps.Sub: _on_sizes(operator.sub),
    ps.Neg: _on_sizes(operator.neg),
    ps.IntDiv: _on_sizes(lambda a, b: 0 if b == 0 else a // b),
    ps.Mod: _on_sizes(lambda a, b: 0 if b == 0 else a % b),
    ps.Sqr: _on_sizes(lambda a: a * a),
    ps.Abs: _on_sizes(lambda a: maximum(a, -a)),
    ps.Sign: _on_sizes(lambda a: minimum(maximum(a, -1), 1)),
    ps.Minimum: _on_sizes(minimum),
    ps.Maximum: _on_sizes(maximum),
    ps.Clip: _on_sizes(lambda a, low, high: select(a < low, low, minimum(a, high))),
    ps.LT: _on_sizes(operator.lt),
    ps.LE: _on_sizes(operator.le),
    ps.GT: _on_sizes(operator.gt),
    ps.GE: _on_sizes(operator.ge),
    ps.EQ: _on_sizes(eq),
    ps.NEQ: _on_sizes(ne),
    ps.Switch: lambda test, a, b: select(as_claim(test), as_size(a), as_size(b)),
    ps.Cast: lambda a: a,
    ps.Identity: lambda a: a,
    ps.Second: lambda _, a: a,
}
# On integers these ops work bit by bit, so they are followed for booleans only.
_LOGIC: dict[type, Callable[..., Any]] = {
    ps.AND: _chained(operator.and_, as_claim),
    ps.OR: _chained(operator.or_, as_claim),
    ps.Invert: lambda a: ~as_claim(a),
}


def fits(size: SizeLike, dtype: str) -> bool:
    """Say whether a dtype holds every value of a size, so that nothing wraps round."""
    if dtype == "int64":
        return True
    least, greatest = (0, None) if dtype == "uint64" else limits_of(dtype)

    def holds(low: int | None, high: int | None) -> bool:
        return (low is not None and least is not None and least <= low) and (
            greatest is None or (high is not None and high <= greatest)
        )

    return holds(*rough_bounds(size)) or holds(*Assumptions().bounds(size))


def entries_of(
    variable: Variable, shape: tuple[Any, ...], inference: Knowledge
) -> np.ndarray | None:
    """Return the entries of a small integer tensor where they follow from its inputs."""
    if not is_small(variable, shape):
        return None
    if isinstance(variable, Constant):
        result = np.asarray(variable.data).astype(object)
    elif variable.owner is None or len(variable.owner.outputs) > 1:
        return None
    else:
        try:
            result = _evaluate(variable.owner, shape, inference)
            if result is not None:
                result = _array(result).reshape(shape)
        except (ValueError, IndexError):
            return None  # The node is invalid, and its obligations say so.
    if result is None:
        return None
    dtype = variable.type.dtype
    result = _map(as_claim if dtype == "bool" else as_size, result)
    exact = dtype == "bool" or all(fits(entry, dtype) for entry in result.flat)
    return result if exact else None


def _evaluate(node: Apply, shape: tuple[int, ...], inference: Knowledge) -> Any:
    op = node.op
    if isinstance(op, Shape | Shape_i):
        lengths = inference.shape(node.inputs[0])
        return lengths[op.i] if isinstance(op, Shape_i) else np.array(lengths, object)
    if isinstance(op, Sum) and not shape and node.inputs[0].type.dtype == "bool":
        return inference.count(node.inputs[0])
    first = inference.entries(node.inputs[0]) if node.inputs else None
    if source_of(node.out, Trait.KEEPS_ORDER) is not None:
        return first
    if isinstance(op, Alloc):
        return None if first is None else np.broadcast_to(first, shape)
    inputs: list[Any] = [inference.entries(variable) for variable in node.inputs]
    if any(entries is None for entries in inputs):
        return None
    match op:
        case Elemwise() | ps.ScalarOp():
            function = _scalar_function(getattr(op, "scalar_op", op), node)
            return function and _map(function, *inputs)
        case CAReduce():
            function = _scalar_function(op.scalar_op, node)
            if function is None or not inputs[0].size:
                return None
            return _reduce(function, inputs[0], op.axis)
        case CumOp():
            sizes = _map(as_size, inputs[0])
            return (np.cumsum if op.mode == "add" else np.cumprod)(sizes, op.axis)
        case DimShuffle():
            return inputs[0].transpose(op.shuffle + op.drop)
        case MakeVector():
            return np.array([entries[()] for entries in inputs], object)
        case Join():
            return np.concatenate(inputs, op.axis)
        case ARange():
            start, _, step = (as_size(entries[()]) for entries in inputs)
            return np.array([start + k * step for k in range(shape[0])], object)
        case Subtensor() | AdvancedSubtensor():
            index = _constant_index(op, node.inputs[1:], inputs[1:])
            return None if index is None else inputs[0][index]
        case IncSubtensor() | AdvancedIncSubtensor() if op.set_instead_of_inc:
            index = _constant_index(op, node.inputs[2:], inputs[2:])
            if index is None:
                return None
            result = inputs[0].copy()
            result[index] = inputs[1] if inputs[1].ndim else inputs[1][()]
            return result
    return None


def _scalar_function(op: ps.ScalarOp, node: Apply) -> Callable[..., Any] | None:
    is_boolean = node.outputs[0].type.dtype == "bool"
    return _ARITHMETIC.get(type(op)) or (_LOGIC.get(type(op)) if is_boolean else None)


def _constant_index(op: Any, variables: list[Variable], entries: list[Any]) -> Any:
    if not all(type(entry) is int for array in entries for entry in array.flat):
        return None
    if any(variable.type.dtype == "bool" for variable in variables):
        return None
    arrays = [array.astype(int) if array.ndim else array[()] for array in entries]
    return unflatten_index_variables(arrays, op.idx_list)


def _array(value: Any) -> np.ndarray:
    if isinstance(value, np.ndarray):
        return value
    result = np.empty((), object)
    result[()] = value
    return result


def _map(function: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    return _array(np.frompyfunc(function, len(arrays), 1)(*arrays))


def _reduce(function: Callable[..., Any], array: np.ndarray, axes: Any) -> np.ndarray:
    binary = np.frompyfunc(function, 2, 1)
    for axis in sorted(range(array.ndim) if axes is None else axes, reverse=True):
        array = _array(binary.reduce(array, axis))
    return array
