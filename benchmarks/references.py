"""PyMC's distributions, each beside its density and its two tails in mpmath."""

# ruff: noqa: E501

from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp
import pymc as pm
import pytensor.tensor as pt
from mpmath import binomial, exp, expm1, gamma, log, log1p, ncdf, npdf, pi, rf, sqrt


class Reference(NamedTuple):
    #: "real", "positive", "unit", "circle", "count", "trials", "category", or a vector's.
    support: str
    #: The range of each parameter. Positive ones are drawn by their logs.
    ranges: tuple[tuple[float, float], ...]
    make: Callable[..., Any]
    #: Each takes a value in the support, and then the parameters.
    density: Callable[..., Any]
    #: P(X <= x) and P(X > x), neither taken from the other by a subtraction.
    tails: Callable[..., tuple[Any, Any]] | None = None


TRIALS = 400
LOCATION, SCALE, SHAPE, CHANCE = (-2, 2), (0.5, 2), (0.4, 30), (0.02, 0.95)
MEAN, SHIFT = (0.3, 2000), (-60, 60)


def normal(z):
    return ncdf(z), ncdf(-z)


def gammas(a, x):
    return mp.gammainc(a, 0, x, regularized=True), mp.gammainc(a, x, regularized=True)


def betas(a, b, x, y):
    """Sum the series, which has no negative term, on the side where it is short."""
    if x * (b + 1) > y * (a + 1):
        return betas(b, a, y, x)[::-1]
    term = total = mp.mpf(1)
    for n in range(10**6):
        term *= (a + b + n) / (a + 1 + n) * x
        total += term
        if term < mp.eps * total:
            break
    lower = x**a * y**b / (a * mp.beta(a, b)) * total
    return lower, 1 - lower


def skew_student(t, a, b):
    root = sqrt(a + b + t * t)
    return (1 + t / root) / 2, (1 - t / root) / 2


def student(t, nu):
    return (
        gamma((nu + 1) / 2)
        / gamma(nu / 2)
        / sqrt(nu * pi)
        * (1 + t * t / nu) ** (-(nu + 1) / 2)
    )


def by_hazard(total):
    return -expm1(-total), exp(-total)


def logistic(z):
    return 1 / (1 + exp(-z)), 1 / (1 + exp(z))


def laplace(z):
    return (exp(z) / 2, 1 - exp(z) / 2) if z < 0 else (1 - exp(-z) / 2, exp(-z) / 2)


def wald(x, mu, lam):
    below, above = normal(sqrt(lam / x) * (x / mu - 1))
    rest = exp(2 * lam / mu) * ncdf(-sqrt(lam / x) * (x / mu + 1))
    return below + rest, above - rest


def ex_gaussian(x, mu, s, nu):
    return exp((mu - x) / nu + (s / nu) ** 2 / 2) * ncdf((x - mu) / s - s / nu)


def poisson(k, mu):
    return mu**k * exp(-mu) / gamma(k + 1)


def trials(k, p):
    return binomial(TRIALS, k) * p**k * (1 - p) ** (TRIALS - k)


def negative_binomial(k, mu, n):
    return rf(n, k) / gamma(k + 1) * (n / (mu + n)) ** n * (mu / (mu + n)) ** k


def gamma_density(x, a, rate):
    return rate**a * x ** (a - 1) * exp(-rate * x) / gamma(a)


def log_normal(x, mu, s):
    return npdf(log(x), mu, s) / x if x else 0


def between(tails, k, eta, gap):
    """Return the chance of category `k` of four, with cutpoints a `gap` apart."""
    ends = [(0, 1), *(tails(c * gap - eta) for c in (-1, 0, 1)), (1, 0)]
    (below, above), (next_below, next_above) = ends[int(k) : int(k) + 2]
    return next_below - below if below < 0.5 else above - next_above


def cuts(gap):
    return pt.stack([-gap, 0, gap])


def inflated(density):
    return lambda k, psi, *rest: psi * density(k, *rest) + (1 - psi) * (k == 0)


def hurdle(density, is_discrete):
    def mixed(x, psi, *rest):
        return (
            psi * density(x, *rest) / (1 - density(0, *rest) if is_discrete else 1)
            if x
            else 1 - psi
        )

    return mixed


def quadratic(x, mu, s):
    """Return the distance and the root determinant for the covariance [[s*s, s/2], [s/2, 1]]."""
    u, v = (x[0] - mu) / s, x[1] - mu
    return (u * u - u * v + v * v) / 0.75, s * sqrt(0.75)


def covariance(s):
    return pt.stack([pt.stack([s * s, s / 2]), pt.stack([s / 2, 1.0])])


R = Reference
# fmt: off
REFERENCES = {
    "Normal": R("real", (LOCATION, SCALE), pm.Normal.dist, npdf, lambda x, m, s: normal((x - m) / s)),
    "Logistic": R("real", (LOCATION, SCALE), pm.Logistic.dist, lambda x, m, s: mp.fprod(logistic((x - m) / s)) / s, lambda x, m, s: logistic((x - m) / s)),
    "StudentT": R("real", ((1, 300), LOCATION, SCALE), lambda n, m, s: pm.StudentT.dist(n, mu=m, sigma=s), lambda x, n, m, s: student((x - m) / s, n) / s, lambda x, n, m, s: betas(n / 2, n / 2, *skew_student((x - m) / s, n / 2, n / 2))),
    "SkewStudentT": R("real", (SHAPE, SHAPE), lambda a, b: pm.SkewStudentT.dist(a, b, mu=0, sigma=1), lambda x, a, b: 4 * (u := skew_student(x, a, b))[0] ** (a + 0.5) * u[1] ** (b + 0.5) / mp.beta(a, b) / sqrt(a + b), lambda x, a, b: betas(a, b, *skew_student(x, a, b))),
    "Cauchy": R("real", (LOCATION, SCALE), pm.Cauchy.dist, lambda x, m, s: student((x - m) / s, mp.mpf(1)) / s, lambda x, m, s: (mp.atan2(s, m - x) / pi, mp.atan2(s, x - m) / pi)),
    "Laplace": R("real", (LOCATION, SCALE), pm.Laplace.dist, lambda x, m, s: exp(-abs(x - m) / s) / (2 * s), lambda x, m, s: laplace((x - m) / s)),
    "AsymmetricLaplace": R("real", (SCALE, LOCATION, SCALE), lambda k, m, b: pm.AsymmetricLaplace.dist(kappa=k, mu=m, b=b), lambda x, k, m, b: b / (k + 1 / k) * exp(-b * (x - m) * (k if x > m else -1 / k))),
    "Gumbel": R("real", (LOCATION, SCALE), pm.Gumbel.dist, lambda x, m, s: exp((m - x) / s - exp((m - x) / s)) / s, lambda x, m, s: by_hazard(exp((m - x) / s))[::-1]),
    "Moyal": R("real", (LOCATION, SCALE), pm.Moyal.dist, lambda x, m, s: exp(((m - x) / s - exp((m - x) / s)) / 2) / sqrt(2 * pi) / s, lambda x, m, s: (mp.erfc(w := exp((m - x) / s / 2) / sqrt(2)), mp.erf(w))),
    "SkewNormal": R("real", (LOCATION, SCALE, (-9, 9)), lambda m, s, a: pm.SkewNormal.dist(mu=m, sigma=s, alpha=a), lambda x, m, s, a: 2 * npdf(x, m, s) * ncdf(a * (x - m) / s)),
    "ExGaussian": R("real", (LOCATION, SCALE, SCALE), lambda m, s, n: pm.ExGaussian.dist(m, s, nu=n), lambda x, m, s, n: ex_gaussian(x, m, s, n) / n, lambda x, m, s, n: (ncdf((x - m) / s) - (e := ex_gaussian(x, m, s, n)), ncdf((m - x) / s) + e)),
    "NormalMixture": R("real", (CHANCE, LOCATION, SCALE), lambda w, m, s: pm.NormalMixture.dist(pt.stack([w, 1 - w]), pt.stack([m, -m]), s), lambda x, w, m, s: w * npdf(x, m, s) + (1 - w) * npdf(x, -m, s)),
    "HalfNormal": R("positive", (SCALE,), pm.HalfNormal.dist, lambda x, s: 2 * npdf(x, 0, s), lambda x, s: (mp.erf(x / s / sqrt(2)), 2 * ncdf(-x / s))),
    "HalfCauchy": R("positive", (SCALE,), pm.HalfCauchy.dist, lambda x, s: 2 * student(x / s, mp.mpf(1)) / s, lambda x, s: (2 * mp.atan2(x, s) / pi, 2 * mp.atan2(s, x) / pi)),
    "HalfStudentT": R("positive", (SHAPE, SCALE), pm.HalfStudentT.dist, lambda x, n, s: 2 * student(x / s, n) / s),
    "Exponential": R("positive", (SCALE,), pm.Exponential.dist, lambda x, r: r * exp(-r * x), lambda x, r: by_hazard(r * x)),
    "Gamma": R("positive", (SHAPE, SCALE), pm.Gamma.dist, gamma_density, lambda x, a, r: gammas(a, r * x)),
    "ChiSquared": R("positive", (SHAPE,), pm.ChiSquared.dist, lambda x, n: gamma_density(x, n / 2, mp.mpf(0.5)), lambda x, n: gammas(n / 2, x / 2)),
    "InverseGamma": R("positive", (SHAPE, SCALE), pm.InverseGamma.dist, lambda x, a, b: gamma_density(1 / x, a, b) / x**2, lambda x, a, b: gammas(a, b / x)[::-1] if x else (0, 1)),
    "LogNormal": R("positive", (LOCATION, (0.1, 2)), pm.LogNormal.dist, log_normal, lambda x, m, s: normal((log(x) - m) / s) if x else (0, 1)),
    "Weibull": R("positive", ((0.5, 4), SCALE), pm.Weibull.dist, lambda x, a, s: a / s * (x / s) ** (a - 1) * exp(-((x / s) ** a)), lambda x, a, s: by_hazard((x / s) ** a)),
    "Wald": R("positive", (SCALE, SCALE), pm.Wald.dist, lambda x, m, k: sqrt(k / (2 * pi * x**3)) * exp(-k * (x - m) ** 2 / (2 * m * m * x)), lambda x, m, k: wald(x, m, k) if x else (0, 1)),
    "Pareto": R("positive", (SHAPE, (1e-3, 0.1)), pm.Pareto.dist, lambda x, a, m: a * m**a / x ** (a + 1) * (x >= m), lambda x, a, m: by_hazard(a * log(max(x, m) / m))),
    "Rice": R("positive", (SCALE, SCALE), pm.Rice.dist, lambda x, n, s: x / s**2 * exp(-(x * x + n * n) / (2 * s * s)) * mp.besseli(0, x * n / s**2)),
    "HurdleGamma": R("positive", (CHANCE, SHAPE, SCALE), pm.HurdleGamma.dist, hurdle(gamma_density, False)),
    "HurdleLogNormal": R("positive", (CHANCE, LOCATION, SCALE), pm.HurdleLogNormal.dist, hurdle(log_normal, False)),
    "Beta": R("unit", ((0.4, 300), (0.4, 300)), pm.Beta.dist, lambda x, a, b: x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b), lambda x, a, b: betas(a, b, x, 1 - x)),
    "Kumaraswamy": R("unit", (SHAPE, SHAPE), pm.Kumaraswamy.dist, lambda x, a, b: a * b * x ** (a - 1) * (1 - x**a) ** (b - 1), lambda x, a, b: by_hazard(-b * log1p(-(x**a)))),
    "LogitNormal": R("unit", (LOCATION, SCALE), pm.LogitNormal.dist, lambda x, m, s: npdf(log(x / (1 - x)), m, s) / (x * (1 - x))),
    "Uniform": R("unit", ((-2, -0.1), (1.1, 3)), pm.Uniform.dist, lambda x, a, b: 1 / (b - a), lambda x, a, b: ((x - a) / (b - a), (b - x) / (b - a))),
    "Triangular": R("unit", (CHANCE,), lambda c: pm.Triangular.dist(lower=0, upper=1, c=c), lambda x, c: 2 * min(x / c, (1 - x) / (1 - c)), lambda x, c: (x * x / c, 1 - x * x / c) if x < c else (1 - (1 - x) ** 2 / (1 - c), (1 - x) ** 2 / (1 - c))),
    "VonMises": R("circle", (LOCATION, MEAN), pm.VonMises.dist, lambda x, m, k: exp(k * mp.cos(x - m)) / (2 * pi * mp.besseli(0, k))),
    "Poisson": R("count", (MEAN,), pm.Poisson.dist, poisson, lambda k, m: gammas(k + 1, m)[::-1]),
    "NegativeBinomial": R("count", ((0.3, 300), SHAPE), lambda m, n: pm.NegativeBinomial.dist(mu=m, alpha=n), negative_binomial, lambda k, m, n: betas(n, k + 1, n / (m + n), m / (m + n))),
    "Geometric": R("count", (CHANCE,), pm.Geometric.dist, lambda k, p: p * (1 - p) ** (k - 1) * (k > 0), lambda k, p: by_hazard(-k * log1p(-p))),
    "DiscreteWeibull": R("count", (CHANCE, SCALE), pm.DiscreteWeibull.dist, lambda k, q, b: q ** (k**b) - q ** ((k + 1) ** b), lambda k, q, b: by_hazard(-((k + 1) ** b) * log(q))),
    "ZeroInflatedPoisson": R("count", (CHANCE, MEAN), pm.ZeroInflatedPoisson.dist, inflated(poisson)),
    "ZeroInflatedNegativeBinomial": R("count", (CHANCE, MEAN, SHAPE), pm.ZeroInflatedNegativeBinomial.dist, inflated(negative_binomial)),
    "HurdlePoisson": R("count", (CHANCE, MEAN), pm.HurdlePoisson.dist, hurdle(poisson, True)),
    "HurdleNegativeBinomial": R("count", (CHANCE, MEAN, SHAPE), pm.HurdleNegativeBinomial.dist, hurdle(negative_binomial, True)),
    "Binomial": R("trials", (CHANCE,), lambda p: pm.Binomial.dist(TRIALS, p), trials, lambda k, p: betas(TRIALS - k, k + 1, 1 - p, p) if k < TRIALS else (1, 0)),
    "BetaBinomial": R("trials", (SHAPE, SHAPE), lambda a, b: pm.BetaBinomial.dist(n=TRIALS, alpha=a, beta=b), lambda k, a, b: binomial(TRIALS, k) * mp.beta(k + a, TRIALS - k + b) / mp.beta(a, b)),
    "ZeroInflatedBinomial": R("trials", (CHANCE, CHANCE), lambda psi, p: pm.ZeroInflatedBinomial.dist(psi, TRIALS, p), inflated(trials)),
    "Bernoulli, logit": R("category", (SHIFT,), lambda e: pm.Bernoulli.dist(logit_p=e), lambda k, e: logistic(-e)[int(k)] if k < 2 else 0),
    "Bernoulli, probit": R("category", (SHIFT,), lambda e: pm.Bernoulli.dist(pm.math.invprobit(e)), lambda k, e: normal(-e)[int(k)] if k < 2 else 0),
    "Binomial, probit": R("trials", (SHIFT,), lambda e: pm.Binomial.dist(TRIALS, pm.math.invprobit(e)), lambda k, e: binomial(TRIALS, k) * ncdf(e) ** k * ncdf(-e) ** (TRIALS - k)),
    "Categorical": R("category", ((-400, 400),), lambda e: pm.Categorical.dist(logit_p=e * pt.arange(4)), lambda k, e: exp(e * k) / sum(exp(e * j) for j in range(4))),
    "OrderedLogistic": R("category", (SHIFT, SCALE), lambda e, g: pm.OrderedLogistic.dist(e, cuts(g)), lambda *a: between(logistic, *a)),
    "OrderedProbit": R("category", (SHIFT, SCALE), lambda e, g: pm.OrderedProbit.dist(e, cuts(g)), lambda *a: between(normal, *a)),
    "MvNormal": R("real pair", (LOCATION, SCALE), lambda m, s: pm.MvNormal.dist(pt.stack([m, m]), covariance(s)), lambda *a: exp(-(q := quadratic(*a))[0] / 2) / (2 * pi * q[1])),
    "MvStudentT": R("real pair", (SHAPE, LOCATION, SCALE), lambda n, m, s: pm.MvStudentT.dist(n, mu=pt.stack([m, m]), scale=covariance(s)), lambda x, n, *a: (1 + (q := quadratic(x, *a))[0] / n) ** (-n / 2 - 1) / (2 * pi * q[1])),
    "Dirichlet": R("unit pair", (SHAPE, SHAPE), lambda a, b: pm.Dirichlet.dist(pt.stack([a, b])), lambda x, a, b: x[0] ** (a - 1) * x[1] ** (b - 1) / mp.beta(a, b)),
    "Multinomial": R("trials pair", (CHANCE,), lambda p: pm.Multinomial.dist(TRIALS, pt.stack([p, 1 - p])), lambda k, p: trials(k[0], p)),
    "DirichletMultinomial": R("trials pair", (SHAPE, SHAPE), lambda a, b: pm.DirichletMultinomial.dist(TRIALS, pt.stack([a, b])), lambda k, a, b: binomial(TRIALS, k[0]) * mp.beta(k[0] + a, k[1] + b) / mp.beta(a, b)),
}
# fmt: on
