"""Errors against extended precision, beside those of stock's way in the same dtype."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from tests.rewrites.rules.linalg.support import gaussian, ours, stock
from tests.support import PYTHON

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).eps > 1e-18, reason="it needs extended precision"
)
N = 48
rng = np.random.default_rng(0)
POINTS = np.sort(rng.uniform(0, 10, N)).astype("float32")
POINTS[5:8] = POINTS[4]
Y, LOADINGS = (rng.normal(size=s).astype("float32") for s in (N, (N, 3)))
LEFT, RIGHT = (np.float32(x[:, None] - x) ** 2 for x in map(np.arange, (6.0, 8.0)))
FIRST, EYE = np.arange(N) == 0, np.eye(N, dtype="float32")


def process(np_, p):
    if np_ is pt:
        return (
            p[0] * pm.gp.cov.ExpQuad(1, p[1])(POINTS[:, None].astype(p.dtype))
            + p[2] * EYE
        )
    x = POINTS.astype(np.longdouble)
    return p[0] * np.exp(-(((x[:, None] - x) / p[1]) ** 2) / 2) + p[2] * EYE


def low_rank(np_, p):
    columns = p[0] * LOADINGS + p[1]
    return columns @ columns.T + p[2] * EYE


def one_small(np_, p):
    columns = p[0] * LOADINGS + p[1]
    return columns @ columns.T + np_.diag(p[2] * FIRST + ~FIRST)


def kronecker(np_, p):
    kron = np.kron if np_ is np else pt.linalg.kron
    return kron(np_.exp(-p[0] / 9 * LEFT), np_.exp(-p[1] / 9 * RIGHT)) + p[2] * EYE


def exact(covariance, is_latent):
    factor, rest, white = np.zeros_like(covariance), Y.astype(covariance.dtype), []
    for j in range(N):
        column = covariance[j:, j] - factor[j:, :j] @ factor[j, :j]
        factor[j:, j] = column / np.sqrt(column[0])
        white.append(rest[j] / factor[j, j])
        rest = rest - white[-1] * factor[:, j]
    if is_latent:
        return ((factor @ Y - POINTS) ** 2).sum()
    return -np.square(white).sum() / 2 - np.log(np.diag(factor)).sum()


@pytest.mark.parametrize(
    ("covariance", "rule", "dtype"),
    [
        (process, "density_in_closed_form", "float64"),
        (process, "density_in_closed_form", "float32"),
        (kronecker, "factor_times_vector", "float64"),
        (low_rank, "low_rank_density", "float32"),
        (one_small, "low_rank_density", "float64"),
        (kronecker, "kronecker_density", "float64"),
    ],
)
def test_we_are_no_less_accurate_than_stock(covariance, rule, dtype):
    p, is_latent = pt.vector("p", shape=(3,), dtype=dtype), "times" in rule
    with pytensor.config.change_flags(floatX=dtype):
        matrix = covariance(pt, p)
        latent = ((pt.linalg.cholesky(matrix) @ Y - POINTS) ** 2).sum()
        cost = latent if is_latent else gaussian(matrix, Y)
        function, fired = ours(cost, [p], PYTHON if dtype == "float32" else "numba")
        functions = function, stock(cost, [p])
    assert rule in fired
    # At the least noise, the condition number is about 1e12, or 1e5 in single precision.
    for noise in [1e-1, 1e-6, 5e-11] if dtype == "float64" else [1e-1, 1e-3]:
        errors = []
        for point in np.random.default_rng(1).uniform(0.8, 1.2, (12, 3)):
            point = (point * [1, 1, noise]).astype(dtype)
            steps = point + np.longdouble(1e-40) * 1j * np.diag(point)
            values = np.array([exact(covariance(np, x), is_latent) for x in steps])
            wanted = values[0].real, values.imag * 1e40
            results = [f(point) for f in functions]
            errors.append(
                [
                    [
                        abs(v / wanted[0] - 1),
                        norm(g * point - wanted[1]) / norm(wanted[1]),
                    ]
                    for v, g in results
                ]
            )
        mine, stocks = np.mean(errors, axis=0)
        assert (mine <= 3 * stocks + 4 * np.finfo(dtype).eps).all(), noise


def norm(x):
    return np.abs(x).max()
