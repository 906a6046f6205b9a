"""All of PyMC works with the rules on, and gives what it gives on stock."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest

import rewrites
from shape_infer import IndexRangeError, ShapeError
from tests.support import PYTHON

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"progressbar": False, "random_seed": 1}
SHORT = {"draws": 15, "tune": 15, "chains": 1, "compute_convergence_checks": False}

_rng = np.random.default_rng(0)
GROUP, DOSE = _rng.integers(3, size=40), _rng.normal(size=40)
RESPONSE = _rng.normal(GROUP + 0.5 * DOSE)


@pytest.fixture(autouse=True)
def on_python():
    """These tests are about graphs, so they spare the wait for numba."""
    mode = pytensor.Mode(PYTHON, "fast_run")
    with pytensor.config.change_flags(mode=mode, on_opt_error="raise"):
        yield


def both_ways(job):
    results = []
    for context in (nullcontext(), rewrites.enabled()):
        with context:
            results.append(job())
    return results


def assert_same(job, rtol=1e-9):
    stock, ours = both_ways(job)
    assert stock.keys() == ours.keys()
    assert stock
    for name in stock:
        np.testing.assert_allclose(ours[name], stock[name], rtol=rtol, strict=True)


def arrays(group):
    return {name: values.values for name, values in group.data_vars.items()}


def regression():
    with pm.Model(coords={"site": range(3), "obs": range(40)}) as model:
        group, dose = (
            pm.Data("group", GROUP, dims="obs"),
            pm.Data("dose", DOSE, dims="obs"),
        )
        level = pm.Normal("level", dims="site")
        mean = pm.Deterministic(
            "mean", level[group] + pm.Normal("gain") * dose, dims="obs"
        )
        response = pm.Data("response", RESPONSE, dims="obs")
        pm.Normal("y", mean, pm.HalfNormal("noise"), observed=response, dims="obs")
    return model


@pytest.fixture
def prior():
    draws = pm.sample_prior_predictive(5, model=regression(), random_seed=1)
    draws["posterior"] = draws["prior"]
    return draws


def test_prior_predictive_gives_the_same_draws():
    def job():
        draws = pm.sample_prior_predictive(5, model=regression(), random_seed=1)
        return arrays(draws.prior) | arrays(draws.prior_predictive)

    assert_same(job)


def test_posterior_predictive_gives_the_same_draws_on_new_lengths(prior):
    def job():
        with regression():
            new = {"group": [2, 0], "dose": [0.5, 1.0], "response": np.zeros(2)}
            pm.set_data(new, coords={"obs": range(2)})
            draws = pm.sample_posterior_predictive(
                prior, var_names=["mean", "y"], **QUIET
            )
        return arrays(draws.posterior_predictive)

    assert_same(job)


def test_pointwise_log_likelihood_is_the_same(prior):
    options = {"extend_inferencedata": False, "progressbar": False}
    assert_same(
        lambda: arrays(pm.compute_log_likelihood(prior, model=regression(), **options))
    )


def test_a_compiled_density_follows_set_data():
    model = regression()
    with rewrites.enabled():
        logp, dlogp = model.compile_logp(), model.compile_dlogp()
    point = model.initial_point()
    new = {"group": [2, 0], "dose": [0.5, 1.0], "response": np.ones(2)}
    pm.set_data(new, model=model, coords={"obs": range(2)})
    assert logp(point) == pytest.approx(model.compile_logp()(point))
    np.testing.assert_allclose(dlogp(point), model.compile_dlogp()(point))
    model.set_data("group", [3, 1])
    for function in (logp, dlogp):
        with pytest.raises(IndexRangeError, match="group holds 3"):
            function(point)


def test_a_coefficient_of_length_one_does_not_broadcast_in_silence():
    with pm.Model(coords={"term": ["dose"]}) as model:
        pm.Normal("y", pm.Normal("slope", dims="term") * DOSE, observed=RESPONSE)
    with rewrites.enabled(), pytest.raises(ShapeError, match="slope has length 1"):
        model.compile_dlogp()({"slope": np.zeros(1)})


def test_find_map_finds_the_same_point():
    def job():
        found = pm.find_MAP(model=regression(), progressbar=False)
        return dict(found) if isinstance(found, dict) else arrays(found.posterior)

    assert_same(job, rtol=1e-4)


def test_advi_with_minibatches_takes_the_same_steps():
    def job():
        with pm.Model():
            group, y = pm.Minibatch(GROUP, RESPONSE, batch_size=8)
            pm.Normal(
                "y", pm.Normal("level", shape=3)[group], observed=y, total_size=40
            )
            fit = pm.fit(20, **QUIET)
        return {"mean": fit.mean.eval(), "loss": fit.hist}

    assert_same(job, rtol=1e-6)


def test_discrete_step_samplers_take_the_same_steps():
    def job():
        with pm.Model():
            means = pm.math.constant(np.array([-1.0, 0.0, 2.0]))
            which = pm.Categorical("which", [0.2, 0.3, 0.5], shape=4)
            is_on, count = pm.Bernoulli("is_on", 0.5), pm.Poisson("count", 3)
            pm.Normal("y", means[which] + is_on * count, observed=RESPONSE[:4])
            return arrays(pm.sample(**SHORT, **QUIET).posterior)

    assert_same(job)


def density_and_gradient(build):
    def job():
        model = build()
        point = {name: value + 0.1 for name, value in model.initial_point(0).items()}
        return {
            "logp": model.compile_logp()(point),
            "grad": model.compile_dlogp()(point),
        }

    return job


def imputed():
    with pm.Model() as model:
        dose = pm.Normal("dose", observed=np.where(DOSE > 1, np.nan, DOSE))
        pm.Normal(
            "y", pm.Normal("gain") * dose, observed=pd.Series(RESPONSE).mask(GROUP == 0)
        )
    return model


def labelled():
    with pm.Model(coords={"site": range(3), "obs": range(40)}) as model:
        group = pmd.Data("group", GROUP, dims="obs")
        level = pmd.Normal("level", sigma=pmd.HalfNormal("spread"), dims="site")
        response = pmd.Data("response", RESPONSE, dims="obs")
        pmd.Normal("y", level.isel(site=group), observed=response)
    return model


def multivariate():
    with pm.Model() as model:
        chol, _, _ = pm.LKJCholeskyCov(
            "chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1)
        )
        effects = pm.MvNormal("effects", np.zeros(2), chol=chol, shape=(3, 2))
        pm.Normal("y", effects[GROUP, 0] + effects[GROUP, 1] * DOSE, observed=RESPONSE)
    return model


def autoregressive():
    with pm.Model() as model:
        rho, start = pm.Normal("rho", shape=2), pm.Normal.dist(shape=2)
        pm.AR("y", rho, init_dist=start, observed=RESPONSE)
        pm.GARCH11("z", 0.1, pm.Beta("alpha", 1, 3), 0.2, 1.0, observed=DOSE)
    return model


def gaussian_process():
    with pm.Model() as model:
        cov = pm.gp.cov.Matern32(1, pm.HalfNormal("length"))
        pm.gp.Marginal(cov_func=cov).marginal_likelihood(
            "y", DOSE[:, None], RESPONSE, 0.5
        )
    return model


def bambi_model():
    import bambi

    data = pd.DataFrame({"y": RESPONSE > 1, "dose": DOSE, "group": GROUP.astype(str)})
    model = bambi.Model("y ~ dose + (1 + dose | group)", data, family="bernoulli")
    model.build()
    return model.backend.model


@pytest.mark.parametrize(
    "build",
    [imputed, labelled, multivariate, autoregressive, gaussian_process, bambi_model],
)
def test_density_and_gradient_are_the_same(build):
    assert_same(density_and_gradient(build))


def test_a_jax_sampler_works_and_is_guarded():
    options = {"nuts_sampler": "numpyro", **SHORT, **QUIET, "draws": 200, "tune": 200}
    stock, ours = both_ways(lambda: pm.sample(model=regression(), **options).posterior)
    assert float(ours["gain"].mean()) == pytest.approx(
        float(stock["gain"].mean()), abs=0.1
    )
    model = regression()
    model.set_data("group", GROUP + 1)
    with rewrites.enabled(), pytest.raises(IndexRangeError, match="group holds 3"):
        pm.sample(model=model, **options)
