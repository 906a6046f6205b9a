"""`rewrites.sample` returns a trace with the whole structure of `pymc.sample`'s."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
import xarray

import rewrites
from tests.support import PYTHON

pytestmark = pytest.mark.filterwarnings("ignore")
SHORT = {
    "draws": 8,
    "tune": 8,
    "chains": 1,
    "cores": 1,
    "random_seed": 1,
    "quiet": True,
}
SITE, DOSE = np.arange(12) % 3, np.linspace(-1, 1, 12)
COORDS = {"site": list("abc"), "obs": range(12)}


def everyday():
    """Variables out of alphabetical order, and names that share an expression."""
    with pm.Model("shop", coords=COORDS) as model:
        site = pm.Data("site_idx", SITE, dims="obs")
        offset = pm.Deterministic("offset", pm.Data("dose", DOSE, dims="obs"))
        level, gain = pm.Normal("level", dims="site"), pm.Normal("gain")
        mean = pm.Deterministic("mean", level[site] + gain * offset, dims="obs")
        pm.Deterministic("prediction", mean, dims="obs")
        pm.Deterministic("is_high", gain > 0)
        with pm.Model("part"):
            noise = pm.HalfNormal("noise", initval=pm.Data("start", 1.0) * 2)
        pm.Normal("y", mean, noise, observed=np.ma.masked_greater(DOSE, 0.9))
        pm.Potential("penalty", -(gain**2))
    return model


def labelled():
    with pm.Model(coords=COORDS) as model:
        level = pmd.Normal("level", sigma=pmd.HalfNormal("spread"), dims="site")
        mean = level.isel(site=pmd.Data("site_idx", SITE, dims="obs"))
        dose = pmd.Data("dose", DOSE, dims="obs")
        pmd.Normal("y", pmd.Deterministic("mean", mean), observed=dose)
    return model


def constrained():
    with pm.Model(coords=COORDS | {"one": ["only"]}) as model:
        w, shift = (
            pm.Dirichlet("w", np.ones(3), dims="site"),
            pm.Normal("s", dims="one"),
        )
        mu = pm.ZeroSumNormal("mu", dims="site")
        pm.NormalMixture("y", w, mu + shift[0], observed=DOSE, dims="obs")
    return model


def discrete():
    with pm.Model(coords=COORDS) as model:
        z = pm.Binomial("z", 2, 0.5, observed=np.ma.masked_array(SITE, DOSE > 0.7))
        mean = pm.Normal("level", dims="site")[z.clip(0, 2)] * pm.Bernoulli("on", 0.5)
        pm.Normal("y", mean, observed=pm.Data("dose", DOSE, dims="obs"), dims="obs")
    return model


def without_data():
    with pm.Model() as model:
        pm.Uniform("b", 0, pm.Exponential("a", 1), shape=(2, 1))
    return model


def outline(trace):
    return [
        (
            node.path,
            [(k, v.dims, v.shape, v.dtype) for k, v in node.data_vars.items()],
            {k: v.values.tolist() for k, v in node.coords.items()},
            list(node.attrs),
        )
        for node in trace.subtree
    ]


def assert_same_structure(model, **options):
    stock = pm.sample(model=model, **SHORT | options)
    ours = rewrites.sample(model=model, **SHORT | options)
    assert outline(ours) == outline(stock)
    for group in {"constant_data", "observed_data"} & set(stock.children):
        xarray.testing.assert_equal(ours[group].dataset, stock[group].dataset)
    return stock, ours


@pytest.fixture
def on_python():
    with pytensor.config.change_flags(mode=pytensor.Mode(PYTHON, "fast_run")):
        yield


@pytest.mark.parametrize(
    "build", [everyday, labelled, constrained, discrete, without_data]
)
def test_pymc_samplers(build, on_python):
    assert_same_structure(build())


@pytest.mark.parametrize("sampler", ["nutpie", "numpyro", "blackjax"])
def test_external_samplers(sampler):
    pytest.importorskip(sampler)
    assert_same_structure(everyday(), nuts_sampler=sampler)


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (labelled, {"chains": None, "cores": 3, "tune": 0, "target_accept": 0.9}),
        (
            constrained,
            {
                "nuts": {"max_treedepth": 3},
                "idata_kwargs": {"include_transformed": True},
                "discard_tuned_samples": False,
                "initvals": {"w": [0.2, 0.3, 0.5]},
                "var_names": ["w"],
            },
        ),
    ],
)
def test_nutpie_gets_the_settings_and_the_seed_that_pymc_gives_it(build, options):
    with rewrites.enabled():  # It spares stock's long compiling.
        traces = assert_same_structure(build(), **options)
    stock, ours = (t.sample_stats.attrs["inference_library_settings"] for t in traces)
    assert ours == stock
    stock, ours = (t.posterior.dataset.isel(draw=0) for t in traces)
    xarray.testing.assert_allclose(ours, stock)


def test_options(on_python):
    assert_same_structure(
        everyday(),
        initvals={"part::noise_log__": 0.1},
        var_names=["shop::prediction", "shop::gain"],
        discard_tuned_samples=False,
    )


def test_a_subclass_has_its_own_density(on_python):
    class Tempered(pm.Model):
        def logp(self, *args, **kwargs):
            return 0.01 * super().logp(*args, **kwargs)

    with Tempered() as model:
        pm.Normal("y", pm.Normal("level"), observed=np.zeros(99))
    trace = rewrites.sample(model=model, **SHORT | {"draws": 200, "tune": 100})
    assert 0.6 < trace.posterior["level"].std() < 1.6
