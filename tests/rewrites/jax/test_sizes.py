"""Shape arithmetic that stock cannot trace under JAX."""

import jax
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

import rewrites
from tests.support import compiled, ramp, scan, unrewritten

x, A, n = pt.vector("x"), pt.matrix("A"), pt.lscalar("n")
six = pt.vector("six", shape=(6,))
INPUTS = [x, A, n, six]


def moving_sums():
    return scan(lambda k: six[k : k + 3].sum() ** 2, sequences=[pt.arange(4)])


@pytest.mark.parametrize(
    "build",
    [
        lambda: pt.arange(x.shape[0] - 1) * x[1:],
        lambda: pt.arange(x.shape[0], 0, -2),
        lambda: A.T.reshape((A.size,)),
        lambda: pt.ones((pt.maximum(x.shape[0], 5), n)) * n,
        lambda: pt.eye(x.shape[0] // 2),
        lambda: x[: x.shape[0] // 2].inc(1.0),
        lambda: x[n:],
        lambda: pt.split(x, [1, x.shape[0] - 1], n_splits=2)[1],
        lambda: scan(
            lambda a, b, s: s + a * b, sequences=[x, x[1:]], outputs_info=[x[0]]
        ),
        moving_sums,
        lambda: pt.grad(moving_sums().sum(), six),
    ],
)
def test_it_runs_and_is_right_at_each_size(build):
    out = build()
    f, reference = compiled(INPUTS, out, "jax"), unrewritten(INPUTS, out)
    for size in (4, 7):
        arguments = [ramp(size), ramp(2, size), size - 2, ramp(6)]
        np.testing.assert_allclose(f(*arguments), reference(*arguments), strict=True)


def test_a_window_that_may_leave_its_vector_is_not_clamped():
    out = scan(lambda k: six[k : k + 3].sum(), sequences=[pt.arange(5)])
    with pytest.raises(IndexError, match="static"):
        compiled([six], out, "jax")(ramp(6))


@pytest.mark.filterwarnings("error:.*truncated")
def test_single_precision_asks_for_no_64_bits():
    compiled([x], x + 1, "jax")  # PyTensor sets JAX's precision on first use.
    flags = pytensor.config.change_flags(floatX="float32", warn_float64="raise")
    with flags, jax.enable_x64(False):
        a, b = pt.fvectors("a", "b")
        written = a[1:].inc(b) * pt.arange(a.shape[0], dtype="float32")
        slope = rewrites.grad(None, b, known_grads={written: a})
        assert compiled([a, b], slope, "jax")([1, 2, 3], [7]).tolist() == [8]
