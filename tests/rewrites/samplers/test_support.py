"""A discrete value outside its support is a rejected point, even as an index."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import rewrites
from shape_infer import IndexRangeError
from tests.support import PYTHON, scan

pytestmark = pytest.mark.filterwarnings("ignore")
MEANS = pt.constant(np.array([-1.0, 0.0, 2.0]))

USES = {
    "gather": lambda z: MEANS[z],
    "scalar": lambda z: MEANS[z[1]],
    "shifted": lambda z: MEANS[z - 3],
    "twice": lambda z: MEANS[pt.constant([2, 0, 1])[z]],
    "scatter": lambda z: MEANS[z].inc(1.0).sum(),
    "scan": lambda z: scan(lambda k: MEANS[k], sequences=[z]),
}


@pytest.fixture(autouse=True)
def on_python():
    mode = pytensor.Mode(PYTHON, "fast_run")
    with pytensor.config.change_flags(mode=mode, on_opt_error="raise"):
        yield


def model_of(use=USES["gather"], highest=2):
    with pm.Model() as model:
        z = pm.DiscreteUniform("z", 0, highest, shape=2)
        pm.Normal("y", use(z) + pm.Normal("shift"), observed=[0.5, 1.5])
        pm.Potential("penalty", -(use(z) ** 2).sum() / 10)
    return model


@pytest.mark.parametrize("use", USES)
def test_only_points_outside_the_support_change(use):
    model = model_of(USES[use])
    stock = model.compile_logp()
    with rewrites.enabled():
        ours = model.compile_logp()
    inside = {"z": np.array([2, 1]), "shift": 0.3}
    assert ours(inside) == pytest.approx(stock(inside))
    for z in (7, -9):
        assert ours({"z": np.array([0, z]), "shift": 0.3}) == -np.inf


def test_an_index_that_the_prior_allows_still_raises():
    with rewrites.enabled():
        logp = model_of(highest=3).compile_logp()
    assert logp({"z": np.array([0, 4]), "shift": 0.0}) == -np.inf
    with pytest.raises(IndexRangeError, match="z holds 3"):
        logp({"z": np.array([0, 3]), "shift": 0.0})


def test_a_sum_that_is_no_density_still_raises():
    k = pt.lvector("k")
    total = pt.switch(k > 2, -np.inf, 0.0).sum() + MEANS[k].sum()
    with rewrites.enabled(), pytest.raises(IndexRangeError):
        pytensor.function([k], total)([5])


@pytest.mark.parametrize(
    "run",
    [
        lambda **options: pm.sample(60, tune=0, **options),
        lambda **options: pm.sample(
            60, tune=0, step=pm.DEMetropolisZ(pm.modelcontext(None).free_RVs), **options
        ),
        lambda **options: pm.sample_smc(40, **options),
    ],
    ids=["Metropolis", "DEMetropolisZ", "SMC"],
)
def test_samplers_draw_as_if_the_index_were_clipped(run):
    def draws(use):
        with rewrites.enabled(), model_of(use):
            trace = run(chains=1, cores=1, random_seed=1, progressbar=False)
        return trace.posterior["z"].values

    ours = draws(USES["gather"])
    assert len(np.unique(ours)) > 1
    np.testing.assert_array_equal(ours, draws(lambda z: MEANS[z.clip(0, 2)]))
