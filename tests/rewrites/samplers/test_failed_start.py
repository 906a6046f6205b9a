import sys

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.exceptions import SamplingError
from pytensor.graph import Op

import rewrites
from rewrites.samplers.diagnosis import diagnose

X = np.array([1.0, 2.0, 0.0, 3.0])
SHORT = {"tune": 5, "chains": 1, "quiet": True, "compute_convergence_checks": False}


def model_of(build):
    with pm.Model(coords={"day": ["mon", "tue", "wed", "thu"]}) as model:
        build(pm.Data("x", X, dims="day"))
    return model


def log_of_a_negative(x):
    mean = pt.log(x + pm.Normal("level", -1.5, 0.1, initval=-1.5) / 10)
    pm.Normal("y", mean, observed=X, dims="day")


def root_of_zero(x):
    place = pm.Normal("place", dims="day")
    mean = pt.sqrt(pt.sqr(place - place[[1, 0, 2, 0]]) / (1 + x))
    pm.Normal("y", mean, observed=X, dims="day")


def saturated(x):
    angle = pt.arccos(pt.tanh(100 * pm.Normal("b", 5) * x))
    pm.Normal("y", angle, observed=X, dims="day")


def beyond_the_bound(x):
    pm.Uniform("y", 0, pm.HalfNormal("top", 0.1), observed=X)


def indefinite(x):
    cov = np.array([[1, 2], [2, 1]]) * pm.HalfNormal("s")
    pm.MvNormal("y", 0, cov, observed=X[:2])


def negative_scale(x):
    pm.Normal("y", 0, pm.Normal("s", -5) + x, observed=X)


def overflow(x):
    pm.Poisson("y", pt.exp(pm.Normal("b", 2) * 1000 * x), observed=[1, 1, 1, 1])


def behind_a_stabilised_term(x):
    b = pm.Normal("b", 5)
    pm.Bernoulli("cured", logit_p=100 * b * x, observed=[0, 0, 0, 0])
    pm.Potential("y", pt.log(x - b).sum())


def derived(x):
    def dist(top, size):
        return 2 * pm.Uniform.dist(0, top, size=size)

    pm.CustomDist("y", pm.HalfNormal("top", 0.1), dist=dist, observed=X)


class Solver(Op):
    itypes = otypes = (pt.dscalar,)

    def perform(self, node, inputs, outputs):
        raise ArithmeticError("no convergence")


def unordered(x):
    ordered = pm.distributions.transforms.ordered
    pm.Normal("cuts", shape=3, transform=ordered)


CAUSES = {
    log_of_a_negative: [
        "In y",
        "row 2 (day=wed)",
        "Log(x + (level / 10.0)) is nan",
        "pt.log(x",
    ],
    root_of_zero: [
        "In y",
        "with respect to place",
        "row 2 (day=wed)",
        "Sqrt",
        "pt.sqrt",
    ],
    beyond_the_bound: ["row 0, where 1.0 is observed", "is above top", "3 of 4 rows"],
    indefinite: ["In y", "Cholesky", "positive definite"],
    negative_scale: ["In y", "row 0", "Normal needs sigma > 0"],
    overflow: ["In y", "Exp(", "is inf", "pt.exp"],
    behind_a_stabilised_term: ["In y", "Log(x - b)", "4 of 4 rows"],
    derived: ["In y", "row 0"],
    unordered: ["cuts", "transform"],
    lambda x: pm.Potential("y", Solver()(pm.Normal("b"))): ["In y", "no convergence"],
    lambda x: pm.Flat("unused", dims="day"): ["unused is 0 at row 0 (day=mon)"],
}


@pytest.mark.parametrize("build", CAUSES)
def test_the_cause_is_named(build):
    text = diagnose(model_of(build))
    assert not [word for word in CAUSES[build] if word not in text], text
    assert "test_failed_start.py" in text


def test_a_start_that_works_has_no_cause():
    assert diagnose(model_of(beyond_the_bound), {"top": 50.0}) == ""


def test_through_our_sample():
    with pytest.raises(
        RuntimeError, match=r"(?s)could not start.*gradient.*day=mon.*ArcCos.*All init"
    ):
        rewrites.sample(5, model=model_of(saturated), **SHORT)


@pytest.mark.parametrize(
    ("sampler", "error"), [("nutpie", RuntimeError), ("pymc", SamplingError)]
)
def test_after_enable_alone(sampler, error):
    model = model_of(log_of_a_negative)
    with rewrites.enabled(), pytest.raises(error, match="day=wed") as caught:
        pm.sample(5, model=model, nuts_sampler=sampler, **SHORT)
    assert str(caught.value).count("could not start") == 1


def test_nutpie_alone_on_a_variable_without_a_slope():
    model = model_of(lambda x: pm.Normal("y", pm.Flat("b", dims="day") * x, observed=X))
    with rewrites.enabled():
        compiled = nutpie.compile_pymc_model(model)
        with pytest.raises(RuntimeError, match="with respect to b is 0 at row 2"):
            nutpie.sample(compiled, draws=5, tune=5, chains=1, progress_bar=False)


def test_disable_stops_watching():
    with rewrites.enabled():
        assert "shapeproof" in map(sys.monitoring.get_tool, range(6))
    assert "shapeproof" not in map(sys.monitoring.get_tool, range(6))
