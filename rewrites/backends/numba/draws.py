"""Random variables in NumPy, with the draws that numba gives for the same generator.

numba takes most of a second to compile each kind. PyTensor's own Python code is no
substitute: it goes through SciPy, which is slow and takes other bits from the stream.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor.random.basic as rv
from numpy.random import Generator
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.utils import custom_rng_deepcopy

type Size = tuple[int, ...]
type Array = np.ndarray


def _method(name: str) -> Callable[..., Array]:
    return lambda rng, size, *parameters: getattr(rng, name)(*parameters, size=size)


def _categorical(rng: Generator, size: Size, p: Array) -> Array:
    bounds, points = np.cumsum(p, axis=-1), rng.random(size)
    if bounds.size == bounds.shape[-1]:
        return np.searchsorted(bounds.ravel(), points)
    return (bounds < points[..., None]).sum(axis=-1)


def _dirichlet(rng: Generator, size: Size, alpha: Array) -> Array:
    parts = rng.standard_gamma(alpha, size + alpha.shape[-1:])
    return parts / parts.sum(axis=-1, keepdims=True)


def _multivariate_normal(rng: Generator, size: Size, mean: Array, cov: Array) -> Array:
    factor = np.linalg.cholesky(cov)
    noise = rng.standard_normal(size + cov.shape[-1:])
    if factor.size == factor.shape[-1] ** 2:
        return mean + noise @ factor.reshape(factor.shape[-2:]).T
    return mean + (factor @ noise[..., None])[..., 0]


#: Each takes a generator, the shape of the batch, and the parameters. One that refuses
#: its parameters does so before it draws.
_DRAWS: dict[type, Callable[..., Array]] = {
    rv.NormalRV: lambda rng, n, loc, scale: loc + scale * rng.standard_normal(n),
    rv.HalfNormalRV: lambda rng, n, loc, scale: (
        loc + scale * abs(rng.standard_normal(n))
    ),
    rv.LogNormalRV: lambda rng, n, mu, sigma: np.exp(
        mu + sigma * rng.standard_normal(n)
    ),
    rv.CauchyRV: lambda rng, n, loc, scale: loc + scale * rng.standard_cauchy(n),
    rv.StudentTRV: lambda rng, n, df, loc, scale: loc + scale * rng.standard_t(df, n),
    rv.ExponentialRV: lambda rng, n, scale: scale * rng.standard_exponential(n),
    rv.GammaRV: lambda rng, n, shape, scale: scale * rng.standard_gamma(shape, n),
    rv.InvGammaRV: lambda rng, n, shape, scale: scale / rng.standard_gamma(shape, n),
    rv.ParetoRV: lambda rng, n, b, scale: scale * (1 - rng.random(n)) ** (-1 / b),
    rv.UniformRV: lambda rng, n, low, high: low + (high - low) * rng.random(n),
    rv.BernoulliRV: lambda rng, n, p: ~(p < rng.random(n)),
    rv.CategoricalRV: _categorical,
    rv.DirichletRV: _dirichlet,
    rv.MvNormalRV: _multivariate_normal,
    rv.NegBinomialRV: _method("negative_binomial"),
} | {
    type(op): _method(op.name)
    for op in (
        *(rv.beta, rv.binomial, rv.geometric, rv.gumbel, rv.laplace, rv.logistic),
        *(rv.multinomial, rv.poisson, rv.triangular, rv.vonmises, rv.wald, rv.weibull),
        rv.integers,
    )
}


def is_known(op: RandomVariable) -> bool:
    in_table = type(op) in _DRAWS and getattr(op, "method", "cholesky") == "cholesky"
    return in_table or _has_only_perform(op)


def _has_only_perform(op: RandomVariable) -> bool:
    """numba, too, would run this one in Python."""
    dispatch = numba_core_rv_funcify.dispatch
    return dispatch(type(op)) is dispatch(object)


def step(node: Apply, otherwise: Callable[[], Callable]) -> Callable:
    """`otherwise` makes the step for parameters that NumPy refuses, and numba may not."""
    op, otherwise = node.op.core_op, cache(otherwise)
    dtype, draw = np.dtype(node.outputs[1].type.dtype), _DRAWS.get(type(op))
    rank = node.outputs[1].type.ndim - op.ndim_supp
    # Small integers would wrap around, and their functions be of low precision.
    is_real = dtype.kind == "f" and any(
        v.type.dtype != "float64" for v in node.inputs[3:]
    )

    def performed(core_shape: Array, *values: Any) -> tuple[Generator, Array]:
        storage: list[list[Any]] = [[None], [None]]
        op.perform(node, values, storage)
        return storage[0][0], storage[1][0]

    @np.errstate(all="ignore")
    def drawn(core_shape: Array, rng: Generator, size: Any, *parameters: Array) -> Any:
        if size is None:
            batch = np.broadcast_shapes(*(x.shape[:rank] for x in parameters))
        else:
            batch = tuple(size.tolist())
        own = rng if op.inplace else custom_rng_deepcopy(rng)
        given = [x.astype(float) for x in parameters] if is_real else parameters
        with suppress(ValueError):
            result = np.asarray(draw(own, batch, *given), dtype)
            if result.shape[:rank] == batch:
                return own, result
        return otherwise()(core_shape, rng, size, *parameters)

    return drawn if draw else performed
