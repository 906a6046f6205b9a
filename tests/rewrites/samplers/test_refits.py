"""A second fit compiles nothing, and its density is that of its own model."""

import ctypes
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.initial_point import make_initial_point_fn
from pytensor.graph import Apply, Op

import rewrites
from rewrites.reuse.template import Template
from rewrites.samplers.direct import Direct
from rewrites.samplers.nutpie_model import nutpie_model
from rewrites.samplers.starts import jittered_start
from tests.support import PYTHON, scan

pytestmark = pytest.mark.filterwarnings("ignore")
QUICK = {"draws": 100, "tune": 100, "chains": 1, "quiet": True, "random_seed": 1}


def spied(monkeypatch, name):
    """Return a list that gains an entry with each call of a template's method."""
    entries, method = [], getattr(Template, name)

    def spy(*arguments):
        entries.append(None)
        return method(*arguments)

    monkeypatch.setattr(Template, name, spy)
    return entries


@pytest.fixture
def builds(monkeypatch):
    return spied(monkeypatch, "__init__")


def call(function, compiled, *arguments):
    """Call one of the C functions as nutpie does."""
    words = [a.ctypes.data if hasattr(a, "ctypes") else a for a in arguments]
    words.append(compiled.user_data.ctypes.data)
    kind = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_uint64] * len(words))
    assert kind(function.address)(*words) == 0


def assert_is_stocks(model):
    """Compare the density, the gradient and the trace that a fit would sample with."""
    with rewrites.enabled(), pytensor.config.change_flags(on_opt_error="raise"):
        compiled = nutpie_model(model, None, None)
    x = np.random.default_rng(0).uniform(-0.5, 0.5, compiled.n_dim)
    gradient, logp, row = np.empty_like(x), np.empty(1), np.empty(compiled.n_expanded)
    call(compiled.compiled_logp_func, compiled, x.size, x, gradient, logp)
    call(compiled.compiled_expand_func, compiled, x.size, row.size, x, row)

    ours = {
        n: row[at].reshape(s) for n, at, s in zip(*compiled.shape_info, strict=True)
    }
    recorded = model.unobserved_value_vars
    stock = model.compile_fn(
        [model.logp(), model.dlogp(), *recorded],
        inputs=model.value_vars,
        mode=pytensor.Mode(PYTHON, "fast_compile"),
    )({value.name: ours[value.name] for value in model.value_vars})
    got = [logp[0], gradient, *(ours[variable.name] for variable in recorded)]
    for mine, theirs in zip(got, stock, strict=True):
        np.testing.assert_allclose(mine, theirs, rtol=1e-8, atol=1e-8)
    return compiled


def counts(rows=200, seed=0, scale=2.5, rate=3.0, **options):
    rng = np.random.default_rng(seed)
    with pm.Model(coords={"site": range(5)}) as model:
        site = pm.Data("site_idx", rng.integers(5, size=rows))
        x = pm.Data("x", rng.normal(size=(rows, 2)))
        level = pm.Normal(
            "level", 0.3, pm.Exponential("spread", rate, **options), dims="site"
        )
        eta = pm.Deterministic(
            "eta", level[site] + x @ pm.Normal("b", 0, scale, shape=2)
        )
        pm.Poisson("y", pt.exp(eta), observed=pm.Data("seen", rng.poisson(3, rows)))
    return model


def grouped(rows=300, seed=0):
    """Of the 40 groups, another number is seen in each data set."""
    rng = np.random.default_rng(seed)
    group = rng.integers(30 - seed, size=rows)
    with pm.Model() as model:
        level = pm.Normal("level", shape=40)
        pm.Normal("y", level[group], pm.HalfNormal("s"), observed=rng.normal(size=rows))
    return model


def series(rows=30, seed=0):
    with pm.Model() as model:
        y = pm.Data("y", np.random.default_rng(seed).normal(size=rows))
        errors = scan(
            lambda now, regime, before, theta: now - theta[regime] * before,
            sequences=[y[1:], pm.Data("regime", (np.arange(rows - 1) + seed) % 3)],
            outputs_info=[y[0]],
            non_sequences=[pm.Uniform("theta", -1, 1, shape=3)],
        )
        pm.Potential("fit", -(errors**2).sum())
    return model


@pytest.mark.parametrize("build", [counts, grouped, series])
def test_other_values_and_lengths_compile_nothing(build, builds):
    assert isinstance(assert_is_stocks(build()).compiled_logp_func, Direct)
    builds.clear()
    assert_is_stocks(build(seed=1))
    assert_is_stocks(build(seed=2, rows=237))
    assert not builds


def test_other_numbers_in_the_priors_compile_nothing(builds):
    assert_is_stocks(counts())
    builds.clear()
    assert_is_stocks(counts(scale=7.0, rate=0.2))
    assert not builds


def test_data_that_are_set_or_changed_in_place_compile_nothing(builds):
    model, other = counts(), counts(rows=150, seed=1)
    assert_is_stocks(model)
    builds.clear()
    pm.set_data({v.name: v.get_value() for v in other.data_vars}, model=model)
    assert_is_stocks(model)
    model["x"].get_value(borrow=True)[:] *= -2
    assert_is_stocks(model)
    assert not builds


def test_changes_that_other_code_must_follow():
    assert_is_stocks(counts())
    assert_is_stocks(counts(default_transform=pm.distributions.transforms.log_exp_m1))
    model = counts()
    model.set_data("x", np.sign(model["x"].get_value()))  # Now the rows repeat.
    assert_is_stocks(model)


def test_a_switch_that_the_signs_of_the_data_decided():
    x = np.linspace(1, 2, 50)
    with pm.Model() as model:
        shifted = x + pt.sqr(pm.Normal("a"))
        pm.Potential("hinge", -pt.switch(shifted < 0, 0, pt.sin(shifted)).sum())
    assert_is_stocks(model)
    x -= 1.7
    assert_is_stocks(model)


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
def test_bambi_reuses_code_and_reads_each_fits_data(sampler, builds, monkeypatch):
    import bambi

    prepared = spied(monkeypatch, "prepare")

    def slope(rows, truth):
        x = np.random.default_rng(rows).normal(size=rows)
        frame = pd.DataFrame({"x": x, "y": truth * x + 0.3 * np.cos(np.arange(rows))})
        with rewrites.enabled():
            trace = bambi.Model("y ~ x", frame).fit(inference_method=sampler, **QUICK)
        return float(trace.posterior["x"].mean())

    assert slope(80, 2.0) == pytest.approx(2, abs=0.15)
    builds.clear()
    prepared.clear()
    assert slope(67, -3.0) == pytest.approx(-3, abs=0.15)
    assert prepared
    assert not builds


def test_initial_points_are_pymcs(monkeypatch):
    model, initvals = counts(), {"spread": "prior", "b": [0.5, 2.0]}
    with rewrites.enabled():
        jittered_start(counts(rows=50), initvals)
        stock = make_initial_point_fn(
            model=model, overrides=initvals, jitter_rvs=set(model.free_RVs)
        )
        monkeypatch.setattr(pytensor, "function", None)
        np.testing.assert_equal(jittered_start(model, initvals)(7), stock(7))


class Scale(Op):
    """Its instances are equal, although they differ, and it needs a static length."""

    __props__ = ()

    def __init__(self, factor):
        self.factor = factor

    def make_node(self, x):
        return Apply(self, [x], [pt.tensor(shape=(int(x.type.shape[0]),))])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = self.factor * inputs[0]

    def pullback(self, inputs, outputs, slopes):
        return [self.factor * slopes[0]]


def test_an_op_of_the_users_is_compiled_for_each_fit(builds):
    for factor in (2.0, 3.0):
        builds.clear()
        with pm.Model() as model:
            mean = Scale(factor)(pm.Normal("b") * np.linspace(0, 1, 20))
            pm.Potential("fit", -pt.cosh(mean).sum())
        assert_is_stocks(model)
        assert builds


def test_a_new_rule_is_applied(builds):
    assert_is_stocks(series())
    builds.clear()
    tried = []

    @rewrites.rule(stages=[rewrites.Stage.LATE])
    def noted(node, facts):
        tried.append(node)

    try:
        assert_is_stocks(series())
    finally:
        rewrites.database.remove("noted")
    assert tried
    assert builds


def test_fits_in_threads_share_code_but_not_data():
    def mean(shift):
        y = shift + np.linspace(-1, 1, 50 + shift)
        with pm.Model():
            pm.StudentT("y", 4, pm.Normal("mu", 0, 30), observed=y)
            return float(rewrites.sample(**QUICK).posterior["mu"].mean())

    shifts = list(range(2, 10))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(mean, shifts)), shifts, atol=0.2)


def test_kept_code_holds_no_data():
    x = np.random.default_rng(0).normal(size=500)
    with pm.Model() as model:
        mean = pm.Deterministic("mean", pm.Normal("b") * x)
        pm.StudentT("y", 4, mean, observed=np.sin(x))
    rewrites.sample(model=model, **QUICK)
    held = [weakref.ref(x), weakref.ref(model)]
    del x, model, mean
    gc.collect()
    assert [each() for each in held] == [None, None]


def test_a_start_of_the_wrong_shape_is_refused():
    with pytest.raises(Exception, match="initial value for level"):
        rewrites.sample(model=counts(), initvals={"level": np.zeros(6)}, **QUICK)
