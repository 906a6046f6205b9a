import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytest
import xarray
from pytensor.compile import optdb
from pytensor.graph.traversal import ancestors

import rewrites
import shape_infer
from rewrites.engine import journal
from rewrites.guard import Check

QUICK = {"draws": 30, "tune": 30, "chains": 1, "quiet": True, "random_seed": 1}
LABELS = np.arange(12) % 3
TRACE = xarray.Dataset(
    {"level": (("chain", "draw", "town"), np.zeros((1, 1, 3)))},
    {"chain": [0], "draw": [0], "town": list("abc")},
)


def shops(labels=LABELS):
    with pm.Model(coords={"town": list("abc"), "shop": range(12)}) as model:
        town_idx = pm.Data("town_idx", labels, dims="shop")
        sold = pm.Data("sold", 10.0 * LABELS, dims="shop")
        level = pm.Normal("level", 0, 100, dims="town")
        pm.Normal("sales", level[town_idx], observed=sold, dims="shop")
    return model


@pytest.fixture
def compiled(monkeypatch):
    """The graphs of the gradients that nutpie samples with."""
    graphs, sample = [], nutpie.sample

    def spy(model, **kwargs):
        density = model.logp_func  # A template, or nutpie's own function.
        graph = density.maker.fgraph if hasattr(density, "maker") else density
        graphs.append(list(ancestors(graph.outputs)))
        return sample(model, **kwargs)

    monkeypatch.setattr(nutpie, "sample", spy)
    return graphs


def test_both_ways_reach_nutpie_and_return_the_same(compiled):
    model = shops()
    with journal.recording() as events:
        ours = rewrites.sample(model=model, **QUICK)
    assert any(event.unproved is None for event in events)
    assert "shapeproof_guard" not in optdb
    with rewrites.enabled(), journal.recording() as events, model:
        plain = pm.sample(**QUICK)
    assert any(event.unproved is None for event in events)

    # On known data all is proved, and the rules leave no variable with a row a shop.
    assert len(compiled) == 2
    for variables in compiled:
        assert not any(isinstance(x.owner_op, Check) for x in variables)
        assert not any({12, None} & {*getattr(x.type, "shape", ())} for x in variables)

    assert set(ours.children) == set(plain.children)
    for group in ("constant_data", "observed_data"):
        xarray.testing.assert_equal(ours[group].dataset, plain[group].dataset)
    assert ours.posterior["level"].coords["town"].values.tolist() == list("abc")
    means = ours.posterior["level"].mean(("chain", "draw"))
    np.testing.assert_allclose(means, [0, 10, 20], atol=1)
    model.set_data("town_idx", LABELS[::-1])


@pytest.mark.parametrize(
    "start",
    [
        lambda model: rewrites.sample(model=model),
        lambda model: pm.sample(model=model),
        lambda model: pm.sample(model=model, nuts_sampler="pymc"),
        lambda model: pm.sample_prior_predictive(model=model),
        lambda model: pm.sample_posterior_predictive(TRACE, model=model),
        lambda model: nutpie.compile_pymc_model(model),
    ],
)
def test_the_same_message_before_sampling(start):
    model = shops(LABELS + 1)
    with pytest.raises(IndexError) as expected:
        shape_infer.check(model)
    with rewrites.enabled(), pytest.raises(IndexError) as caught:
        start(model)
    assert str(caught.value) == str(expected.value)


def test_data_may_be_set_after_compiling():
    model = shops(LABELS + 1)
    with rewrites.enabled(), model:
        logp = model.compile_logp(mode=pytensor.Mode("py", "fast_run"))
    model.set_data("town_idx", LABELS)
    assert np.isfinite(logp({"level": np.zeros(3)}))


def test_predictions_need_no_observations():
    with pm.Model():
        x = pm.Data("x", np.ones(4))
        pm.Normal("y", pm.Normal("b") * x, observed=np.ones(4), shape=x.shape)
        pm.set_data({"x": np.ones(2)})
        with rewrites.enabled():
            draws = pm.sample_posterior_predictive(
                [{"b": np.array(0.0)}],
                return_inferencedata=False,
                progressbar=False,
                compile_kwargs={"mode": "FAST_COMPILE"},
            )
    assert draws["y"].shape[-1] == 2


def test_predictions_from_a_trace_that_is_longer_than_the_new_coords():
    model = shops()
    model.set_dim("town", 2, list("ab"))
    with rewrites.enabled():
        draws = pm.sample_posterior_predictive(
            TRACE,
            model=model,
            freeze_vars=["level"],
            return_inferencedata=False,
            progressbar=False,
            compile_kwargs={"mode": "FAST_COMPILE"},
        )
    assert draws["sales"].shape[-1] == 12


def test_a_failure_leaves_the_rules_off():
    with pytest.raises(ValueError, match="random_seed"):
        rewrites.sample(model=shops(), random_seed=-1)
    assert "shapeproof_guard" not in optdb


def test_data_that_nutpie_swaps_in():
    def fit(**data):
        swapped = compiled.with_data(**data)
        return nutpie.sample(
            swapped, draws=50, tune=50, chains=1, seed=1, progress_bar=False
        )

    with shops() as model, rewrites.enabled():
        pm.Deterministic("scaled", model["level"][0] * pm.Data("scales", np.ones(4)))
        compiled = nutpie.compile_pymc_model(model)
        levels = fit(town_idx=LABELS[:9], sold=5.0 * LABELS[:9]).posterior["level"]
        np.testing.assert_allclose(levels.mean(("chain", "draw")), [0, 5, 10], atol=1)
        with pytest.raises(
            IndexError, match=r"with_data \(town_idx.*holds 3.* of level "
        ):
            fit(town_idx=LABELS + 1)
        with pytest.raises(shape_infer.ShapeError, match="has length 9"):
            fit(town_idx=LABELS[:9])
        with pytest.raises(shape_infer.ShapeError, match=r"scaled now has shape \(5,"):
            fit(scales=np.ones(5))
