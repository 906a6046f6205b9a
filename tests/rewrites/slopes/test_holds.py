"""A term that does not depend on a parameter adds 0, and every other slope stays."""

# ruff: noqa: E501

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from pytensor.graph import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.signal import convolve1d

import rewrites
from rewrites.slopes.hold import is_held
from tests.support import PYTHON, compiled, op_names, unrewritten

SPEND = np.array([0, 0, 0, 1.5, 0, 2.0])
BOUND = np.array([np.inf, 1, -np.inf, 2, np.inf, 0.5])
GAPS = np.array([1, np.nan, 2, 0.5, np.nan, 3])
TABLE = np.array([[0, 0, 0], [1, 2, 0], [0, 0, 0], [0, 0.5, 3]])
GROUP = np.array([0, 2, 2, 0, 0, 2])
POINT = np.array([0.7, -0.4, 0.6])


@pytest.fixture(autouse=True)
def _fold_in_python(request):
    with pytensor.config.change_flags(
        **{} if "cvm" in request.node.name else {"cxx": ""}
    ):
        yield


def prepared(cost):
    with rewrites.enabled(), pytensor.config.change_flags(on_opt_error="raise"):
        return rewrite_graph(cost, include=["canonicalize", "stabilize"], clone=True)


def as_pymc_does(cost, wrt):
    return pytensor.grad(prepared(cost), wrt)


GRADIENTS = pytest.mark.parametrize("grad", [rewrites.grad, as_pymc_does])


def hill(x, power):
    return x**power / (1 + x**power)


def distances(points):
    return pt.sqrt(((points[:, None] - points[None]) ** 2).sum(-1))


# Each takes the parameters, and what makes data of an array.
TERMS = {
    "power": lambda p, d: (p[0] * d(SPEND)) ** p[2],
    "hill": lambda p, d: hill(d(SPEND) / p[0], p[2]),
    "power by its log": lambda p, d: pt.exp(p[2] * pt.log(p[0] * d(SPEND))),
    "reciprocal": lambda p, d: 1 / (1 + (p[0] / d(SPEND)) ** p[2]),
    "carried over": lambda p, d: pt.sqrt(convolve1d(d(SPEND), pt.exp(p), mode="full")),
    "running sum": lambda p, d: pt.sqrt((p[0] * d(SPEND)).cumsum()),
    "gathered": lambda p, d: pt.sqrt((p[0] * d(SPEND))[::-1][GROUP] * p[2]),
    "padded": lambda p, d: pt.sqrt(pt.concatenate([d(SPEND), pt.exp(p)]) * p[0]),
    "written": lambda p, d: pt.sqrt(pt.exp(p)[1:].set(d(SPEND[2:4])) * p[0]),
    "norm": lambda p, d: pt.linalg.norm(d(TABLE) / p, axis=1),
    "product": lambda p, d: (d(TABLE) @ pt.exp(p)) ** 0.3,
    "distances": lambda p, d: distances(pt.stack([p, p**2], 1)),
    "clipped": lambda p, d: pt.sqrt(pt.maximum(p, 0)) + pt.clip(p, 0, 1) ** 0.2,
    "bounds": lambda p, d: pt.erf((d(BOUND) - p[0]) / p[2]),
    "scaled bounds": lambda p, d: pt.exp(-pt.sqr(d(BOUND) * p[0] + p[1])),
    "ruled out": lambda p, d: pt.logsumexp(pt.log(d(TABLE[1::2]) * pt.exp(p)), axis=1),
    "no weight": lambda p, d: d(np.array([1.0, 0, 2])) * pt.sqrt(abs(p + 0.4)) ** 0.5,
    "branch": lambda p, d: pt.switch(p > 0, pt.log(p) * pt.sqrt(p), p),
    "gathered branch": lambda p, d: pt.switch(p[::-1] > 0, pt.sqrt(p)[::-1] * p[0], 1),
    "summed branch": lambda p, d: pt.switch(p > 0, pt.log(p[:, None] * d(BOUND[[1, 3]])).sum(1), 0),
    "scalar branch": lambda p, d: pt.switch(p[1] > 0, pt.sqrt(p * d(SPEND[3]))[GROUP - 1].sum(), p[0]),
    "branch on a softmax": lambda p, d: pt.switch(p[1] > 0, pt.special.softmax(pt.log(p), 0), p),
    "lazy branch": lambda p, d: ifelse(p[1] > 0, pt.sqrt(p).sum(), p.sum()),
    "overflow": lambda p, d: pt.switch(p < 0, pt.sin(pt.exp(2000 * p)), p),
    "gaps": lambda p, d: pt.switch(pt.isnan(d(GAPS)), 0, pt.sqr(d(GAPS) * p[0] - p[1])),
    "unpicked": lambda p, d: pt.sqrt(p)[d(GROUP)],
}  # fmt: skip


def differences(f, point, step=1e-6):
    steps = step * np.eye(len(point))
    return np.array([(f(point + h) - f(point - h)) / (2 * step) for h in steps])


@GRADIENTS
@pytest.mark.parametrize("data", [pt.constant, pytensor.shared])
@pytest.mark.parametrize("name", TERMS)
def test_the_slope_is_that_of_the_value(name, data, grad):
    p = pt.vector("p", shape=(3,) if data is pt.constant else (None,))
    cost = TERMS[name](p, data).sum()
    expected = differences(compiled([p], cost), POINT)
    assert np.isfinite(expected).all()
    f = compiled([p], grad(cost, p))
    np.testing.assert_allclose(f(POINT), expected, rtol=1e-6, atol=1e-8)
    assert not {"Hold", "HoldUnlessFinite"} & set(op_names(f))


@GRADIENTS
@pytest.mark.parametrize("linker", ["numba", "cvm", "jax"])
def test_every_backend(linker, grad):
    p = pt.vector("p", shape=(3,))
    cost = sum(TERMS[k](p, pt.constant).sum() for k in ("power", "bounds", "branch"))
    expected = differences(unrewritten([p], cost), POINT)
    mode = (
        pytensor.compile.get_mode("JAX") if linker == "jax" else pytensor.Mode(linker)
    )
    with rewrites.enabled():
        f = pytensor.function([p], grad(cost, p), mode=mode)
    np.testing.assert_allclose(f(POINT), expected, rtol=1e-6)


@GRADIENTS
def test_a_gradient_works_with_shapeproof_disabled(grad):
    p = pt.vector("p", shape=(3,))
    cost = TERMS["hill"](p, pt.constant).sum()
    f = pytensor.function([p], grad(cost, p), mode=pytensor.Mode(PYTHON))
    expected = differences(unrewritten([p], cost), POINT)
    np.testing.assert_allclose(f(POINT), expected, rtol=1e-6)


@GRADIENTS
@pytest.mark.parametrize(
    "term",
    [
        lambda k: pt.sqrt(k * SPEND),
        lambda k: (k * k * SPEND) ** 0.25,
        lambda k: pt.sqrt(pt.sign(k) * k),
        lambda k: pt.cos(pt.sqrt(k + SPEND)),
        lambda k: pt.sqrt(pt.maximum(k, 0) * SPEND),
        lambda k: pt.switch(SPEND > 0, pt.sqrt(k * SPEND), 0),
    ],
)
def test_an_infinite_or_undefined_slope_stays(term, grad):
    k = pt.scalar("k")
    assert not np.isfinite(compiled([k], grad(term(k).sum(), k))(0.0))


@GRADIENTS
def test_nan_comes_out_as_nan(grad):
    k, a, spend = (
        pt.vector("k"),
        pt.vector("a"),
        pytensor.shared(np.array([0, 0, np.nan, 0])),
    )
    cost = ((k * spend) ** a).sum()
    f = compiled([k, a], grad(cost, k))
    got = f([np.nan, 1, 1, 1], [0.5, np.nan, 0.5, 0.5])
    np.testing.assert_array_equal(got, [np.nan, np.nan, np.nan, 0])


@GRADIENTS
def test_the_masks_follow_shared_data(grad):
    k, spend = pt.scalar("k"), pytensor.shared(np.ones(2))
    f = compiled([k], grad(pt.sqrt(k * spend).sum(), k))
    for values in ([1.0, 4], [0.0, 4, 9], []):
        spend.set_value(np.array(values))
        np.testing.assert_allclose(f(0.25), np.sqrt(values).sum())


@GRADIENTS
def test_a_slope_in_shared_data_stays_right(grad):
    k, spend = pt.scalar("k"), pytensor.shared(SPEND)
    f = compiled([k], grad(pt.arctanh(k * spend).sum(), spend))
    np.testing.assert_allclose(f(0.25), 0.25 / (1 - (0.25 * SPEND) ** 2))


@GRADIENTS
def test_a_second_derivative_is_finite_too(grad):
    k = pt.scalar("k")
    slope = grad(pt.sqrt(k * SPEND).sum(), k)
    second = (rewrites.grad if grad is rewrites.grad else pytensor.grad)(slope, k)
    np.testing.assert_allclose(compiled([k], second)(1.0), -np.sqrt(SPEND).sum() / 4)


def test_grad_takes_other_inputs_as_data_and_intermediates_as_parameters():
    k, x = pt.scalar("k"), pt.vector("x")
    scaled = k * x
    cost = pt.sqrt(scaled).sum()
    f = compiled([k, x], [rewrites.grad(cost, k), rewrites.grad(cost, scaled)])
    in_k, in_scaled = f(1.0, [0.0, 4.0])
    assert in_k == 1 and list(in_scaled) == [np.inf, 0.25]


def test_float32_stays_float32():
    k = pt.fscalar("k")
    slope = rewrites.grad(pt.sqrt(k * SPEND.astype("float32")).sum(), k)
    assert slope.dtype == "float32"
    np.testing.assert_allclose(compiled([k], slope)(1), np.sqrt(SPEND).sum() / 2, 1e-6)


@pytest.mark.parametrize(
    "term",
    [
        lambda p: (p[0] * (SPEND + 1)) ** p[2],
        lambda p: pt.sqr((pytensor.shared(SPEND) - p[0]) / pt.exp(p[1])),
        lambda p: pt.log(pytensor.shared(TABLE) @ p),
        lambda p: pt.switch(p > 0, pt.log(p), -np.inf),
        lambda p: pt.switch(SPEND > 0, pt.softplus(p[0]), p[1]) + p.sum(),
    ],
)
def test_what_needs_no_hold_gets_none(term):
    cost = prepared(term(pt.vector("p", shape=(3,))).sum())
    assert not any(map(is_held, ancestors([cost])))
