"""Statistics of the data as constants, in the precision of the sum that reads them."""

import numpy as np
from pytensor import config
from pytensor.graph import Apply, Variable

from rewrites.engine.matching import constant


def precision_of(summation: Apply) -> str:
    """Return the dtype in which the terms of a sum may be weighted."""
    dtypes = {x.type.dtype for x in (*summation.inputs, summation.out)}
    return "float32" if dtypes == {"float32"} else summation.op.acc_dtype


def precision_of_statistics(dtype: str) -> str:
    """Statistics are doubles, unless all is to be single, as JAX then insists."""
    return "float32" if dtype == config.floatX == "float32" else "float64"


def statistic(values: np.ndarray, dtype: str) -> Variable:
    """Return a constant of this dtype if that holds the values, and else of doubles."""
    with np.errstate(all="ignore"):
        narrow = np.ascontiguousarray(values, dtype)
        fits = dtype == "float64" or np.allclose(narrow, values, rtol=1e-6, atol=1e-30)
    return constant(narrow if fits else np.asarray(values, float))


def weighted(weight: np.ndarray, x: Variable, dtype: str) -> Variable:
    """Return ``weight * x``, with a scalar for a weight that is the same in each row.

    A narrower dtype than the sum's would wrap or round, and a wider one would widen the
    gradient.
    """
    if is_uniform := x.type.shape[0] != 1 and (weight == weight[0]).all():
        weight = weight[:1]
    factor = statistic(weight.reshape(-1, *[1] * (x.type.ndim - 1)), dtype)
    x = x.astype(factor.dtype)
    return x if is_uniform and weight[0] == 1 else factor * x
