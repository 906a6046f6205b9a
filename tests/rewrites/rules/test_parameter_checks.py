"""Likelihoods as PyMC writes them, inside and outside their support."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from pytensor.compile.mode import Mode
from pytensor.raise_op import Assert
from pytensor.tensor.basic import Alloc, MakeVector
from pytensor.tensor.math import All

import rewrites
from tests.rewrites.rules.support import (
    compared,
    largest,
    results_of,
    rewritten,
    value_and_gradient,
    vector,
)

N = 200
rng = np.random.default_rng(0)
X, COUNT, TIME = rng.normal(size=(N, 2)), rng.poisson(1, N), rng.gamma(2, 1, N)
b, s = vector(2), pt.dscalar()
POINT = {b: [0.3, -0.2], s: 0.6}
eta = X @ b

LIKELIHOODS = {
    "normal": lambda: pm.logp(pm.Normal.dist(eta, s), TIME),
    "bernoulli": lambda: pm.logp(pm.Bernoulli.dist(pt.sigmoid(eta) * s), COUNT % 2),
    "binomial": lambda: pm.logp(pm.Binomial.dist(9, logit_p=eta + pt.log(s)), COUNT),
    "poisson": lambda: pm.logp(pm.Poisson.dist(s * pt.exp(eta)), COUNT),
    "gamma": lambda: pm.logp(pm.Gamma.dist(mu=pt.exp(eta), sigma=s), TIME),
    "negative binomial": lambda: pm.logp(
        pm.NegativeBinomial.dist(mu=pt.exp(eta), alpha=s), COUNT
    ),
    "zero-inflated": lambda: pm.logp(
        pm.ZeroInflatedPoisson.dist(s, pt.exp(eta)), COUNT
    ),
    "censored": lambda: pm.logp(
        pm.Censored.dist(pm.Weibull.dist(s, pt.exp(eta)), None, 3), np.minimum(TIME, 3)
    ),
    "categorical": lambda: pm.logp(
        pm.Categorical.dist(pt.stack([s, 1 - s]) * pt.exp(b[0] - 0.3)), COUNT % 2
    ),
    "ordered": lambda: pm.logp(
        pm.OrderedLogistic.dist(eta, pt.stack([0, s])), COUNT % 3
    ),
}


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_likelihood_keeps_its_value_and_its_support(name):
    graph = LIKELIHOODS[name]().sum()
    new = compared(graph, POINT)
    density = pm.compile([b, s], new, mode=Mode("py", "fast_compile"))
    with np.errstate(all="ignore"):
        for outside in (([0.3, -0.2], -0.5), ([np.nan, 0], 0.6), ([0, 0], np.nan)):
            assert not density(*outside) > -np.inf


def test_pointwise_values_do_not_change():
    for name in ("normal", "zero-inflated", "censored"):
        compared(LIKELIHOODS[name](), POINT)


@pytest.mark.parametrize("summed", [True, False])
def test_a_check_that_only_nan_fails_reads_no_rows(summed):
    graph = pm.logp(pm.Bernoulli.dist(logit_p=eta), COUNT % 2)
    new = compared(graph.sum() if summed else graph, POINT)
    assert not results_of(new, pt.sigmoid) and not results_of(new, MakeVector)
    assert all(largest(test) <= 2 for test in results_of(new, All))
    with pytest.raises(ParameterValueError):
        value_and_gradient(new, {b: [np.nan, 0]})


def test_nan_in_an_entry_that_no_row_uses_passes():
    a = vector(3)
    graph = pm.logp(pm.Bernoulli.dist(logit_p=a[COUNT % 2] * TIME), COUNT // 2 % 2)
    compared(graph, {a: [0, 1, np.nan]})


def test_any_other_assertion_keeps_its_own_condition():
    new = rewritten(Assert("p")(s, pt.all(pt.sigmoid(b[0] + b[1] * TIME) <= 1)))
    with pytest.raises(AssertionError):
        value_and_gradient(new, {b: [np.inf, -np.inf], s: 0})


@pytest.mark.parametrize(("bound", "left"), [(0, 0), (-1, 1)])
def test_a_check_decides_the_switches_within_it(bound, left):
    value = pt.switch(s <= 0, -np.inf, pt.log(s) * eta)
    graph = pm.distributions.dist_math.check_parameters(value, s > bound)
    assert len(results_of(compared(graph, POINT), pt.switch)) == left


def test_no_rows_reject_nothing():
    x = pt.dvector()
    graph = pm.logp(pm.Bernoulli.dist(logit_p=x), pt.ones_like(x)).sum()
    with rewrites.enabled():
        density = pm.compile([x], graph, mode=Mode("py", "fast_run"))
    assert density(np.empty(0)) == 0
    assert density([np.nan]) == -np.inf


@pytest.mark.parametrize(("dtype", "left"), [("bool", 0), ("int8", 1)])
def test_all_of_a_few_booleans_builds_no_array(dtype, left):
    tests = pt.stack([(s > 0).astype(dtype), (b[0] > 0).astype(dtype)])
    assert len(results_of(compared(tests.all(), POINT), MakeVector)) == left


@pytest.mark.parametrize("known", [True, False])
def test_all_of_a_broadcast_reads_the_value_unless_it_may_be_empty(known):
    n = pt.lscalar()
    new = compared(pt.alloc(b > 0, N if known else n, 2).all(), POINT | {n: 0})
    assert bool(results_of(new, Alloc)) != known
