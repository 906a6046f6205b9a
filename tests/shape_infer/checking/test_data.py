"""Each mistake is named, with its row and value. Sound models that look alike are not."""

import warnings

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from shape_infer import DataError, DataWarning, ShapeError, check

N = 12
X, Y = np.random.default_rng(0).normal(size=(2, N))
POSITIVE, COUNTS, ROWS = np.exp(Y), np.arange(N) % 4, np.arange(N)
CODES = np.where(ROWS == 5, -1, ROWS % 3)
COORDS = {
    "home": [f"h{k}" for k in ROWS],
    "shop": ["quay", "mall", "park"],
    "county": range(9),
}
NORMAL = pm.Normal.dist

pytestmark = pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")


def put(values, value, at=7):
    values = np.array(values, dtype=np.result_type(values, value))
    values[at] = value
    return values


def b(**options):
    return pm.Normal("b", **options)


def s(name="s"):
    return pm.HalfNormal(name)


def shared(name, values):
    """`pm.Data` refuses NaN at first, but takes it later."""
    data = pm.Data(name, np.zeros_like(values), dims=("home", None)[: values.ndim])
    data.set_value(values)
    return data


def square(value, mean):
    return -((value - mean) ** 2)


def notices(build, **options):
    with pm.Model(coords=COORDS) as model:
        build()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            check(model, **options)
        except ShapeError as error:
            return [error, *(each.message for each in caught)]
    return [each.message for each in caught]


def assert_one(build, kind, *words, **options):
    [notice] = notices(build, **options)
    lines = str(notice).splitlines()
    text = "\n".join(line for line in lines if 'File "' not in line)
    assert isinstance(notice, kind), text
    assert "problems" not in lines[0], text
    assert not [word for word in words if word not in text], text
    for word in (
        "Subtensor",
        "Alloc",
        "NoneConst",
        "Generator",
        "requested",
        "Elemwise",
    ):
        assert word not in text
    assert "test_data.py" in str(notice)
    assert "check(model" not in str(notice)
    return text


IMPOSSIBLE = {
    "zero amount": (
        lambda: pm.LogNormal("y", b(), observed=put(POSITIVE, 0), dims="home"),
        "row 7 (home=h7), where 0.0 is observed",
        "1 of 12 rows is",
    ),
    "zero for a gamma": (
        lambda: pm.Gamma("y", s(), 1, observed=put(POSITIVE, 0, [7, 9])),
        "row 7",
        "2 of 12 rows",
    ),
    "zero for a gamma by its mean": (
        lambda: pm.Gamma("y", mu=pt.exp(b() * X), sigma=s(), observed=put(POSITIVE, 0)),
        "row 7",
    ),
    "zero for a Weibull": (
        lambda: pm.Weibull("y", s(), s("t"), observed=put(POSITIVE, 0)),
        "row 7",
    ),
    "one for a beta": (
        lambda: pm.Beta("y", s(), s("t"), observed=put(POSITIVE / 100, 1)),
        "row 7, where 1.0",
    ),
    "negative count": (lambda: pm.Poisson("y", s(), observed=put(COUNTS, -2)), "-2"),
    "two for a coin": (
        lambda: pm.Bernoulli("y", logit_p=b() * X, observed=put(COUNTS % 2, 2)),
        "row 7, where 2",
    ),
    "successes": (
        lambda: pm.Binomial(
            "y",
            pm.Data("trials", ROWS + 3),
            pm.Beta("p", 1, 1),
            observed=put(COUNTS, 11),
        ),
        "the observation (11) is above trials (10)",
    ),
    "censored": (
        lambda: pm.Censored("y", NORMAL(b()), None, 5.0, observed=put(Y, 5.5)),
        "(5.5) is above 5.0",
    ),
    "truncated": (
        lambda: pm.Truncated(
            "y", pm.Gamma.dist(s(), 1), 0, 50, observed=put(POSITIVE, 51)
        ),
        "row 7, where 51.0",
    ),
    "inflated": (
        lambda: pm.ZeroInflatedPoisson("y", 0.5, s(), observed=put(COUNTS, -1)),
        "row 7, where -1",
    ),
    "mixture": (
        lambda: pm.Mixture(
            "y",
            pm.Dirichlet("w", [1, 1]),
            [pm.Exponential.dist(s()), pm.LogNormal.dist(b())],
            observed=put(POSITIVE, -3),
        ),
        "row 7, where -3.0",
    ),
    "total": (
        lambda: pm.Multinomial(
            "y", 3, pm.Dirichlet("p", [1, 1]), observed=[[1, 2], [3, 1], [0, 3]]
        ),
        "row 1, where [3, 1] is observed",
    ),
    "no exposure": (
        lambda: pm.Poisson(
            "y", s() * pm.Data("days", put(POSITIVE, 0)), observed=COUNTS
        ),
        "row 7, where 3",
        "days",
    ),
    "beyond a bounded parameter": (
        lambda: pm.Uniform(
            "y", 0, pm.Beta("top", 1, 1), observed=put(POSITIVE / 100, 1.7)
        ),
        "row 7, where 1.7",
    ),
    "missing predictor": (
        lambda: pm.Normal("y", b() * shared("age", put(X, np.nan)), observed=Y),
        "row 7 (home=h7)",
        "age is nan",
    ),
    "missing in a design": (
        lambda: pm.Bernoulli(
            "y",
            logit_p=shared("X", put(np.c_[X, Y], np.nan, (7, 1))) @ b(shape=2),
            observed=COUNTS % 2,
        ),
        "X is nan at entry [7, 1]",
        "1 of 12 rows is",
    ),
    "missing under categories": (
        lambda: pm.Categorical(
            "y", logit_p=put(X, np.nan)[:, None] * b(shape=4), observed=COUNTS
        ),
        "row 7, where 3 is observed",
        "1 of 12 rows",
    ),
    "missing for a group": (
        lambda: pm.Normal("y", (b() * put(X[:3], np.nan, 2))[ROWS % 3], observed=Y),
        "row 2",
        "4 of 12 rows",
    ),
    "missing for two terms": (
        lambda: [
            pm.Normal(name, mean, observed=Y)
            for mean in [b() * shared("age", put(X, np.nan))]
            for name in "yz"
        ],
        "age is nan",
    ),
    "missing under a multivariate": (
        lambda: pm.MvNormal("y", b() * put(X, np.nan), np.eye(N), observed=Y),
        "row 7",
        "is nan",
    ),
    "infinite predictor": (
        lambda: pm.Normal("y", b() * shared("age", put(X, np.inf)), observed=Y),
        "row 7",
        "age is inf",
    ),
    "log of zero": (
        lambda: pm.Normal(
            "y", b() * pt.log(pm.Data("dose", put(POSITIVE, 0))), observed=Y
        ),
        "Log(dose) is -inf for dose = 0.0",
    ),
    "negative error": (
        lambda: pm.Normal("y", b(), pm.Data("se", put(POSITIVE, -1)), observed=Y),
        "row 7",
        "se (-1.0) is not above 0",
        "but Normal needs sigma > 0",
        "1 of 12",
    ),
    "beside imputed rows": (
        lambda: pm.HalfNormal("y", s(), observed=put(put(POSITIVE, -1), np.nan, 2)),
        "row 7, where -1.0",
    ),
    "potential": (
        lambda: pm.Potential("y", square(put(Y, np.nan), b()).sum()),
        "row 7",
        "1 of 12",
    ),
    "derived density": (
        lambda: pm.CustomDist(
            "y",
            b(),
            dist=lambda mu, size: pt.exp(mu + NORMAL(size=size)),
            observed=put(POSITIVE, -1),
        ),
        "row 7",
    ),
    "fractions": (
        lambda: pm.Poisson("y", s(), observed=pm.Data("rate", put(COUNTS, 2.9999999))),
        "rate holds 2.9999999 at row 7",
        "fitted as 2",
    ),
    "pairs in a density": (
        lambda: pm.CustomDist("y", b() * X, logp=square, observed=Y[:, None]),
        "(12, 12)",
        "flatten the observations",
    ),
}


@pytest.mark.parametrize("name", IMPOSSIBLE)
def test_errors_in_data(name):
    build, *words = IMPOSSIBLE[name]
    assert_one(build, DataError, "In y", *words)


def by_shop(codes):
    return b(dims="shop")[pm.Data("shop_idx", codes, dims="home")]


def two_levels(index):
    shop_idx, county_idx = (
        pm.Data("shop_idx", ROWS % 3),
        pm.Data("county_idx", ROWS % 3),
    )
    codes = {"shop": shop_idx, "county": county_idx}[index]
    pm.Normal("y", pm.Normal("a", dims="county")[codes], observed=Y)


DOUBTFUL = {
    "missing label": (
        lambda: pm.Normal("y", by_shop(CODES), observed=Y),
        "shop_idx holds -1 at row 5 (home=h5)",
        "park",
    ),
    "missing label of a categorical": (
        lambda: pm.Normal("y", b(shape=(2, 4))[0, CODES.astype("int8")], observed=Y),
        "-1 at row 5",
    ),
    "missing label under another mask": (
        lambda: pm.Normal("y", by_shop(CODES) * (ROWS != 4), observed=Y),
        "-1 at row 5",
    ),
    "pairs in a potential": (
        lambda: pm.Potential("y", square(Y[:, None], b() * X).sum()),
        "(12, 1)",
        "144 terms",
    ),
    "pairs in a summed density": (
        lambda: pm.CustomDist(
            "y", b() * X, logp=lambda *pair: square(*pair).sum(), observed=Y[:, None]
        ),
        "(12, 1)",
    ),
    "pairs from a product": (
        lambda: pm.Potential("y", pm.logp(NORMAL(np.c_[X, X] @ b(shape=(2, 1))), Y)),
        "(12, 1)",
    ),
    "one column for three": (
        lambda: pm.Normal("y", b(shape=3), shape=(N, 3), observed=Y[:, None]),
        "several times",
    ),
    "another index": (lambda: two_levels("shop"), "3 labels of shop", "county has 9"),
    "infinite behind a link": (
        lambda: pm.Bernoulli("y", logit_p=b() * put(X, np.inf), observed=COUNTS % 2),
        "inf at row 7",
    ),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_warnings_about_data(name):
    build, *words = DOUBTFUL[name]
    assert_one(build, DataWarning, "In y", *words)


def test_a_missing_label_in_data_to_predict_from():
    build, *words = DOUBTFUL["missing label"]
    assert_one(build, DataWarning, *words, observed=False)


def floor():
    return pm.Data("floor", X, dims="home")


def mixture(mu):
    pm.NormalMixture("y", pm.Dirichlet("w", np.ones(3)), mu, 1, observed=Y)


def factor_of_two():
    sd = pm.Exponential.dist(1, shape=2)
    chol, _, _ = pm.LKJCholeskyCov("L", n=2, eta=2, sd_dist=sd)
    pm.Deterministic("y", chol @ b(dims=("shop", "county")))


CURES = {
    "forgotten index": (
        lambda: pm.Normal("y", b(dims="shop") + floor(), observed=Y, dims="home"),
        "floor (from home)",
        "b[shop_idx]",
    ),
    "forgotten index that is there": (
        lambda: [
            pm.Data("which", ROWS % 3),
            pm.Normal("y", 2 * b(dims="shop"), observed=Y, dims="home"),
        ],
        "b[which]",
    ),
    "column": (
        lambda: pm.Normal("y", b() * X, observed=Y[:, None]),
        "flatten the observations from (12, 1)",
    ),
    "column of data": (
        lambda: pm.Normal("y", b() * floor(), observed=pm.Data("seen", Y[:, None])),
        "flatten the observations",
    ),
    "column as a predictor": (
        lambda: pm.Normal(
            "y", b() * pm.Data("x", X[:, None]) + floor(), observed=Y[:, None]
        ),
        "(12, 1)",
    ),
    "transposed design": (
        lambda: pm.Normal(
            "y", pm.Data("X", np.ones((3, N))) @ b(dims="shop"), observed=Y
        ),
        "X has shape (3, 12): transpose it",
    ),
    "transposed observations": (
        lambda: pm.MvNormal("y", b(dims="shop"), np.eye(3), observed=Y.reshape(3, 4)),
        "transpose the observations",
    ),
    "one column": (
        lambda: pm.MvNormal("y", b(dims="shop"), np.eye(3), observed=Y[:, None]),
        "all 3 variates",
    ),
    "components first": (
        lambda: mixture(b(dims=("shop", "home"))),
        "w has 3 weights",
        "transpose b",
    ),
    "too many components": (lambda: mixture(b(dims="county")), "9 components"),
    "factor": (factor_of_two, "expand_packed_triangular(L)", "shop"),
}


@pytest.mark.parametrize("name", CURES)
def test_the_cure_fits_and_is_told_once(name):
    build, *words = CURES[name]
    assert "Resize" not in assert_one(build, ShapeError, *words)


def test_one_resized_container_is_one_problem():
    def build():
        x, slope = pm.Data("x", X), b()
        for name in "yz":
            pm.Normal(name, slope * x + pm.Data(f"{name}_base", X), observed=Y)
        x.set_value(X[:5])

    assert_one(build, ShapeError, "Resize", "x has shape (5,)", "y_base", "z_base")


def masked(mean):
    return pm.Normal("y", mean(by_shop(CODES)), observed=Y)


def latent(n=N):
    return pm.Normal("z", shape=n)


GAPS = put(X, np.nan)
SOUND = {
    "zero for an exponential": lambda: pm.Exponential(
        "y", s(), observed=put(POSITIVE, 0)
    ),
    "zero for a gamma of shape 1": lambda: pm.Gamma(
        "y", 1, s(), observed=put(POSITIVE, 0)
    ),
    "zero where the shape is 1": lambda: pm.Gamma(
        "y", 1 + s() * (ROWS != 7), 1, observed=put(POSITIVE, 0)
    ),
    "zero with a whole shape": lambda: pm.Gamma(
        "y", pm.DiscreteUniform("k", 1, 3), 1, observed=put(POSITIVE, 0)
    ),
    "hurdle": lambda: pm.HurdleLogNormal("y", 0.5, b(), observed=put(POSITIVE, 0)),
    "one component allows it": lambda: pm.Mixture(
        "y", [0.5, 0.5], [pm.Exponential.dist(s()), NORMAL()], observed=Y
    ),
    "no count for no exposure": lambda: pm.Poisson("y", s() * COUNTS, observed=COUNTS),
    "offset of -inf": lambda: pm.Poisson(
        "y", pt.exp(b() + pt.log(pm.Data("days", COUNTS))), observed=COUNTS
    ),
    "no trials": lambda: pm.Binomial("y", COUNTS, pm.Beta("p", 1, 1), observed=COUNTS),
    "unknown trials": lambda: pm.Binomial("y", pm.Poisson("n", 1), 0.5, observed=ROWS),
    "unknown bound": lambda: pm.Uniform("y", 0, s(), observed=100 * POSITIVE),
    "at the bound": lambda: pm.Censored("y", NORMAL(b()), -9, Y.max(), observed=Y),
    "infinite bounds": lambda: pm.Censored(
        "y", pm.Weibull.dist(s(), 1), None, put(POSITIVE, np.inf), observed=POSITIVE
    ),
    "infinite truncation": lambda: pm.TruncatedNormal(
        "y",
        b(),
        s(),
        lower=put(Y - 1, -np.inf),
        upper=put(Y + 1, np.inf, 2),
        observed=Y,
    ),
    "far tail": lambda: pm.Bernoulli(
        "y", logit_p=pm.Data("x", 900 * X), observed=X < 0
    ),
    "stabilised": lambda: pm.Potential(
        "y", b() * pt.log1p(pt.exp(pm.Data("x", 900 * X)))
    ),
    "switched out": lambda: pm.Normal(
        "y", pt.switch(np.isnan(GAPS), 0, b() * GAPS), observed=Y
    ),
    "switched factor": lambda: pm.Normal(
        "y", pt.switch(np.isnan(GAPS), 0, b()) * GAPS, observed=Y
    ),
    "turned off": lambda: pm.Normal("y", 0 * (b() * GAPS), observed=Y),
    "filled in": lambda: pm.Normal(
        "y", s() * pt.as_tensor(GAPS)[7].set(b()), observed=Y
    ),
    "left out": lambda: pm.Normal("y", (b() * GAPS)[:7], observed=Y[:7]),
    "only recorded": lambda: pm.Deterministic("y", b() * GAPS),
    "imputed predictor": lambda: pm.Normal(
        "y", b() * pm.Normal("x", observed=GAPS), observed=Y
    ),
    "constraint": lambda: pm.Potential("y", pt.switch(b() > 0, 0, -np.inf)),
    "forbidden category": lambda: pm.Categorical(
        "y", logit_p=b(shape=3) + np.array([0, 0, -np.inf]), observed=ROWS % 2
    ),
    "whole floats": lambda: pm.Poisson("y", s(), observed=pm.Data("n", COUNTS * 1.0)),
    "cut on purpose": lambda: pm.Poisson(
        "y", s(), observed=pm.Data("n", POSITIVE).astype("int64")
    ),
    "ring": lambda: pm.Normal("y", by_shop(ROWS % 3 - 1), observed=Y),
    "both neighbours": lambda: pm.Potential(
        "y", latent()[np.c_[ROWS - 1, (ROWS + 1) % N]].prod(axis=1)
    ),
    "first and last": lambda: pm.Normal("y", latent()[[0, 1, 5, -1]], observed=Y[:4]),
    "from the end": lambda: pm.Normal("y", latent(3)[[-2, -1, 2]], observed=Y[:3]),
    "label switched out": lambda: masked(lambda x: pt.switch(CODES < 0, 0, x)),
    "label multiplied out": lambda: masked(lambda x: s() * x * (CODES >= 0)),
    "label overwritten": lambda: masked(lambda x: x[CODES < 0].set(0)),
    "label weighted out": lambda: pm.Potential(
        "y", pm.logp(NORMAL(0, pt.exp(by_shop(CODES))), Y) * (CODES >= 0)
    ),
    "a zero for no label": lambda: pm.Normal(
        "y", pt.concatenate([b(shape=3), [0]])[CODES], observed=Y
    ),
    "outer difference": lambda: pm.Potential("y", square((z := latent())[:, None], z)),
    "outer difference of data": lambda: pm.Potential(
        "y", b() * square(X[:, None], pt.as_tensor(X))
    ),
    "an explicit row": lambda: pm.Potential("y", square(Y[:, None], latent()[None, :])),
    "kernel density": lambda: pm.Potential(
        "y", pt.logsumexp(square(Y[:, None], latent()), axis=1)
    ),
    "weighted pairs": lambda: pm.Potential(
        "y", np.eye(N) * square(Y[:, None], latent())
    ),
    "observed pairs": lambda: pm.Normal("y", X[:, None] - latent(), observed=np.eye(N)),
    "a column throughout": lambda: pm.CustomDist(
        "y", b() * X[:, None], logp=square, observed=Y[:, None]
    ),
    "a series of another length": lambda: pm.GaussianRandomWalk(
        "y", 0, s(), init_dist=NORMAL(), observed=Y
    ),
    "one variate": lambda: pm.MvNormal("y", b(shape=1), np.eye(1), observed=Y[:, None]),
    "groups without rows": lambda: two_levels("county"),
    "another dimension is as long": lambda: pm.Normal(
        "y", b(dims="county")[pm.Data("g", ROWS % 3)], observed=Y
    ),
    "padded": lambda: pm.Normal(
        "y",
        (b(shape=3)[np.c_[ROWS % 3, CODES]] * np.c_[ROWS >= 0, CODES >= 0]).sum(axis=1),
        observed=Y,
    ),
    "as many predictors": lambda: pm.Normal(
        "y",
        pm.Normal("a", dims="county")[ROWS % 3] + np.ones((N, 3)) @ b(dims="shop"),
        observed=Y,
    ),
    "the rest is read elsewhere": lambda: [
        pm.Normal(name, a[codes], observed=Y)
        for a in [b(dims="county")]
        for name, codes in (("y", ROWS % 3), ("z", ROWS % 9))
    ],
    "a loop": lambda: pm.Normal(
        "y",
        pytensor.scan(
            lambda x, level: pt.switch(pt.isnan(x), level, x),
            sequences=[pt.as_tensor(GAPS)],
            outputs_info=[b()],
            return_updates=False,
        ),
        observed=Y,
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_sound_models_are_left_in_peace(name):
    assert notices(SOUND[name]) == []


def test_unchecked_bounds_are_no_error():
    with pm.Model(check_bounds=False) as model:
        pm.Multinomial(
            "y", 2, pm.Dirichlet("w", [1, 1]) * np.array([1, 2]), observed=[1, 1]
        )
        pm.Categorical("z", pm.Data("p", [0.2, 0.3]), observed=[0, 1])
    check(model)


def test_a_constant_is_read_anew_each_time():
    amounts = POSITIVE.copy()
    with pm.Model() as model:
        pm.LogNormal("y", b(), observed=pt.as_tensor(amounts))
    check(model)
    model.rvs_to_values[model["y"]].data[3] = 0
    with pytest.raises(DataError, match="row 3"):
        check(model)
