"""Gradients raise whenever the forward graph would, and are otherwise PyTensor's."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from pytensor.graph import rewrite_graph

import rewrites
from shape_infer import IndexRangeError, ShapeError
from tests.support import compiled, op_names, ramp


def as_pymc_does(cost, wrt):
    with rewrites.enabled():
        cost = rewrite_graph(cost, include=["canonicalize", "stabilize"])
    return pytensor.grad(cost, wrt)


GRADIENTS = pytest.mark.parametrize("grad", [rewrites.grad, as_pymc_does])


@GRADIENTS
def test_the_gradient_keeps_the_forward_obligations(grad):
    x, y, i = pt.vector("x"), pt.vector("y"), pt.lvector("i")
    f = compiled([x, y, i], grad((x + y).sum() + y[i.cumsum()].sum(), x))
    np.testing.assert_array_equal(f(ramp(3), ramp(3), [1, 1]), np.ones(3))
    assert "Sum" not in op_names(f)
    with pytest.raises(ShapeError):
        f(ramp(1), ramp(4), [0])
    with pytest.raises(IndexRangeError):
        f(ramp(3), ramp(3), [1, 2])


@GRADIENTS
def test_a_second_derivative_keeps_them_too(grad):
    x, y = pt.vectors("x", "y")
    f = compiled([x, y], pytensor.grad(grad((x**2 + y).sum(), x).sum(), x))
    np.testing.assert_array_equal(f(ramp(2), ramp(2)), [2, 2])
    with pytest.raises(ShapeError):
        f(ramp(2), ramp(3))


@GRADIENTS
@pytest.mark.parametrize("index", [[0, 0, 2], [0, -3, 2]])
def test_an_overwritten_value_has_no_gradient(grad, index):
    x, y, i = pt.vector("x"), pt.vector("y"), pt.lvector("i")
    f = compiled([x, y, i], grad((x[i].set(y) * ramp(3)).sum(), y))
    np.testing.assert_array_equal(f(ramp(3), ramp(3), index), [0, 1, 3])


def test_an_overwritten_value_in_a_scan_has_no_gradient():
    ys, i = pt.matrix("ys"), pt.lvector("i")
    sums = pytensor.scan(
        lambda y, i: pt.zeros(2)[i].set(y).sum(),
        ys,
        non_sequences=i,
        return_updates=False,
    )
    f = compiled([ys, i], rewrites.grad(sums.sum(), ys))
    np.testing.assert_array_equal(f(ramp(2, 2), [1, 1]), [[0, 1], [0, 1]])


def test_a_lazy_obligation_stays_lazy():
    x, y, z, flag = *pt.vectors("x", "y", "z"), pt.scalar("flag", dtype="bool")
    cost = x.sum() + ifelse(flag, (y + z).sum(), y.sum())
    f = compiled([x, y, z, flag], rewrites.grad(cost, x))
    assert f([1.0], ramp(2), ramp(3), False) == [1]
    with pytest.raises(ShapeError):
        f([1.0], ramp(2), ramp(3), True)


def test_it_takes_the_arguments_of_pytensor_grad():
    x, y, unused = pt.vectors("x", "y", "unused")
    middle = x * y
    pair = rewrites.grad(None, (x, middle), known_grads={middle.exp(): y})
    assert isinstance(pair, tuple)
    values = compiled([x, y], list(pair))([0.0], [2.0])
    np.testing.assert_allclose(values, [[4], [2]])
    assert (
        rewrites.grad(middle.sum(), unused, None, "ignore", return_disconnected="none")
        is None
    )
