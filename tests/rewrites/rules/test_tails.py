"""Tails in log space, against mpmath."""

# ruff: noqa: E501

import mpmath as mp
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

import rewrites
from benchmarks import sweep
from benchmarks.references import betas, gammas, logistic, normal
from rewrites.rules.tails.formula import is_formula
from tests.rewrites.rules.support import computed, rewritten
from tests.support import compiled

a, b, x = pt.dscalars("a", "b", "x")
GAMMA = [
    (0.01, 3),
    (2, 1e-200),
    (2, 900),
    (3.5, 4),
    (900, 90),
    (900, 930),
    (900, 3e3),
]
BETA = [(0.5, 2, 0.3), (40, 3, 1e-12), (2, 900, 0.7), (3e3, 5e3, 0.1), (3e3, 5e3, 0.38)]
TAILS = {
    "erfc": ([x], pt.erfc(x) / 2, lambda x: mp.erfc(x) / 2, [[-9], [0], [26.6], [1e5]]),
    "1 - erf": ([x], 1 - pt.erf(x), mp.erfc, [[-1], [7], [40]]),
    "lower gamma": ([a, x], pt.gammainc(a, x), lambda *v: gammas(*v)[0], GAMMA),
    "upper gamma": ([a, x], 1 - pt.gammainc(a, x), lambda *v: gammas(*v)[1], GAMMA),
    "lower beta": ([a, b, x], pt.betainc(a, b, x), lambda a, b, x: betas(a, b, x, 1 - x)[0], BETA),
    "upper beta": ([a, b, x], 1 - pt.betainc(a, b, x), lambda a, b, x: betas(a, b, x, 1 - x)[1], BETA),
    "normal interval": ([a, b], (pt.erf(b / 2**0.5) - pt.erf(a / 2**0.5)) / 2, lambda a, b: mp.fsub(*[normal(abs(v))[1] for v in sorted((a, b), key=abs)]), [(0.5, 2), (50, 51), (-61, -60)]),
    "two powers": ([x, a, b], x**a - x**b, lambda x, a, b: x**a - x**b, [(0.3, 1, 2.5), (0.3, 9e3, 9001), (2, 3, 1.5)]),
    "logistic interval": ([a, b], pt.sigmoid(b) - pt.sigmoid(a), lambda a, b: logistic(b)[0] * logistic(a)[1] * -mp.expm1(a - b), [(-1, 2), (0, 1), (900, 901), (-901, -900), (-50, 90)]),
}  # fmt: skip


@pytest.fixture(autouse=True)
def _no_compiler():
    with pytensor.config.change_flags(cxx=""):
        yield


def exact(chance, point):
    with mp.workdps(60):
        point, orders = list(map(mp.mpf, point)), np.eye(len(point), dtype=int).tolist()
        steps = [abs(v) * mp.mpf("1e-20") or mp.mpf("1e-20") for v in point]

        def at(order, h):
            return mp.log(
                chance(*(v + h * k for v, k in zip(point, order, strict=True)))
            )

        slopes = [
            (at(k, h) - at(k, -h)) / (2 * h) for k, h in zip(orders, steps, strict=True)
        ]
        return [float(v) for v in (at(orders[0], 0), *slopes)]


def assert_exact(f, name):
    for point in TAILS[name][3]:
        got, expected = np.array(f(*map(float, point))), exact(TAILS[name][2], point)
        np.testing.assert_allclose(got[0], expected[0], rtol=1e-11, atol=1e-20)
        np.testing.assert_allclose(got[1:], expected[1:], rtol=1e-9, atol=1e-30)


@pytest.mark.parametrize("name", TAILS)
def test_value_and_slopes(name):
    inputs, chance, *_ = TAILS[name]
    y = rewritten(pt.log(chance))
    assert_exact(compiled(inputs, [y, *pt.grad(y, inputs)]), name)


@pytest.mark.parametrize("mode", ["NUMBA", "JAX"])
@pytest.mark.parametrize("name", ["erfc", "upper gamma"])
def test_grad_on_other_backends(name, mode):
    inputs, chance, *_ = TAILS[name]
    outputs = [pt.log(chance), *rewrites.grad(pt.log(chance), inputs)]
    with rewrites.enabled():
        assert_exact(pytensor.function(inputs, outputs, mode=mode), name)


@pytest.mark.parametrize(
    "name", ["erfc", "upper gamma", "lower beta", "logistic interval"]
)
def test_jax_can_differentiate_the_value(name):
    import jax
    from pymc.sampling.jax import get_jaxified_graph

    inputs, chance, reference, points = TAILS[name]
    with rewrites.enabled():
        f = get_jaxified_graph(inputs, [pt.log(chance)])
    slope = jax.jit(jax.grad(lambda *v: f(*v)[0], len(inputs) - 1))
    for point in points[:3]:
        got = slope(*map(float, point))
        np.testing.assert_allclose(got, exact(reference, point)[-1], 1e-7, 1e-30)


@pytest.mark.parametrize("name", ["erfc", "upper gamma", "logistic interval"])
def test_the_second_derivative_is_stock_s(name):
    inputs, chance, *_ = TAILS[name]
    costs = pt.log(chance), rewritten(pt.log(chance))
    stock, ours = (pt.grad(pt.grad(y, inputs[-1]), inputs[-1]) for y in costs)
    np.testing.assert_allclose(
        *compiled(inputs, [ours, stock])(*[0.4, 1.3][-len(inputs) :])
    )


def test_ends_and_invalid_arguments():
    v = pt.vector("v")
    logs = [pt.log(pt.gammainc(2, v)), pt.log(pt.gammaincc(2, v)), pt.log(pt.erfc(v))]
    got = compiled([v], logs)([0, np.inf, -np.inf, np.nan])
    inf, nan = np.inf, np.nan
    expected = [[-inf, 0, nan, nan], [0, -inf, nan, nan], [0, -inf, np.log(2), nan]]
    np.testing.assert_allclose(got, expected, atol=1e-15)


def test_float32_stays_float32():
    v = pt.fscalar("v")
    y = rewritten(pt.log(pt.gammaincc(np.float32(2), v)) + pt.log(pt.erfc(v / 10)))
    got = compiled([v], [y, pt.grad(y, v)])(200)
    assert [each.dtype for each in got] == ["float32"] * 2
    expected = exact(lambda v: gammas(2, v)[1] * mp.erfc(v / 10), [200])
    np.testing.assert_allclose(got, expected, rtol=1e-4)


@pytest.mark.parametrize(
    "chance", [0.1 + pt.erfc(x), pt.erf(a) - 2 * pt.erf(b), pt.sigmoid(x)]
)
def test_other_sums_stay(chance):
    assert not any(map(is_formula, computed(rewritten(pt.log(chance)))))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *(("Gamma", "censored"), ("StudentT", "censored"), ("Poisson", "truncated")),
        *(("NegativeBinomial", "truncated below"), ("Logistic", "truncated")),
        *(
            (name, "plain")
            for name in ("OrderedLogistic", "OrderedProbit", "SkewNormal")
        ),
    ],
)
def test_a_part_of_the_sweep(name, kind):
    points, expected = zip(*sweep.answers(name, kind, seed=0, draws=1), strict=True)
    got = sweep.results(name, kind, points, ours=True, linker="py")
    triples = zip(points, got, expected, strict=True)
    assert not [each for each in triples if not sweep.is_right(*each[1:])]


def test_a_negative_base_and_a_fixed_power_stay_as_written():
    f = compiled([x, a, b], rewritten(pt.log(x**a - x**b)))
    assert f(-0.5, 2, 3) == pytest.approx(np.log(0.375))
    assert pt.log1mexp not in [
        v.owner.op for v in computed(rewritten(pt.log(1 - x**3)))
    ]
