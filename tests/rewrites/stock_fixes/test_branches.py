"""The gradient of an `ifelse` leaves the branch that is not taken alone."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from pytensor.graph import rewrite_graph

import rewrites
from shape_infer import IndexRangeError
from tests.support import PYTHON, compiled, ramp, scan

x, y, i = pt.vector("x"), pt.vector("y"), pt.lscalar("i")


def as_pymc_does(cost, wrt):
    with rewrites.enabled():
        cost = rewrite_graph(cost, include=("canonicalize", "stabilize"))
    return pytensor.grad(cost, wrt)


GRADIENTS = pytest.mark.parametrize("grad", [rewrites.grad, as_pymc_does])


@GRADIENTS
@pytest.mark.parametrize("linker", [PYTHON, "numba"], ids=["python", "numba"])
def test_an_index_that_only_one_branch_allows(grad, linker):
    doubled = 2 * x
    cost = ifelse(i < x.shape[0], doubled[i] ** 2 * x[0], doubled.sum()) + doubled[0]
    f = compiled([x, i], [cost, grad(cost, x)], linker)
    np.testing.assert_array_equal(f(ramp(3), 1)[1], [18, 16, 0])
    np.testing.assert_array_equal(f(ramp(3), 10**12)[1], [4, 2, 2])
    with pytest.raises(IndexRangeError, match="i holds -4"):
        f(ramp(3), -4)


@GRADIENTS
def test_nested_branches_with_several_outputs(grad):
    inner = ifelse(pt.eq(x.shape[0], y.shape[0]), (x * y).sum(), y.sum())
    a, b = ifelse(i < x.shape[0], [inner * x[i], x[i]], [x.sum(), x.sum()])
    f = compiled([x, y, i], grad(a + b, [x, y]))
    for n, at, expected in [
        (2, 1, [[2, 10], [2, 4]]),
        (3, 1, [[0, 7], [2, 2, 2]]),
        (3, 2, [[2, 2], [0, 0, 0]]),
    ]:
        assert [g.tolist() for g in f(ramp(2), ramp(n), at)] == expected


def test_in_a_scan():
    def step(k, x):
        return ifelse(k < x.shape[0], x[k] ** 2, x.sum())

    cost = scan(step, sequences=pt.arange(i), non_sequences=x).sum()
    f = compiled([x, i], rewrites.grad(cost, x))
    np.testing.assert_array_equal(f(ramp(2), 3), [3, 5])


def test_with_respect_to_a_variable_in_a_branch():
    picked = x[i]
    f = compiled([x, i], rewrites.grad(ifelse(i > 0, picked * x[1], x[0]), picked))
    assert f(ramp(3), 2) == 2


def test_stock_still_runs_the_other_branch():
    slope = pytensor.grad(ifelse(i < x.shape[0], x[i], x.sum()), x)
    with pytest.raises(IndexError):
        pytensor.function([x, i], slope, pytensor.Mode(PYTHON, "fast_run"))(ramp(3), 5)
