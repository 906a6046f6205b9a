import gc
import weakref

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import FunctionGraph
from pytensor.raise_op import Assert
from pytensor.scan import until
from pytensor.scan.op import Scan

import rewrites
from rewrites.kernels.ir.statements import Repeat
from rewrites.kernels.lowering import lower_program


def scan(step, **options):
    return pytensor.scan(step, return_updates=False, **options)


def arma(y, a):
    return scan(
        lambda before, now, error, a: now - a[0] * before - pt.tanh(a[1] * error),
        sequences=[{"input": y, "taps": [-1, 0]}],
        outputs_info=[y[0] * a[2]],
        non_sequences=[a],
    )


def two_lags_and_a_map(y, a):
    level, squares = scan(
        lambda y, third, first: [a[0] * first + a[1] * third + y, (y * a[2]) ** 2],
        sequences=[y],
        outputs_info=[{"initial": a, "taps": [-3, -1]}, None],
    )
    return level * squares


def vector_state(y, a):
    transition = pt.special.softmax(pt.outer(a, a), axis=1)
    return scan(
        lambda y, alpha: pt.log(pt.exp(alpha) @ transition) - (y - a) ** 2,
        sequences=[y],
        outputs_info=[a],
    )


def nested(y, a):
    def step(y, total):
        return scan(
            lambda a, x: pt.sin(x * a + y), sequences=[a], outputs_info=[total]
        )[-1]

    return scan(step, sequences=[y], outputs_info=[a[0]])


def scans_in(function):
    return [
        node for node in function.maker.fgraph.apply_nodes if isinstance(node.op, Scan)
    ]


def both(inputs, outputs):
    with rewrites.enabled():
        fused = pytensor.function(inputs, outputs, mode="NUMBA")
    return fused, pytensor.function(inputs, outputs, mode="FAST_COMPILE")


@pytest.mark.parametrize("model", [arma, two_lags_and_a_map, vector_state, nested])
def test_a_scan_and_its_gradient(model):
    y, a = pt.dvector("y"), pt.tensor("a", shape=(3,))
    trace = model(y, a)
    cost = (trace**2).sum()
    fused, reference = both([y, a], [trace, *pytensor.grad(cost, [y, a])])
    assert not scans_in(fused)
    for length in (2, 3, 21):
        arguments = np.random.default_rng(length).normal(size=length), [0.5, -0.3, 0.2]
        for actual, wanted in zip(
            fused(*arguments), reference(*arguments), strict=True
        ):
            np.testing.assert_allclose(actual, wanted, rtol=1e-10)


@pytest.mark.parametrize("kept", [slice(-1, None), slice(-3, None), -1])
def test_a_trace_of_which_only_the_end_is_kept(kept):
    n, start = pt.lscalar("n"), pt.tensor("start", shape=(2,))
    fibonacci, doubled = scan(
        lambda a, b: [a + b, 2 * b],
        outputs_info=[{"initial": start, "taps": [-2, -1]}, None],
        n_steps=n,
    )
    fused, reference = both([n, start], [fibonacci[kept], doubled[kept]])
    assert not scans_in(fused)
    for steps in (3, 4, 30):
        np.testing.assert_equal(fused(steps, [1, 2]), reference(steps, [1, 2]))


def test_a_check_in_the_body_runs_only_if_the_body_does(as_kernel):
    y, a = pt.dvector("y"), pt.dscalar("a")
    trace = scan(
        lambda y, x, a: x + y * Assert("negative")(a, a > 0),
        sequences=[y],
        outputs_info=[pt.zeros(())],
        non_sequences=[a],
    )
    function = as_kernel([y, a], [trace])
    np.testing.assert_equal(function([1, 2], 2), [[2, 6]])
    assert function([], -1)[0].shape == (0,)
    with pytest.raises(AssertionError, match="negative"):
        function([1, 2], -1)


def test_a_lowered_scan_is_freed():
    y, a = pt.dvector("y"), pt.tensor("a", shape=(3,))
    program = lower_program(FunctionGraph([y, a], [arma(y, a)]))
    [loop] = [weakref.ref(step) for step in program.steps if isinstance(step, Repeat)]
    del program
    gc.collect()
    assert loop() is None


@pytest.mark.parametrize("kept", [slice(None), slice(-3, None), -1])
def test_a_while_loop_keeps_the_steps_that_it_ran(kept):
    limit, start = pt.dscalar("limit"), pt.tensor("start", shape=(2, 5))
    traces = scan(
        lambda a, b: ([a + b, b.sum()], until(b[0] > limit)),
        outputs_info=[{"initial": start, "taps": [-2, -1]}, None],
        n_steps=12,
    )
    fused, reference = both([limit, start], [trace[kept] for trace in traces])
    assert not scans_in(fused)
    for value in (0, 6, 7, 20, 50, np.inf):
        arguments = value, np.arange(1, 11).reshape(2, 5)
        np.testing.assert_equal(fused(*arguments), reference(*arguments))


def test_a_while_loop_with_ample_room_and_its_gradient():
    x = pt.dscalar("x")
    roots = scan(
        lambda r, x: ((r + x / r) / 2, until(abs(r * r - x) < 1e-12)),
        outputs_info=[x],
        non_sequences=[x],
        n_steps=10**6,
    )
    fused, _ = both([x], [roots[-1], pytensor.grad(roots[-1], x), roots.size])
    assert not scans_in(fused)
    np.testing.assert_allclose(fused(4), [2, 0.25, 6])
