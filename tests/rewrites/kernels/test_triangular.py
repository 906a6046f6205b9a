import numpy as np
import pytensor.tensor as pt
import pytest

from rewrites.linalg import triangular as ops

rng = np.random.default_rng(0)


def factor(n, dtype):
    return (np.tril(rng.normal(size=(n, n))) / max(n, 1) + np.eye(n)).astype(dtype)


@pytest.mark.parametrize(
    ("n", "dtype"), [(3, "float64"), (8, "float32"), (33, "float64"), (150, "float64")]
)
def test_each_op_is_its_inner_graph(compare, n, dtype):
    x, y = (pt.matrix(shape=(n, n), dtype=dtype) for _ in "xy")
    packed = ops.Pack(n=n)(pt.exp(y))
    outputs = [ops.Fold()(y), packed, ops.Unpack(n=n)(2 * packed)]
    for lower in (x, y.T):
        outputs += [ops.LowerInverse()(lower), ops.InverseFromFactor()(lower)]
        outputs += [ops.TransposeTimes()(lower, other) for other in (x, y.T)]
    compare([x, y], outputs, (factor(n, dtype), factor(n, dtype).T.copy()))


def test_lengths_may_be_open(compare):
    x = pt.matrix()
    outputs = [ops.InverseFromFactor()(x), ops.TransposeTimes()(x, x), ops.Fold()(x)]
    compare([x], outputs, *((factor(n, "float64"),) for n in (1, 2, 70)))


@pytest.mark.parametrize(("driver", "lower"), [("evr", True), ("evd", False)])
def test_eigenvectors_have_stocks_signs(compare, driver, lower):
    x = pt.tensor3()
    outputs = pt.linalg.eigh(x, lower=lower, driver=driver)
    compare([x], list(outputs), *((rng.normal(size=(2, n, n)),) for n in (1, 5, 40)))
