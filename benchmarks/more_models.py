"""Models that no rule was tuned on. Use ``--file benchmarks/more_models.py``."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import expit


def _built(formula: str, data: pd.DataFrame, family: str, link: str) -> pm.Model:
    model = bambi.Model(formula, data, family=family, link=link)
    model.build()
    return model.backend.model


def football(scale: float = 1.0, seed: int = 0) -> pm.Model:
    """Goals of home and away teams, from each team's attack and defence."""
    rng = np.random.default_rng(seed)
    n, teams = round(1900 * scale), 28
    home, away = rng.integers(teams, size=(2, n))
    skill = rng.normal(0, 0.25, teams)
    with pm.Model(coords={"team": range(teams)}) as model:
        attack = pm.ZeroSumNormal("attack", pm.HalfNormal("sd_attack"), dims="team")
        defence = pm.ZeroSumNormal("defence", pm.HalfNormal("sd_defence"), dims="team")
        base, edge = pm.Normal("base"), pm.Normal("edge")
        for name, us, them, bonus in [
            ("home", home, away, edge),
            ("away", away, home, 0),
        ]:
            goals = rng.poisson(np.exp(0.2 + skill[us] - skill[them]))
            rate = pt.exp(base + bonus + attack[us] - defence[them])
            pm.Poisson(f"{name}_goals", rate, observed=goals)
    return model


def dose_response(scale: float = 1.0, seed: int = 0) -> pm.Model:
    """A Hill curve for each compound, with heavy-tailed noise."""
    rng = np.random.default_rng(seed)
    n, compounds = round(2400 * scale), 40
    compound, dose = rng.integers(compounds, size=n), rng.lognormal(0, 1.5, n)
    effect = dose / (dose + rng.lognormal(0, 1, compounds)[compound])
    with pm.Model(coords={"compound": range(compounds)}) as model:
        half = pm.LogNormal("half", 0, 1, dims="compound")[compound]
        hill = pm.LogNormal("hill", 0, 0.3, dims="compound")[compound]
        mean = pm.Normal("top", 1, 0.2) * dose**hill / (dose**hill + half**hill)
        observed = effect + 0.05 * rng.standard_t(4, n)
        pm.StudentT(
            "effect", nu=4, mu=mean, sigma=pm.HalfNormal("sd"), observed=observed
        )
    return model


def media_mix(scale: float = 1.0, seed: int = 0) -> pm.Model:
    """Sales from lagged and saturating spending on several channels."""
    rng = np.random.default_rng(seed)
    n, channels, lags = round(730 * scale), 6, 8
    spend = rng.gamma(2, 0.5, (n + lags, channels))
    lagged = np.stack([spend[lags - k : n + lags - k] for k in range(lags)])
    with pm.Model(coords={"channel": range(channels)}) as model:
        decay = pm.Beta("decay", 2, 2, dims="channel")
        weights = decay ** np.arange(lags)[:, None]
        stock = (lagged * (weights / weights.sum(0))[:, None, :]).sum(0)
        response = pt.tanh(stock / pm.Gamma("saturation", 3, 1, dims="channel"))
        mean = pm.Normal("base") + response @ pm.HalfNormal("beta", dims="channel")
        sales = rng.normal(np.tanh(lagged.mean(0)).sum(1), 0.3)
        pm.Normal("sales", mean, pm.HalfNormal("sd"), observed=sales)
    return model


def neural_network(scale: float = 1.0, seed: int = 0) -> pm.Model:
    """A classifier with two small hidden layers."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(round(1000 * scale), 4))
    label = rng.binomial(1, expit(2 * X[:, 0] * X[:, 1]))
    with pm.Model() as model:
        hidden = pt.tanh(X @ pm.Normal("first", shape=(4, 10)))
        hidden = pt.tanh(hidden @ pm.Normal("second", shape=(10, 10)))
        pm.Bernoulli(
            "label", logit_p=hidden @ pm.Normal("last", shape=10), observed=label
        )
    return model


def bambi_gamma(scale: float = 1.0, seed: int = 0) -> pm.Model:
    """Costs by age and hospital, with a log link."""
    rng = np.random.default_rng(seed)
    n = round(3000 * scale)
    data = pd.DataFrame({"age": rng.normal(size=n), "site": rng.integers(25, size=n)})
    data["cost"] = rng.gamma(2, np.exp(0.3 * data["age"] + 0.02 * data["site"]) / 2)
    return _built("cost ~ age + (1 | site)", data, "gamma", "log")


def bambi_beta(scale: float = 1.0, seed: int = 0) -> pm.Model:
    """Shares on a spline of one predictor."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, round(1500 * scale))
    mean = expit(np.sin(2 * x))
    data = pd.DataFrame({"x": x, "share": rng.beta(20 * mean, 20 * (1 - mean))})
    return _built("share ~ bs(x, df=8)", data, "beta", "logit")


MODELS = {
    build.__name__: build
    for build in (
        football,
        dose_response,
        media_mix,
        neural_network,
        bambi_gamma,
        bambi_beta,
    )
}

# Far from the mode stock's gradient overflows to NaN, so this is compared nearer in.
UNDERFLOWS = {"bambi_gamma"}
