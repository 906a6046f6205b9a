import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.tensor.special import LogSumExp

from tests.rewrites.rules.support import compared, largest, results_of, vector

N = 100
rng = np.random.default_rng(0)
X, CHOICE, ROW = rng.normal(size=(N, 1)), rng.integers(0, 4, N), np.arange(N)
c, s = vector(3), pt.dscalar()
POINT = {c: [-1, 0.2, 1], s: 0.7}


def shares():
    cdf = pt.concatenate([np.zeros((N, 1)), pt.sigmoid(c - s * X), np.ones((N, 1))], 1)
    return cdf[:, 1:] - cdf[:, :-1]


def log_shares():
    return pt.special.log_softmax(pt.concatenate([pt.zeros((N, 1)), c * X], 1), axis=1)


@pytest.mark.parametrize("matrix", [shares, log_shares])
@pytest.mark.parametrize(
    "choice", [CHOICE, CHOICE - 4, CHOICE.astype("uint8"), 0 * CHOICE]
)
def test_only_the_chosen_entry_is_computed(matrix, choice):
    assert largest(compared(matrix()[ROW, choice], POINT)) == N


def test_other_rows_are_gathered_from_the_matrix():
    compared(shares()[ROW[::-1], CHOICE], POINT)


def test_a_matrix_that_is_needed_anyway_is_computed_once():
    p = shares()
    assert len(results_of(compared(p[ROW, CHOICE] / p.max(1), POINT), pt.sigmoid)) == 1


@pytest.mark.parametrize("values", [[1, 2, 3], [900, 901, -900], [0, 0, 0]])
def test_a_narrow_logsumexp_needs_no_matrix(values):
    assert (
        largest(compared(pt.logsumexp(c - (X - s) ** 2, 1), POINT | {c: values})) == N
    )


@pytest.mark.parametrize("values", [[-np.inf] * 3, [np.inf, 0, 0], [0, np.nan, 1]])
def test_a_logsumexp_of_values_that_are_not_finite(values):
    compared(pt.logsumexp(c + X, 1), {c: values}, gradient=False)


def test_a_wide_logsumexp_stays():
    wide = vector(30)
    assert results_of(compared(pt.logsumexp(wide * X, 1), {wide: ROW[:30]}), LogSumExp)


@pytest.mark.parametrize("weight", [0.3, np.nan])
def test_a_point_mass_is_skipped_where_the_data_rules_it_out(weight):
    mass = np.where(CHOICE == 0, 0, -np.inf)[:, None]
    terms = pt.concatenate([mass - pt.softplus(s), -((X - c[0]) ** 2)], 1)
    graph = pt.logsumexp(terms, 1)
    compared(graph, POINT | {s: weight}, gradient=weight == 0.3)
    new = compared(graph.sum(), POINT | {s: weight}, gradient=weight == 0.3)
    assert {x.type.shape for x in results_of(new, pt.log)} == {((CHOICE == 0).sum(),)}
