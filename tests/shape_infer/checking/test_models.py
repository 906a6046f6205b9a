import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from pytensor.compile.maker import FunctionMaker

from shape_infer import DimensionWarning, IndexRangeError, ShapeError, check

pytestmark = pytest.mark.filterwarnings("error::shape_infer.DimensionWarning")


def shops(labels=(0, 0, 1, 2), **likelihood):
    with pm.Model(coords={"town": ["a", "b", "c"]}) as model:
        town_idx = pm.Data("town_idx", np.array(labels))
        price = pm.Data("price", np.ones(4))
        level = pm.Normal("level", dims="town")
        mean = level[town_idx] + pm.Normal("slope") * price
        shape = {"shape": price.shape} if likelihood else {}
        pm.Normal("sales", mean, observed=pm.Data("sold", np.ones(4)), **shape)
    return model


def report(model):
    with pytest.raises(ShapeError) as caught:
        check(model)
    return str(caught.value)


def test_labels_out_of_range():
    with pytest.raises(IndexRangeError, match=r"In sales.*town_idx holds 3") as caught:
        check(shops([1, 1, 2, 3]))
    for part in ("level (from town)", "1-based", "mean = level[town_idx]", "Fix:"):
        assert part in str(caught.value)


def test_observed_categories_out_of_range():
    with pm.Model(coords={"party": range(3)}) as model:
        shares = pm.Dirichlet("shares", np.ones(3), dims="party")
        pm.Categorical("vote", shares, observed=pm.Data("ballots", [0, 1, 2, 2]))
    check(model)
    model.set_data("ballots", [1, 2, 3, 3])
    assert "vote run from 1 to 3, but its 3 categories from 0 to 2" in report(model)


def test_two_faults_give_two_problems():
    model = shops([1, 1, 2, 3])
    model.set_data("price", np.ones(7))
    text = report(model)
    assert text.startswith("2 shape problems")
    assert "price has shape (7,)" in text


def test_it_compiles_nothing_and_changes_nothing(monkeypatch):
    model = shops()
    before = (
        model.str_repr(),
        model["level"].owner.inputs[0].get_value().bit_generator.state,
    )
    monkeypatch.setattr(FunctionMaker, "__init__", None)
    check(model)
    after = (
        model.str_repr(),
        model["level"].owner.inputs[0].get_value().bit_generator.state,
    )
    assert before == after


def test_stale_observations_matter_only_to_the_density():
    model = shops(follows_price=True)
    pm.set_data({"town_idx": [0, 1], "price": np.ones(2)}, model=model)
    assert "the log density of sales" in report(model)
    check(model, observed=False)


def test_data_that_clash_with_coords():
    with pm.Model(coords={"day": range(3)}) as model:
        pm.Data("rain", np.ones(3), dims="day")
        pm.Data("sun", np.ones(3), dims="day")
        pm.set_data({"rain": np.ones(5)}, coords={"day": range(5)})
    assert "sun has length 3, but its dimension day has length 5" in report(model)


def test_labels_that_were_left_behind():
    with pm.Model() as model:
        rain = pm.Data("rain", np.ones(3), dims="day", coords={"day": range(3)})
    rain.set_value(np.ones(4))
    assert "day has length 4, but 3 labels" in report(model)


def grid(rows, columns, dims):
    with pm.Model(coords={"town": rows, "year": columns}) as model:
        level = pm.Normal("level", dims=("town", "year"))
        pm.Deterministic("growth", level.T, dims=dims)
    return model


def test_swapped_dimensions():
    check(grid(range(2), range(3), ("year", "town")))
    assert "look swapped" in report(grid(range(2), range(3), ("town", "year")))


def test_swapped_dimensions_of_equal_length_warn():
    check(grid(range(3), range(3), ("year", "town")))
    with pytest.warns(DimensionWarning, match="growth.*year.*town"):
        check(grid(range(3), range(3), ("town", "year")))
    with pm.Model(coords={"town": range(3), "year": range(3)}) as model:
        rain = pm.Data("rain", np.ones(3), dims="year")
        pm.Deterministic("crop", pm.Normal("soil", dims="town") * rain)
    with pytest.warns(DimensionWarning, match="crop.*town.*year"):
        check(model)


def test_two_names_for_the_same_labels_do_not_warn():
    check(grid(list("xyz"), list("xyz"), ("town", "year")))


def test_a_length_of_one_that_only_a_draw_would_stretch():
    with pm.Model() as model:
        pm.Normal("y", pm.Data("mean", np.ones(1)), observed=np.ones(4))
    assert "mean has length 1" in report(model)


def test_labelled_tensors():
    with pm.Model(coords={"town": range(3), "row": range(4)}) as model:
        idx = pmd.Data("idx", np.array([0, 1, 2, 2]), dims=("row",))
        level = pmd.Normal("level", dims=("town",))
        y = pmd.as_xtensor(np.ones(4), dims=("row",))
        pmd.Normal("y", level.isel(town=idx), observed=y, dims=("row",))
    check(model)
    model.set_data("idx", np.array([1, 2, 3, 3]))
    assert "holds 3" in report(model)


Y = np.linspace(0.1, 0.9, 6)
NORMAL = pm.Normal.dist


def covariance():
    sd = pm.Exponential.dist(1, size=3)
    chol, _, _ = pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=sd)
    pm.MvNormal("y", pm.Normal("m", shape=3), chol=chol, observed=Y.reshape(2, 3))


def process():
    gp = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.HalfNormal("scale")))
    gp.marginal_likelihood("y", Y[:, None], Y, sigma=1)
    gp.conditional("new", Y[:2, None])


def minibatch():
    x, y = pm.Minibatch(Y, Y, batch_size=2)
    pm.Normal("y", pm.Normal("b") * x, observed=y, total_size=6)


def nested():
    with pm.Model("inner"):
        pm.Potential("p", pm.Flat("f", shape=2).sum())


CORRECT = {
    "empty": lambda: None,
    "no rows": lambda: pm.Normal(
        "y", pm.Normal("a", shape=2)[pm.Data("i", np.zeros(0, int))], observed=Y[:0]
    ),
    "negative labels": lambda: pm.Normal(
        "y", pm.Normal("a", shape=2)[pm.Data("i", [-2, 1])]
    ),
    "drawn labels": lambda: pm.Normal(
        "y", pm.Normal("a", shape=2)[pm.Poisson("k", 1, shape=6)], observed=Y
    ),
    "missing": lambda: pm.Normal(
        "y", pm.Normal("a", shape=6), observed=np.where(Y < 0.3, np.nan, Y)
    ),
    "mixture": lambda: pm.NormalMixture(
        "y", pm.Dirichlet("w", np.ones(3)), pm.Normal("m", shape=3), 1, observed=Y
    ),
    "censored": lambda: pm.Censored("y", NORMAL(pm.Normal("m")), 0, Y + 1, observed=Y),
    "truncated": lambda: pm.Truncated(
        "y", pm.Gamma.dist(pm.HalfNormal("a"), 1), 0, 2, observed=Y
    ),
    "walk": lambda: pm.GaussianRandomWalk("w", init_dist=NORMAL(), shape=(2, 5)),
    "autoregression": lambda: pm.AR(
        "y", pm.Normal("r", shape=2), init_dist=NORMAL(), observed=Y
    ),
    "zero sum": lambda: pm.ZeroSumNormal("z", shape=(3, 4), n_zerosum_axes=2),
    "ordinal": lambda: pm.OrderedLogistic(
        "y", pm.Normal("e") * Y, np.arange(3.0), observed=np.arange(6) % 4
    ),
    "counts": lambda: pm.Multinomial(
        "y", 3, pm.Dirichlet("p", np.ones(2)), observed=[[1, 2], [3, 0]]
    ),
    "hurdle": lambda: pm.HurdleGamma("y", pm.Beta("p", 1, 1), 1, 1, observed=Y),
    "correlation": lambda: pm.LKJCorr("c", n=3, eta=1),
    "sticks": lambda: pm.StickBreakingWeights("s", 1, K=4),
    "own density": lambda: pm.CustomDist(
        "y", pm.Normal("t", shape=2), logp=lambda y, t: -((y - t[0]) ** 2), observed=Y
    ),
    "own graph": lambda: pm.CustomDist(
        "y",
        pm.Normal("t"),
        dist=lambda t, size: pt.exp(NORMAL(t, size=size)),
        observed=Y,
    ),
    "no density": lambda: pm.CustomDist(
        "y", random=lambda rng, size: rng.normal(size=size)
    ),
    "covariance": covariance,
    "process": process,
    "minibatch": minibatch,
    "nested": nested,
}


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("name", CORRECT)
def test_correct_models_pass(name):
    with pm.Model() as model:
        CORRECT[name]()
    assert check(model) is None


def test_a_deterministic_that_is_not_recorded_need_not_fit_its_dims():
    with pm.Model(coords={"level": range(4)}) as model:
        pm.Deterministic("p", pm.Normal("cuts", shape=3).cumsum(), dims="level")
    check(model, var_names=["cuts"])
    with pytest.raises(ShapeError, match="axis 0 of p has length 3"):
        check(model, var_names=["cuts", "p"])
