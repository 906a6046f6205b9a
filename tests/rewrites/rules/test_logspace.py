import numpy as np
import pytensor.tensor as pt
import pytest

from tests.rewrites.rules.support import (
    compared,
    results_of,
    rewritten,
    value_and_gradient,
    vector,
)

x, y, k = vector(4), vector(4), pt.dscalar()
POINT = {x: [-2, -0.5, 0.3, 4], y: [1, -1, 0.2, 3], k: 0.4}
TIMES = np.array([0.5, 1, 2, 3])


def test_a_log_of_exponentials_needs_neither_and_does_not_overflow():
    new = compared(pt.log(TIMES * pt.exp(x) / pt.exp(y) ** 2), POINT)
    assert not results_of(new, pt.exp) and not results_of(new, pt.log)
    value, *_ = value_and_gradient(new, {x: [2000] * 4, y: [1000] * 4})
    np.testing.assert_allclose(value, np.log(TIMES), atol=1e-12)


@pytest.mark.parametrize("factor", [TIMES - 1, y])
def test_a_factor_that_may_not_be_positive_keeps_the_log(factor):
    assert results_of(
        compared(pt.log(factor * pt.exp(x)), POINT, gradient=False), pt.log
    )


def test_a_power_of_an_exponential_is_an_exponential():
    assert not results_of(compared((TIMES / pt.exp(x)) ** pt.exp(k), POINT), pt.pow)


def test_zero_to_the_zero_stays_one():
    compared((TIMES * pt.exp(x)) ** k, {x: [-np.inf] * 4, k: 0}, gradient=False)


def test_powers_of_one_exponential_are_merged():
    new = compared(pt.exp(x) ** -0.5 * pt.sign(pt.exp(x)) * y, POINT)
    assert not results_of(new, pt.sign) and not results_of(new, pt.pow)


@pytest.mark.parametrize(("scale", "divisions"), [(x, 0), (k, 1)])
def test_data_over_an_exponential_is_squared_in_log_space(scale, divisions):
    new = compared(
        ((TIMES - 1) / pt.exp(scale)) ** 2, POINT | {x: [1, -500, 0, 3]}, gradient=False
    )
    assert len(results_of(new, pt.true_div)) == divisions
    compared(((TIMES - 1) / pt.exp(scale)) ** 2, POINT)


def test_the_sign_of_an_exponential_alone_stays():
    compared(pt.sign(pt.exp(x)) * y, POINT | {x: [-800, np.nan, 0, 1]}, gradient=False)


def test_exponents_that_would_overflow_apart_stay_together():
    i, j = np.random.default_rng(0).integers(0, 4, (2, 300))
    compared(pt.exp(x[i] + y[j]).sum(), {x: 900 + TIMES, y: -900 - TIMES})


@pytest.mark.parametrize(
    ("dtype", "edge"), [("float64", -745.13), ("float32", -103.97)]
)
def test_underflow_is_found_without_the_exponential(dtype, edge):
    v = vector(5, dtype)
    new = compared(pt.exp(v) > 0, {v: [edge - 0.01, edge + 0.01, np.nan, -np.inf, 3]})
    assert not results_of(new, pt.exp)


@pytest.mark.parametrize(("argument", "left"), [(-pt.exp(x), 0), (x, 2)])
def test_the_complement_of_a_complement(argument, left):
    new = compared(pt.log1mexp(pt.log1mexp(argument)), POINT, gradient=not left)
    assert len(results_of(new, pt.log1mexp)) == left


@pytest.mark.parametrize(("other", "left"), [(-x, 0), (-y, 2)])
def test_a_difference_of_softpluses(other, left):
    new = compared(pt.softplus(x) - pt.softplus(other), POINT)
    assert len(results_of(new, pt.softplus)) == left


@pytest.mark.parametrize("outcome", [np.array([1, 0, 0, 1]), y > 0.5])
def test_both_outcomes_share_one_softplus(outcome):
    graph = pt.switch(outcome, -pt.softplus(-x), -pt.softplus(x))
    new = compared(graph, POINT | {x: [-900, 900, 0, 30]})
    assert len(results_of(new, pt.softplus)) == 1


def test_branches_with_different_functions_stay():
    new = rewritten(pt.switch(y > 0, pt.softplus(x), pt.exp(x)))
    assert new.owner.op == pt.switch
