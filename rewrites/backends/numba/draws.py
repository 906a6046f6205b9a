"""Random variables in NumPy, with the draws that numba gives for the same generator.

numba takes most of a second to compile each kind. PyTensor's own Python code is no
substitute: it goes through SciPy, which is slow and takes other bits from the stream.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from math import prod
from operator import iadd, imul
from typing import Any

import numba
import numpy as np
import pytensor.tensor.random.basic as rv
from numpy.random import Generator
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.utils import custom_rng_deepcopy

type Size = tuple[int, ...]
type Array = np.ndarray


class _StandardNormal:
    """numba draws the same numbers twice as fast, which pays once there are very many."""

    LARGE, HOT = 10_000, 10**8

    def __init__(self) -> None:
        self.drawn = 0  # In large arrays, by any function.
        self.compiled = numba.njit(lambda rng, count: rng.standard_normal(count))

    def __call__(self, rng: Generator, size: Size) -> Array:
        if (count := prod(size)) >= self.LARGE:
            self.drawn += count
            if self.drawn > self.HOT:
                return self.compiled(rng, count).reshape(size)
        return rng.standard_normal(size)


_standard_normal = _StandardNormal()


def _method(name: str) -> Callable[..., Array]:
    return lambda rng, size, *parameters: getattr(rng, name)(*parameters, size=size)


def _placed(standard: Array, loc: Array, scale: Array) -> Array:
    """In place, as further large arrays would take longer than the drawing."""
    return iadd(imul(standard, scale), loc)


def _normal(rng: Generator, size: Size, loc: Array, scale: Array) -> Array:
    return _placed(_standard_normal(rng, size), loc, scale)


def _half_normal(rng: Generator, size: Size, loc: Array, scale: Array) -> Array:
    noise = _standard_normal(rng, size)
    return _placed(np.abs(noise, out=noise), loc, scale)


def _log_normal(rng: Generator, size: Size, mu: Array, sigma: Array) -> Array:
    normal = _normal(rng, size, mu, sigma)
    return np.exp(normal, out=normal)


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
    rv.NormalRV: _normal,
    rv.HalfNormalRV: _half_normal,
    rv.LogNormalRV: _log_normal,
    rv.CauchyRV: lambda rng, n, *place: _placed(rng.standard_cauchy(n), *place),
    rv.StudentTRV: lambda rng, n, df, *place: _placed(rng.standard_t(df, n), *place),
    rv.ExponentialRV: lambda rng, n, scale: imul(rng.standard_exponential(n), scale),
    rv.GammaRV: lambda rng, n, shape, scale: imul(rng.standard_gamma(shape, n), scale),
    rv.InvGammaRV: lambda rng, n, shape, scale: scale / rng.standard_gamma(shape, n),
    rv.ParetoRV: lambda rng, n, b, scale: scale * (1 - rng.random(n)) ** (-1 / b),
    rv.UniformRV: lambda rng, n, low, high: _placed(rng.random(n), low, high - low),
    rv.BernoulliRV: lambda rng, n, p: ~(p < rng.random(n)),
    rv.CategoricalRV: _categorical,
    rv.DirichletRV: _dirichlet,
    rv.MvNormalRV: _multivariate_normal,
    rv.NegBinomialRV: _method("negative_binomial"),
}
_DRAWS |= {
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
    dtype = np.dtype(node.outputs[1].type.dtype)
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
            result = np.asarray(_DRAWS[type(op)](own, batch, *given), dtype)
            if result.shape[:rank] == batch:
                return own, result
        return otherwise()(core_shape, rng, size, *parameters)

    return drawn if type(op) in _DRAWS else performed
