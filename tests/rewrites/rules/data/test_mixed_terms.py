"""Terms of a sum whose dtype, or whose discarded rows, differ from their neighbours'."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest

from tests.rewrites.rules.support import compared, largest, rewritten, vector
from tests.support import PYTHON

N = 2000
rng = np.random.default_rng(0)
GROUP, OTHER = rng.integers(0, 4, N), rng.integers(0, 9, N)
X, Y = rng.normal(size=(N, 3)), rng.normal(size=N)
a, b, c, u = vector(4), vector(3), vector(9), vector(N)
k, m, index = vector(4, "int8"), pt.bscalar(), vector(N, "int64")
POINT = {a: [1, 2, 3, -1], b: [0.1, 0.2, 0.3], c: rng.normal(size=9), u: Y}
POINT |= {k: [100, 90, 3, 120], m: 100, index: GROUP}

SUMS = {
    "booleans": lambda: (pt.dot(X, b) + (u > 0) + (u > 1)).sum(),
    "bytes": lambda: ((Y - X[:, 0] * k[GROUP] * m) ** 2).sum(),
    "byte squares": lambda: (
        pt.dot(X, b) + pt.sqr(k[GROUP] - OTHER.astype("int8"))
    ).sum(),
    "byte exponents": lambda: pt.log(2 * pt.exp(np.int8(5) * (k // 2))).sum(),
    "infinite powers": lambda: (
        pt.exp(u * GROUP) ** np.where(GROUP, 0.3, np.inf)
    ).sum(),
    "byte accumulator": lambda: (k - k)[index].sum(dtype="int8", acc_dtype="int8"),
    "boolean column": lambda: pt.logsumexp(pt.stack([u - (u > 0), -u], 1), 1).sum(),
}


@pytest.mark.parametrize("name", SUMS)
def test_unusual_operands_keep_their_value(name):
    with pytensor.config.change_flags(on_opt_error="raise"):
        compared(SUMS[name](), POINT, rtol=1e-6, gradient=False)


def test_a_level_that_only_discarded_rows_pick_may_be_nan():
    squares = (Y - pt.log(a)[GROUP] - c[OTHER]) ** 2
    cost = pt.switch(GROUP != 3, squares, 0).sum()
    assert largest(compared(cost, POINT, gradient=False)) < N


@pytest.mark.parametrize("shift", [0, OTHER.astype("float32")])
def test_counts_keep_a_gradient_in_single_precision(shift):
    x = vector(4, "float32")
    cost = rewritten(pt.log(pt.erfc(x[GROUP] + shift)).sum())
    assert largest(cost) < N
    gradient = pt.grad(cost, x)
    assert gradient.dtype == "float32"
    slope = pytensor.function([x], gradient, mode=pytensor.Mode(PYTHON, "fast_run"))
    with np.errstate(all="ignore"):
        assert np.isfinite(slope(np.float32([0, 1, 15, 20]))).all()
