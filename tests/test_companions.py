"""The entry points of pymc-marketing, pymc-extras and Bambi give stock's results.

The first two need PyTensor 3.3, so these tests run in ``make test-oldest``.
"""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import rewrites
from tests.support import PYTHON

pmx = pytest.importorskip("pymc_extras")
pytestmark = pytest.mark.filterwarnings("ignore")

QUIET = {"progressbar": False, "random_seed": 0}
SHORT = {"draws": 100, "tune": 150, "chains": 1, **QUIET}


@contextmanager
def ours():
    with rewrites.enabled(), pytensor.config.change_flags(on_opt_error="raise"):
        yield


def stock():
    """Stock's rewrites, run in Python so that the reference costs no compiling."""
    return pytensor.config.change_flags(mode=pytensor.Mode(PYTHON, "fast_run"), cxx="")


def assert_like_stock(compute, **tolerances):
    with ours():
        actual = compute()
    with stock():
        assert_allclose(actual, compute(), **tolerances)


def assert_sampled_stock_density(model, trace):
    """The sampler's own log-density at its last draws is stock's."""
    draws = trace.posterior.to_dataset().isel(chain=0, draw=slice(-3, None))
    values = [
        transform.forward(rv, *rv.owner.inputs) if transform else rv
        for rv in model.free_RVs
        for transform in [model.rvs_to_transforms[rv]]
    ]
    with stock():
        unconstrain = pytensor.function(model.free_RVs, values)
        logp = pytensor.function(model.value_vars, model.logp())
    expected = [
        logp(*unconstrain(*(draws[rv.name].values[k] for rv in model.free_RVs)))
        for k in range(3)
    ]
    stats = trace.sample_stats
    assert_allclose(
        stats["logp" if "logp" in stats else "lp"][0, -3:], expected, rtol=1e-6
    )


def test_a_media_mix_is_fitted_and_its_budget_optimised():
    from pymc_marketing.mmm import MMM, GeometricAdstock, LogisticSaturation

    rng = np.random.default_rng(0)
    weeks = pd.DataFrame(rng.gamma(2, size=(60, 2)), columns=["radio", "search"])
    sales = 3 + np.tanh(weeks / 3) @ [2, 3] + rng.normal(0, 0.1, 60)
    weeks["date"] = pd.date_range("2022-01-03", periods=60, freq="W-MON")
    mix = MMM(
        date_column="date",
        channel_columns=["radio", "search"],
        target_column="sales",
        adstock=GeometricAdstock(l_max=3),
        saturation=LogisticSaturation(),
        yearly_seasonality=1,
    )
    with ours():
        trace = mix.fit(weeks, sales.rename("sales"), **SHORT)
    assert_sampled_stock_density(mix.model, trace)

    def budgets():
        optimiser = mix.budget_optimizer("2023-02-27", "2023-03-27")
        return optimiser.allocate_budget(total_budget=4.0).budgets

    assert_like_stock(budgets, rtol=1e-4)


def customers():
    rng = np.random.default_rng(0)
    age, orders = rng.uniform(25, 40, 150), rng.negative_binomial(0.6, 0.3, 150)
    columns = {
        "customer_id": np.arange(150),
        "frequency": orders,
        "recency": np.where(orders, age * rng.beta(1.5, 1, 150), 0),
        "T": age,
        "monetary_value": rng.gamma(5, rng.gamma(6, size=150)),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("name", ["BetaGeoModel", "ParetoNBDModel", "GammaGammaModel"])
def test_a_customer_lifetime_model_is_fitted(name):
    from pymc_marketing import clv

    data = customers()
    data = data[data.frequency > 0] if name == "GammaGammaModel" else data
    model = getattr(clv, name)()
    with ours():
        trace = model.fit(data, **SHORT | {"method": "mcmc"})
    assert_sampled_stock_density(model.model, trace)


def test_a_state_space_model_is_fitted_and_forecasts():
    from pymc_extras.statespace import structural

    rng = np.random.default_rng(0)
    months = pd.date_range("2020-01-01", periods=30, freq="MS")
    level = 5 + np.cumsum(rng.normal(0, 0.2, 30))
    parts = structural.LevelTrend(order=1) + structural.MeasurementError(name="error")
    system = parts.build(verbose=False)
    with pm.Model(coords=system.coords) as model, ours():
        pm.Deterministic("P0", pt.eye(1), dims=system.param_dims["P0"])
        for name in set(system.param_names) - {"P0"}:
            prior = pm.HalfNormal if name.startswith("sigma") else pm.Normal
            prior(name, sigma=3, dims=system.param_dims.get(name) or None)
        data = pd.DataFrame({"data": level + rng.normal(0, 0.2, 30)}, index=months)
        system.build_statespace_graph(data)
        trace = pm.sample(**SHORT)
    assert_sampled_stock_density(model, trace)

    def forecast():
        drawn = system.forecast(trace, start=months[-1], periods=4, **QUIET)
        return drawn["forecast_observed"].values

    assert_like_stock(forecast, rtol=1e-7)


def test_discrete_variables_are_marginalised_and_recovered():
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(40) < 0.15) % 2
    with pm.Model() as model:
        moves = pm.Dirichlet("moves", 4 * np.eye(2) + 1)
        first = pm.Categorical.dist([0.5, 0.5])
        chain = pmx.DiscreteMarkovChain("chain", P=moves, init_dist=first, steps=39)
        means = pm.Normal("means", [-2, 2], 0.5)
        pm.Normal("y", means[chain], 0.4, observed=rng.normal(4 * state - 2, 0.4))
        group = pm.Bernoulli("group", 0.5, shape=40)
        pm.Normal("z", means[group], 0.4, observed=rng.normal(2 - 4 * state, 0.4))
    with ours():
        marginal = pmx.marginalize(model, ["chain", "group"])
        trace = pm.sample(model=marginal, **SHORT)
    assert_sampled_stock_density(marginal, trace)
    with ours():
        pmx.recover_marginals(trace, model=marginal, var_names=["group"], random_seed=0)
    assert_allclose(trace.posterior["group"].mean(("chain", "draw")), 1 - state)


def regression():
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=200), rng.integers(3, size=200)
    with pm.Model() as model:
        mean = pm.Normal("levels", shape=3)[group] + pm.Normal("slope") * x
        seen = rng.normal(group + 0.5 * x, 0.3)
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=seen)
    return model


def test_laplace():
    def fit():
        found = pmx.fit_laplace(model=regression(), draws=20, **QUIET).fit
        return np.vstack([found["mean_vector"], found["covariance_matrix"]])

    assert_like_stock(fit, rtol=1e-3, atol=1e-5)


def test_pathfinder():
    def fit():
        trace = pmx.fit_pathfinder(regression(), 1, 200, 200, parallel=False, **QUIET)
        return trace.posterior["levels"].mean(("chain", "draw"))

    assert_like_stock(fit, atol=0.03)


def test_bambi():
    import bambi

    data = customers().assign(region=np.arange(150) % 5)
    model = bambi.Model(
        "frequency ~ T + (1|region)", data, family="poisson", center_predictors=False
    )
    with ours():
        trace = model.fit(include_response_params=False, omit_offsets=False, **SHORT)
    assert_sampled_stock_density(model.backend.model, trace)
