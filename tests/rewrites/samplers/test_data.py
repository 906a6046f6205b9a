"""A fit's compilations see its data, and nothing that outlives the fit does."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.model.transform.optimization import freeze_model

import rewrites
from rewrites.engine import journal
from rewrites.samplers.data import with_present_data
from tests.support import PYTHON, scan

pytestmark = pytest.mark.filterwarnings("ignore")
QUICK = {"draws": 40, "tune": 40, "chains": 1, "quiet": True, "random_seed": 1}
VALUES = np.linspace(-1, 1, 200)


@pytest.fixture(autouse=True)
def on_python():
    mode = pytensor.Mode(PYTHON, "fast_run")
    with pytensor.config.change_flags(mode=mode, on_opt_error="raise"):
        yield


def located(name="", **options):
    with pm.Model(name) as model:
        pm.Normal("y", pm.Normal("mu", 0, 50, **options), observed=pm.Data("v", VALUES))
    return model


def fit(model, **options):
    """Return the posterior mean under `enable`, and whether the data were summed."""
    with rewrites.enabled(), journal.recording() as events:
        trace = pm.sample(model=model, **QUICK | options)
    is_summed = any(e.rule.startswith("sum_") and not e.unproved for e in events)
    return float(trace.posterior[model["mu"].name].mean()), is_summed


def sub_model():
    with pm.Model():
        return located("part")


@pytest.mark.parametrize(
    "build",
    [located, sub_model, lambda: located(initval=pytensor.shared(0.1) * 2)],
    ids=["plain", "sub-model", "symbolic start"],
)
def test_the_rules_read_the_data_of_each_fit(build):
    model = build()
    assert fit(model) == (pytest.approx(0, abs=0.1), True)
    model["v"].set_value(VALUES + 3)
    assert fit(model) == (pytest.approx(3, abs=0.1), True)


def test_step_methods_without_gradients_get_the_rules_too():
    with located() as model:
        pm.Bernoulli("other", 0.5)
    with rewrites.enabled(), journal.recording() as events:
        pm.sample(model=model, **QUICK)
    summed = [e for e in events if e.rule.startswith("sum_") and not e.unproved]
    assert len(summed) >= 2


def test_a_callback_may_set_the_data():
    model = located()
    mean, is_summed = fit(model, callback=lambda **_: model.set_data("v", VALUES + 1))
    assert (mean, is_summed) == (pytest.approx(1, abs=0.1), False)


def test_a_step_method_may_set_the_data():
    class Shifting(pm.Metropolis):
        def step(self, point):
            model.set_data("v", VALUES + 1)
            return super().step(point)

    with located() as model:
        step = Shifting([pm.Normal("other")])
    assert fit(model, step=step) == (pytest.approx(1, abs=0.1), False)


def test_a_model_that_keeps_its_functions_follows_its_data():
    model = freeze_model(located())
    fit(model)
    model.set_data("v", VALUES + 3)
    assert fit(model)[0] == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("length", [1, 3])
def test_a_scan_takes_data_of_any_length(length):
    with pm.Model(coords={"unit": range(length)}) as model:
        start, rate = pm.Data("start", np.ones(length)), pm.Normal("r", dims="unit")
        path = scan(
            lambda x, r: pt.tanh(x * r),
            outputs_info=[start],
            non_sequences=[rate],
            n_steps=3,
        )
        pm.Potential("end", path[-1].sum())
    graphs = [model.logp(), *with_present_data(model, [model.logp()])]
    slopes = [pt.grad(logp, model.value_vars[0]) for logp in graphs]
    stock, ours = model.compile_fn(slopes)({"r": np.full(length, 0.3)})
    np.testing.assert_allclose(ours, stock)
