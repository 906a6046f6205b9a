"""Data that changes, lies far from 0 or rules a term out: where stock is right, so are we."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.dist_math import check_parameters
from pytensor.graph.traversal import ancestors
from scipy import special

import rewrites
from rewrites.engine import journal
from tests.rewrites.rules.support import (
    compared,
    largest,
    rewritten,
    value_and_gradient,
    vector,
)
from tests.support import PYTHON, compiled

N = 400
rng = np.random.default_rng(0)
GROUP, X, NOISE = rng.integers(0, 4, N), rng.normal(size=(N, 2)), rng.normal(size=N)
a, b, s = vector(4), vector(2), pt.dscalar()


def test_rows_are_grouped_anew_after_a_shuffle_in_place():
    dose, sign = GROUP.astype(float), np.where(GROUP + NOISE > 1.5, 1.0, -1.0)
    cost = pt.softplus(sign * (b[0] + b[1] * pt.constant(dose))).sum()
    for _ in range(2):
        value, _ = value_and_gradient(new := rewritten(cost), {b: [-1.5, 1]})
        assert largest(new) < N / 4
        np.testing.assert_allclose(value, -special.log_expit(sign * (1.5 - dose)).sum())
        np.random.default_rng(1).shuffle(dose)


def test_an_index_is_read_anew_after_a_change_in_place():
    index, at = GROUP.copy(), np.arange(4.0)
    cost = pt.tanh(a[pt.constant(index)]) * NOISE
    for _ in range(2):
        value = value_and_gradient(rewritten(cost), {a: at})[0]
        np.testing.assert_allclose(value, np.tanh(at[index]) * NOISE)
        index[:] = index[::-1] // 2


def test_a_range_is_found_anew_after_centring_in_place():
    x = np.linspace(1, 2, 50)
    shifted = x + pt.sqr(s)
    cost = pt.switch(shifted < 0, 0, shifted).sum()
    for _ in range(2):
        assert compiled([s], cost)(0.1) == pytest.approx(np.maximum(x + 0.01, 0).sum())
        x -= x.mean()


CENTRES = np.array([1e5, 3e5, 5e5, 9e5])
NARROW = {
    "one location": (np.full(N, 9e5), lambda: s, {s: 9e5}),
    "a small location": (np.full(N, 0.9), lambda: s, {s: 0.9}),
    "clusters": (CENTRES[GROUP], lambda: a[GROUP], {a: CENTRES}),
    "a steep line": (
        np.round(X) @ [1e5, 9e5],
        lambda: np.round(X) @ b,
        {b: [1e5, 9e5]},
    ),
}


@pytest.mark.parametrize("name", NARROW)
def test_narrow_data_is_not_summed_apart_from_its_location(name):
    centre, mean, point = NARROW[name]
    scale, spread = pt.dscalar(), 1e-10 * np.abs(centre).max()
    y = centre + spread * NOISE
    z = (y - mean()) / scale
    got = value_and_gradient(rewritten((z + pt.exp(-z)).sum()), point | {scale: spread})
    exact = (y - centre) / spread
    assert got[0] == pytest.approx((exact + np.exp(-exact)).sum(), abs=1e-8)


def test_a_scaled_residual_still_needs_no_rows():
    cost = ((NOISE - a[GROUP] - X @ b) * X[:, 0] / s).sum()
    assert largest(compared(cost, {a: [1, 2, 3, 4], b: [0.5, -1], s: 0.3})) < N / 4


@pytest.mark.parametrize("others", [False, True])
@pytest.mark.parametrize("shape", [1.5, -1.0])
def test_censored_rows_with_an_invalid_parameter(others, shape):
    tail = -pt.exp(s * NOISE)
    terms = pt.log1mexp(check_parameters(pt.log1mexp(tail), s > 0))
    if others:
        terms = pt.switch(GROUP > 1, terms, check_parameters(tail, s > 0))
    mode = pytensor.Mode(PYTHON, "fast_run")
    expected = pm.compile([s], terms.sum(), mode=mode)(shape)
    with rewrites.enabled(), journal.recording() as events:
        got = pm.compile([s], rewritten(terms.sum()), mode=mode)(shape)
    assert any(event.rule == "complement_of_complement" for event in events)
    assert got == pytest.approx(expected)


def test_a_component_of_weight_zero_leaves_the_gradient_finite():
    allowed, y = np.where(GROUP[:, None] == np.arange(4), 0.0, 1.0), NOISE[:, None]

    def cost(m, theta):
        odds = allowed * m.exp(theta)
        return m.log(odds / odds.sum(1, keepdims=True)) - (y - np.arange(4)) ** 2

    at = np.array([0.2, 0.1, 0.5, -0.3])
    _, slope = value_and_gradient(
        rewritten(pt.logsumexp(cost(pt, a), 1).sum()), {a: at}
    )
    with np.errstate(divide="ignore"):
        ends = [
            [special.logsumexp(cost(np, at + h * unit), 1).sum() for unit in np.eye(4)]
            for h in (-1e-6, 1e-6)
        ]
    np.testing.assert_allclose(slope, np.diff(ends, axis=0)[0] / 2e-6, rtol=1e-5)


SINGLE = {
    "squares": lambda a, b, y, X: (((y - a[GROUP] - X @ b) / pt.exp(b[0])) ** 2).sum(),
    "linear terms": lambda a, b, y, X: (
        y * (X @ b + a[GROUP]) - pt.exp(a[GROUP])
    ).sum(),
    "a scaled residual": lambda a, b, y, X: ((y - X @ b) * a[0]).sum(),
    "a table": lambda a, b, y, X: ((X - b) ** 2).sum(),
    "a mixture": lambda a, b, y, X: pt.logsumexp(-((y[:, None] - a) ** 2), 1).sum(),
}


@pytest.mark.parametrize("name", SINGLE)
def test_no_double_is_made_where_all_is_to_be_single(name):
    a, b = vector(4, "float32"), vector(2, "float32")
    point = {a: [100.1, 100.2, 99.9, 100], b: [0.5, -0.2]}
    flags = {"floatX": "float32", "warn_float64": "raise", "on_opt_error": "raise"}
    with pytensor.config.change_flags(**flags), warnings.catch_warnings(action="error"):
        cost = SINGLE[name](a, b, (100 + NOISE).astype("f4"), X.astype("f4"))
        new = rewritten(cost)
    assert largest(new) < largest(cost)
    assert "float64" not in {getattr(x.type, "dtype", "") for x in ancestors([new])}
    if name == "linear terms":
        point[a] = [1, 2, 0.5, 0]
    got, expected = (value_and_gradient(graph, point)[0] for graph in (new, cost))
    np.testing.assert_allclose(got, expected, rtol=2e-5)
