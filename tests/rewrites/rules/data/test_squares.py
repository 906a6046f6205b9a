"""Sums of squared residuals, against extended precision."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from rewrites.rules.data import cells
from tests.rewrites.rules.support import (
    compared,
    largest,
    rewritten,
    value_and_gradient,
    vector,
)

N = 400
rng = np.random.default_rng(0)
GROUP, OTHER = rng.integers(0, 6, N), rng.integers(0, 3, N)
X, Y, WEIGHT = rng.normal(size=(N, 3)), rng.normal(size=N), rng.uniform(1, 2, N)
a, c, b, s = vector(8), vector(8), vector(3), pt.dscalar()  # Two groups are empty.
POINT = {a: rng.normal(size=8), c: rng.normal(size=8), b: rng.normal(size=3), s: 1.3}

SQUARES = {
    "one mean": lambda: (Y - s) ** 2,
    "no mean": lambda: (Y / pt.exp(a)[GROUP]) ** 2,
    "groups": lambda: -0.5 * ((Y - a[GROUP]) / s) ** 2 - pt.log(s),
    "as a product": lambda: (r := a[GROUP] - Y) * r * s,
    "design": lambda: pt.sqr(Y - s - X @ b),
    "design on the right": lambda: pt.sqr(Y - b @ X.T),
    "scaled design": lambda: pt.sqr(Y - s * WEIGHT * (X @ b)),
    "columns": lambda: (Y - b[0] - b[1] * X[:, 0] - b[2] * OTHER.astype("int8")) ** 2,
    "varying slopes": lambda: (Y - a[GROUP] - c[GROUP] * WEIGHT - X @ b) ** 2,
    "crossed groups": lambda: (Y - a[GROUP] - c[OTHER]) ** 2,
    "crossed, with a design": lambda: (Y - a[GROUP] - c[OTHER] * WEIGHT - X @ b) ** 2,
    "row of coefficients": lambda: (Y - (pt.outer(a, b)[GROUP] * X).sum(1)) ** 2,
    "several responses": lambda: ((X - b - X[:, :2] @ pt.outer(a[:2], b)) / b) ** 2,
    "correlated": lambda: pt.linalg.solve(pt.diag(pt.exp(b)) + s, X - b, b_ndim=1) ** 2,
    "product of residuals": lambda: (Y - s) * (OTHER - X @ b),
    "not linear": lambda: (Y - a[GROUP] * pt.tanh(s * OTHER)) ** 2,
    "known errors": lambda: ((Y - a[GROUP]) / WEIGHT) ** 2,
    "weights": lambda: -WEIGHT * (Y - X @ b) ** 2,
    "scale by group": lambda: ((Y - a[GROUP] - s * WEIGHT) / pt.exp(c)[GROUP]) ** 2,
    "precision by group": lambda: pt.exp(c)[OTHER] * (Y - a[GROUP]) ** 2,
    "masked": lambda: pt.switch(Y > 0, (np.where(Y > 0, Y, 0) - X @ b) ** 2, 0),
    "collinear": lambda: (Y - s - np.c_[X[:, 0], 2 * X[:, 0], np.ones(N)] @ b) ** 2,
    "column of zeros": lambda: (Y - (X * [1, 0, 1]) @ b) ** 2,
}


@pytest.mark.parametrize("name", SQUARES)
def test_the_rows_go(name):
    assert largest(compared(SQUARES[name]().sum(), POINT)) < N / 4


@pytest.mark.parametrize("design", [False, True])
def test_a_large_mean_costs_no_accuracy(design):
    y = 1e8 + Y
    point = POINT | {a: 1e8 + POINT[a] / 10, b: POINT[b] / 10}
    new = rewritten(((y - a[GROUP] - (X @ b if design else 0)) ** 2).sum())
    assert largest(new) < N / 4
    value, by_a, *_ = value_and_gradient(new, point)
    residual = y.astype(np.longdouble) - point[a][GROUP] - design * (X @ point[b])
    np.testing.assert_allclose(value, float((residual**2).sum()), rtol=1e-13)
    expected = -2 * np.bincount(GROUP, residual.astype(float), 8)
    np.testing.assert_allclose(by_a, expected, rtol=1e-11)


def test_a_perfect_fit_leaves_no_residual():
    y = np.round(8 * X) @ [1e6, 2, 3]
    new = rewritten(((y - np.round(8 * X) @ b) ** 2).sum())
    assert largest(new) < N / 4
    assert value_and_gradient(new, {b: [1e6, 2, 3]})[0] < 1e-20


def test_nearly_collinear_columns():
    design = X[:, :1] + 1e-9 * X
    point = {b: [1e3, -1e3, 0.5]}
    assert largest(compared(((Y - design @ b) ** 2).sum(), point)) < N / 4


def test_float32_is_summed_in_double_precision():
    mean, y = vector(8, "float32"), (1000 + Y).astype("float32")
    at = (1000 + POINT[a]).astype("float32")
    new = rewritten(((y - mean[GROUP]) ** 2).sum())
    assert new.dtype == "float32" and largest(new) < N / 4
    expected = ((y.astype(float) - at[GROUP]) ** 2).sum()
    np.testing.assert_allclose(value_and_gradient(new, {mean: at})[0], expected, 2e-7)


def test_an_empty_group_may_hold_nan():
    point = {a: [0, 1, 2, 3, 4, 5, np.nan, np.inf]}
    new = compared(((Y - a[GROUP]) ** 2).sum(), point)
    assert all(np.isfinite(x).all() for x in value_and_gradient(new, point))


@pytest.mark.parametrize("odd", [np.nan, np.inf, 1e200])
def test_data_that_has_no_finite_square(odd):
    compared(((np.append(Y[1:], odd) - a[GROUP]) ** 2).sum(), POINT, gradient=False)


@pytest.mark.parametrize(
    "terms", [(X - b) ** 3, (1e8 + X - b) ** 2, (X - b) ** 2 / WEIGHT[:, None]]
)
def test_moments_stand_in_only_for_a_well_scaled_quadratic(terms, monkeypatch):
    monkeypatch.setattr(cells.CELLS, "most", 0)  # Or statistics by column would.
    assert largest(compared(terms.sum(), POINT)) >= N


def test_weights_of_both_signs():
    compared((X[:, 0] * (Y - a[GROUP]) ** 2).sum(), POINT)


@pytest.mark.parametrize("shape", [(1, 3), (20, 30), (30, 20)])
def test_a_wide_design_stays(shape):
    design, beta = np.random.default_rng(1).normal(size=shape), vector(shape[1])
    graph = ((Y[: shape[0]] - design @ beta) ** 2).sum()
    new = compared(graph, {beta: np.ones(shape[1])})
    assert largest(new) <= max(shape)
    assert not any(x.type.shape == (shape[1],) * 2 for x in constants(new))


def constants(graph):
    return [x for x in pytensor.graph.ancestors([graph]) if hasattr(x, "data")]


def test_shared_data_can_still_change():
    y = pytensor.shared(Y, shape=(N,))
    new = rewritten(((y - a[GROUP]) ** 2).sum())
    y.set_value(np.ones(N))
    assert value_and_gradient(new, {a: np.zeros(8)})[0] == N
