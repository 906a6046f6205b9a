from decimal import Decimal, localcontext

import numpy as np
import pytensor.tensor as pt
import pytest
from scipy import special

TINY, HUGE = 5e-324, np.finfo(float).max
EDGES = np.array(
    [0.0, TINY, 1e-310, 1e-17, 0.5, 1, 2, 3, 709.7, 710, 745, 746, HUGE, np.inf]
)
EDGES = np.concatenate([EDGES, -EDGES, [np.nan]])


def spread(low, high, signed=False):
    """Points spread evenly, and points spread evenly in their logarithm."""
    rng = np.random.default_rng(0)
    points = np.exp(rng.uniform(np.log(low), np.log(high), 400))
    points = np.concatenate([points, rng.uniform(0, min(high, 12), 600)])
    return points * rng.choice([-1, 1], points.size) if signed else points


def ulps(actual, exact_function, *arguments):
    with localcontext(prec=60):
        exact = [
            exact_function(*map(Decimal, row)) for row in zip(*arguments, strict=True)
        ]
        return max(
            abs(Decimal(value) - wanted) / Decimal(np.spacing(abs(float(wanted))))
            for value, wanted in zip(actual, exact, strict=True)
        )


def log1p(x):
    return x if abs(x) < 1e-25 else (1 + x).ln()


def stirling(x):
    """log gamma, up to a constant, from far enough out for 24 digits."""
    z, shifted = x + 200, Decimal(1)
    for n in range(200):
        shifted *= x + n
    series = 1 / (12 * z) - 1 / (360 * z**3) + 1 / (1260 * z**5) - 1 / (1680 * z**7)
    return (z - Decimal("0.5")) * z.ln() - z + series - shifted.ln()


def gammaln(x):
    return stirling(x) - stirling(Decimal(1))


def digamma(x):
    step = x * Decimal("1e-15")
    return (stirling(x + step) - stirling(x - step)) / (2 * step)


PI = Decimal("3.14159265358979323846264338327950288419716939937510582097494459")


def series(first, ratio):
    """Sum terms, each of which is ratio(n) times the one before."""
    total, term, n = first, first, 0
    while abs(term) > abs(total) * Decimal("1e-59"):
        n += 1
        term *= ratio(n)
        total += term
    return total


def sin(x):
    x %= 2 * PI
    return series(x, lambda n: -x * x / (2 * n * (2 * n + 1)))


def erf(x):
    return 2 / PI.sqrt() * (-x * x).exp() * series(x, lambda n: 2 * x * x / (2 * n + 1))


def erfcx(x):
    if x < 6:
        return (1 - erf(x)) * (x * x).exp()
    fraction = x
    for n in range(60, 0, -1):
        fraction = x + n / (2 * fraction)
    return 1 / (PI.sqrt() * fraction)


# The op, its exact value, NumPy's or SciPy's version, points, and the error in ulps.
CASES = {
    "exp": (pt.exp, Decimal.exp, np.exp, np.append(spread(1e-9, 709, True), -740), 1),
    "expm1": (pt.expm1, lambda x: x.exp() - 1, np.expm1, spread(1e-20, 709, True), 2),
    "log": (pt.log, Decimal.ln, np.log, spread(1e-320, 1e308), 1),
    "log1p": (
        pt.log1p,
        log1p,
        np.log1p,
        np.append(spread(1e-20, 1e300), -spread(1e-20, 1)),
        1,
    ),
    "sigmoid": (
        pt.sigmoid,
        lambda x: 1 / (1 + (-x).exp()),
        special.expit,
        spread(1e-9, 700, True),
        3,
    ),
    "softplus": (
        pt.softplus,
        lambda x: log1p(x.exp()),
        special.softplus,
        spread(1e-9, 700, True),
        2,
    ),
    "tanh": (
        pt.tanh,
        lambda x: 1 - 2 / ((2 * x).exp() + 1),
        np.tanh,
        spread(1e-20, 50, True),
        3,
    ),
    "log1mexp": (
        pt.log1mexp,
        lambda x: log1p(-x.exp()),
        lambda x: np.log(-np.expm1(x)),
        -spread(1e-20, 700),
        2,
    ),
    "sin": (
        pt.sin,
        sin,
        np.sin,
        np.append(spread(1e-9, 1e8, True), np.arange(1, 99) * np.pi),
        2,
    ),
    "cos": (pt.cos, lambda x: sin(x + PI / 2), np.cos, spread(1e-9, 1e8, True), 2),
    "erf": (pt.erf, erf, special.erf, spread(1e-9, 7, True), 4),
    "erfc": (
        pt.erfc,
        lambda x: erfcx(x) / (x * x).exp(),
        special.erfc,
        spread(1e-9, 26, True),
        6,
    ),
    "erfcx": (
        pt.erfcx,
        erfcx,
        special.erfcx,
        np.append(spread(1e-9, 26, True), spread(1, 1e200)),
        6,
    ),
    "gammaln": (pt.gammaln, gammaln, special.gammaln, spread(1e-12, 1e12), 6),
    "digamma": (pt.psi, digamma, special.psi, spread(1e-12, 1e12), 16),
}


@pytest.fixture(scope="module")
def evaluate(as_kernel):
    x = pt.dvector("x")
    function = as_kernel([x], [case[0](x) for case in CASES.values()])
    return lambda name, points: function(points)[list(CASES).index(name)]


@pytest.mark.parametrize("name", CASES)
def test_error_in_ulps(evaluate, name):
    _, exact, _, points, bound = CASES[name]
    assert ulps(evaluate(name, points), exact, points) <= bound


@pytest.mark.parametrize("name", CASES)
def test_infinities_nan_and_subnormals(evaluate, name):
    points = EDGES
    if name == "gammaln":  # SciPy differs from C, and so from numba, at these.
        points = points[(points != -np.inf) & ((abs(points) > 1e-300) | (points == 0))]
    with np.errstate(all="ignore"):
        expected = CASES[name][2](points)
    actual = evaluate(name, points)
    np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-300)
    if name in ("expm1", "log1p", "tanh"):
        zeros = points == 0
        assert (np.signbit(actual[zeros]) == np.signbit(points[zeros])).all()


def test_power(as_kernel):
    x, y = pt.dvectors("x", "y")
    power = as_kernel([x, y], [x**y])
    bases = np.append(spread(1e-300, 1e300), np.linspace(0.5, 2, 500))
    exponents = np.random.default_rng(0).uniform(-699, 699, bases.size) / np.log(bases)
    assert ulps(power(bases, exponents)[0], pow, bases, exponents) <= 2

    bases, exponents = (grid.ravel() for grid in np.meshgrid(EDGES, EDGES))
    with np.errstate(all="ignore"):
        expected = bases**exponents
    np.testing.assert_allclose(
        power(bases, exponents)[0], expected, rtol=1e-15, atol=TINY
    )


def test_a_value_has_the_same_bits_in_a_vector_and_alone(as_kernel):
    x, i = pt.dvector("x"), pt.lscalar("i")
    ops = [case[0] for case in CASES.values()]
    function = as_kernel([x, i], [op(x) for op in ops] + [op(x[i]) for op in ops])
    points = spread(1e-3, 30, signed=True)[::10]
    for position in range(points.size):
        results = function(points, position)
        in_vectors = [vector[position] for vector in results[: len(ops)]]
        np.testing.assert_array_equal(in_vectors, results[len(ops) :])
