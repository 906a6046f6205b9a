# ruff: noqa: E501

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import rewrites
from tests.rewrites.rules.linalg.support import agreeing, gaussian, ours, prepared
from tests.rewrites.rules.support import largest, results_of

rng = np.random.default_rng(0)
N = 40
POINTS, GRID = rng.normal(size=(N, 3)), np.arange(N)[:, None] / 8
Y, D = rng.normal(size=N), np.abs(POINTS[:, :1] - POINTS[:, 0])
p, x = pt.vector("p", shape=(3,)), pt.matrix("x", shape=(N, 1))
cov = pm.gp.cov
DISTANCES, DISTINCT, TRIANGLE = "tabulate_distances", "distinct_entries", "one_triangle"


def noisy(covariance):
    return gaussian(covariance + p[2] * pt.eye(N) + 1e-3 * np.eye(N), Y)


def nearly_distances(own):
    scaled = POINTS[:, :1] / p[0]
    return pt.sin(own * scaled**2 - 2 * scaled @ scaled.T + scaled.T**2).sum()


# fmt: off
CASES = {
    "one scale": ({DISTANCES, TRIANGLE}, lambda: noisy(p[1] * cov.Matern52(3, p[0])(POINTS))),
    "three scales": ({DISTANCES, TRIANGLE}, lambda: noisy(cov.ExpQuad(3, p)(POINTS))),
    "grid": ({DISTANCES, DISTINCT, TRIANGLE}, lambda: noisy(cov.Matern32(1, p[0])(GRID))),
    "sum": ({DISTANCES, TRIANGLE}, lambda: noisy((cov.ExpQuad(3, ls_inv=p[0]) + cov.Linear(3, p[1]))(POINTS))),
    "two sets": ({DISTANCES, DISTINCT}, lambda: (Y @ cov.Matern32(1, p[0])(GRID, GRID[::2])).prod()),
    "free points": ({TRIANGLE}, lambda: noisy(cov.ExpQuad(1, p[0])(x))),
    "filled": ({TRIANGLE}, lambda: gaussian(pt.fill_diagonal(pt.exp(-p[0] * D), 1 + p[1]), Y)),
    "lopsided": ({TRIANGLE}, lambda: noisy(pt.exp(-p[0] * (D + np.triu(D))) * (1 + x**2 / 99))),
    "spectrum": ({TRIANGLE}, lambda: (pt.linalg.eigh(pt.exp(-p[0] * D))[0] ** 3).sum()),
    "upper": (set(), lambda: pt.linalg.cholesky(pt.exp(-p[0] * (D + np.tril(D))), lower=False).sum()),
    "needed whole": (set(), lambda: noisy(whole := pt.exp(-p[0] * D)) + whole.max(0).sum()),
    "by hand": ({DISTANCES}, lambda: nearly_distances(1)),
    "no distance": (set(), lambda: nearly_distances(1 + 1e-9)),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_are_stocks(name):
    rules, cost = CASES[name][0], CASES[name][1]()
    point = {p: [0.9, 1.4, 0.3], x: POINTS[:, :1]}
    fired = agreeing(cost + x.sum(), point, "numba")
    assert fired & {DISTANCES, DISTINCT, TRIANGLE} == rules


def test_a_grid_takes_one_exponential_for_each_distance():
    new, _ = prepared(CASES["grid"][1]())
    assert [largest(y) for y in results_of(new, pt.exp)] == [N]


@pytest.mark.parametrize("linker", ["py", "jax"])
def test_the_other_backends_pack_a_triangle(linker):
    assert TRIANGLE in agreeing(CASES["sum"][1](), {p: [0.9, 1.4, 0.3]}, linker)


def test_discarded_entries_stay_out_of_the_gradient():
    gaps = abs(GRID - GRID.T)
    cost = pt.switch(x * gaps > 0, pt.log(p[0] * gaps), 0).cumsum(0)[-1].sum()
    function, fired = ours(cost, [p, x])
    assert DISTINCT in fired
    assert function([2, 0, 0], np.ones((N, 1)))[1][0] == pytest.approx(N * (N - 1) / 2)


def test_a_fit_takes_new_points_of_the_same_number():
    means = []
    for points in (POINTS[:12, :1], 3 * POINTS[:12, 1:2]):
        with pm.Model():
            process = pm.gp.Marginal(cov_func=cov.ExpQuad(1, pm.LogNormal("scale")))
            process.marginal_likelihood("y", points, np.sin(points[:, 0]), 0.1)
            trace = rewrites.sample(
                200, tune=200, chains=1, random_seed=0, progressbar=False
            )
        scales = np.exp(np.linspace(-3, 3, 400))
        shapes = np.exp(-(((points - points.T) / scales[:, None, None]) ** 2) / 2)
        normals = (stats.multivariate_normal(cov=k + 0.01 * np.eye(12)) for k in shapes)
        logs = [n.logpdf(np.sin(points[:, 0])) for n in normals] - np.log(
            scales
        ) ** 2 / 2
        means.append(
            (trace.posterior["scale"].mean(), np.average(scales, 0, np.exp(logs)))
        )
    np.testing.assert_allclose(*zip(*means, strict=True), rtol=0.1)
