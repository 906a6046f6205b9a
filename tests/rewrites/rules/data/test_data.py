import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert
from pytensor.tensor.math import Dot

from rewrites.engine import rows
from tests.rewrites.rules.support import (
    compared,
    computed,
    largest,
    results_of,
    rewritten,
    value_and_gradient,
    vector,
)

N = 600
rng = np.random.default_rng(0)
GROUP, COUNT = rng.integers(0, 5, N), rng.poisson(1, N)
X, FLAG = rng.normal(size=(N, 3)), rng.random(N) < 0.4
a, b, s = vector(5), vector(3), pt.dscalar()
POINT = {a: rng.normal(size=5), b: rng.normal(size=3), s: 0.7}


def test_a_function_of_broadcast_data_is_folded():
    basis = pt.sin(np.arange(3.0) * pt.alloc(X[:, :1], N, 3))
    assert not results_of(compared(basis @ b, POINT), pt.sin)


def test_a_broadcast_number_is_not_written_out():
    assert computed(rewritten(pt.sin(pt.alloc(1.0, 1000, 1000))))


REPEATING = {
    "any function": lambda: pt.tanh(a[GROUP] * COUNT + s).sum(),
    "rows of a matrix": lambda: pt.tanh(np.sign(X) @ b).sum(),
    "matrix of terms": lambda: pt.tanh(COUNT[:, None] * b).sum(),
    "sum over rows only": lambda: pt.tanh(COUNT[:, None] * b).sum(0),
    "reduction in a row": lambda: pt.tanh((np.sign(X) * b).prod(1)).sum(),
    "linear in the data": lambda: (X[:, 0] * (s + X @ b + a[GROUP])).sum(),
    "switch on data": lambda: pt.switch(FLAG, X[:, 0] * s, pt.exp(a[GROUP])).sum(),
    "switch on a scalar": lambda: pt.switch(s > 1, X[:, 0], X[:, 1] * pt.sin(s)).sum(),
    "test": lambda: pt.all(pt.tanh(a[GROUP] * COUNT) < s),
}


@pytest.mark.parametrize("name", REPEATING)
def test_the_rows_go(name):
    assert largest(compared(REPEATING[name](), POINT)) < N / 4


def test_distinct_rows_stay():
    new = compared(pt.tanh(X @ b).sum(), POINT)
    assert len(results_of(new, Dot)) == 1 and largest(new) == N


def test_rows_that_hold_an_input_are_not_merged():
    x = vector(N)
    assert largest(compared(pt.tanh(COUNT * x).sum(), {x: X[:, 0]})) == N


def test_rows_that_depend_on_their_neighbours_are_not_merged():
    compared(pt.tanh((COUNT * s).cumsum() / N + a[GROUP][::-1]).sum(), POINT)


def test_rows_that_are_needed_anyway_are_not_computed_again():
    x = pt.tanh(a[GROUP] * COUNT)
    assert len(results_of(compared(x * x.sum(), POINT), pt.tanh)) == 1


def test_zeros_of_either_sign_are_different_rows():
    zeros = np.where(FLAG, 0.0, -0.0)
    compared(pt.arctan2(zeros, -s).sum(), POINT)


def test_small_integers_wrap_around_as_written():
    k = pt.scalar(dtype="int8")
    compared((s * (COUNT.astype("int8") * k + k)).sum(), {s: 0.5, k: 100})


def test_a_large_residual_is_not_summed_apart():
    y = 1e12 + X[:, 0]
    compared((X[:, 1] * (y - s)).sum(), {s: 1e12}, rtol=1e-12)


@pytest.mark.parametrize("odd", [np.nan, np.inf, -np.inf])
def test_data_that_is_not_finite(odd):
    y = np.append(X[1:, 0], odd)
    compared((y * s + a[GROUP]).sum(), POINT, gradient=False)
    new = compared(pt.switch(np.isfinite(y), y * s, 0).sum(), POINT, gradient=False)
    assert largest(new) < N


def test_each_branch_is_computed_on_its_own_rows():
    eta = X @ b
    new = compared(pt.tanh(pt.switch(FLAG, pt.erf(eta), pt.arctan(eta))).sum(), POINT)
    assert [x.type.shape for x in results_of(new, pt.erf)] == [(FLAG.sum(),)]


def test_a_switch_on_an_input_splits_nothing():
    new = compared(pt.switch(X @ b > 0, pt.erf(X @ b), 0).sum(), POINT)
    assert [x.type.shape for x in results_of(new, pt.erf)] == [(N,)]


@pytest.mark.parametrize("repeats", [True, False])
def test_a_special_function_is_computed_once_for_each_value(repeats):
    data = COUNT if repeats else X[:, 0] ** 2
    new = compared(pt.gammaln(data + s) * (X @ b), POINT)
    assert largest(results_of(new, pt.gammaln)[0]) == len(np.unique(data))


def guarded_xlogy(counts, x):
    return pt.switch(pt.eq(pt.log(x), -np.inf) & (counts == 0), 0, counts * pt.log(x))


@pytest.mark.parametrize("xlogy", [guarded_xlogy, pt.special.xlogy])
def test_zero_times_the_log_of_zero_stays_zero_and_nan_stays_nan(xlogy):
    counts = np.where(GROUP == 0, 0.0, COUNT)
    graph = xlogy(counts, a[GROUP]).sum()
    for first in (0, 1, -1, np.nan):
        new = compared(graph, {a: [first, 1, 2, 3, 4]}, gradient=False)
    assert largest(new) < N / 4


@pytest.mark.parametrize("sign", [1, -1])
def test_an_assertion_within_the_sum_still_raises(sign):
    checked = Assert("s is positive")(a[GROUP] * COUNT, s > 0)
    new = compared((sign * checked).sum(), POINT)
    assert largest(new) < N / 4
    with pytest.raises(AssertionError, match="s is positive"):
        value_and_gradient(new, POINT | {s: -1})


def test_a_graph_that_many_sums_share_is_not_walked_for_each(monkeypatch):
    steps, input_axes = [], rows.input_axes
    monkeypatch.setattr(
        rows, "input_axes", lambda *x: steps.append(1) or input_axes(*x)
    )
    counts = []
    for length in (60, 120):
        x, sums = X[:, 0] * s, []
        for _ in range(length):
            x = pt.tanh(x) * s + X[:, 1]
            sums.append(x.sum())
        rewritten(pt.add(*sums))
        counts.append(len(steps) - sum(counts))
    assert counts[1] < 2.5 * counts[0]


def test_a_test_of_distinct_rows_reads_them_all():
    assert largest(compared(pt.all(pt.tanh(X[:, 0] * s) < s), POINT)) == N
