"""The operations that NumPy and PyTensor spell differently, once in each."""

import numpy as np
import pytensor.tensor as pt
import scipy.linalg
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import ifelse

import rewrites
from tests.support import scan


def set_at(x, index, y):
    result = np.array(x)
    result[index] = y
    return result


def softmax(x, axis):
    if not x.shape[axis]:
        raise Unspecified  # PyTensor 3.3 refuses it, as SciPy does.
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def inc_at(x, index, y):
    # Scatter through flat positions, so that plain indexing does all the checking.
    positions = np.arange(x.size).reshape(x.shape)[index]
    result = x.flatten()
    np.add.at(result, np.ravel(positions), np.broadcast_to(y, positions.shape).ravel())
    return result.reshape(x.shape)


def numpy_fold(step, rows, state, *others):
    states = np.empty((len(rows), *np.shape(state)))
    for k, row in enumerate(rows):
        states[k] = np.broadcast_to(step(row, state, *others), states.shape[1:])
        state = states[k]
    return states


def numpy_map(step, rows):
    shape = np.shape(step(np.zeros(rows.shape[1:])))
    return np.array([step(row) for row in rows]).reshape(len(rows), *shape)


def numpy_batched(function, signature, *arguments):
    if any(np.size(argument) == 0 for argument in arguments):
        raise Unspecified
    return np.vectorize(function, signature=signature)(*arguments)


class Unspecified(Exception):
    """NumPy has no answer to judge by, so the call is left out."""


def packed(function, *arguments):
    inputs = [argument.type() for argument in arguments]
    return OpFromGraph(inputs, [function(*inputs)])(*arguments)


def positive_definite(xp):
    return lambda a: a @ a.mT + xp.eye(a.shape[-2])


NUMPY = {
    "xp": np,
    "np": np,
    "s_": np.s_,
    "alloc": lambda value, *shape: np.broadcast_to(value, shape),
    "real": lambda x: np.asarray(x, dtype="float64"),
    "set_at": set_at,
    "inc_at": inc_at,
    "fold": numpy_fold,
    "map_rows": numpy_map,
    "lazy": lambda test, first, second: first() if test else second(),
    "packed": lambda function, *arguments: function(*arguments),
    "batched": numpy_batched,
    "spd": positive_definite(np),
    "kron": np.kron,
    "block_diag": scipy.linalg.block_diag,
    "convolve": np.convolve,
    "softmax": softmax,
}

PYTENSOR = {
    "xp": pt,
    "np": np,
    "s_": np.s_,
    "alloc": pt.alloc,
    "real": lambda x: pt.cast(x, "float64"),
    "set_at": lambda x, index, y: pt.set_subtensor(x[index], y),
    "inc_at": lambda x, index, y: pt.inc_subtensor(x[index], y),
    "fold": lambda step, rows, state, *others: scan(
        lambda row, old, *rest: pt.specify_shape(step(row, old, *rest), old.type.shape),
        sequences=[rows],
        outputs_info=[state],
        non_sequences=list(others),
    ),
    "map_rows": lambda step, rows: scan(step, sequences=[rows]),
    "lazy": lambda test, first, second: ifelse(test, first(), second()),
    "packed": packed,
    "batched": lambda function, signature, *arguments: pt.vectorize(
        function, signature=signature
    )(*arguments),
    "spd": positive_definite(pt),
    "kron": pt.linalg.kron,
    "block_diag": pt.linalg.block_diag,
    "convolve": pt.signal.convolve1d,
    "softmax": pt.special.softmax,
    "grad": rewrites.grad,
}
