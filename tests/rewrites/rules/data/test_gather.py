import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.tensor.subtensor import AdvancedSubtensor

from tests.rewrites.rules.support import (
    compared,
    largest,
    results_of,
    rewritten,
    value_and_gradient,
    vector,
)

INDEX = np.random.default_rng(0).integers(0, 4, 200)


@pytest.mark.parametrize(
    "index",
    [INDEX, INDEX - 4, 2 * INDEX - 3, INDEX.astype("uint8"), INDEX.reshape(20, 10)],
)
@pytest.mark.parametrize("shape", [(4,), (4, 3)])
def test_a_function_is_computed_before_the_gather(index, shape):
    a, b, s = pt.tensor(shape=shape), pt.tensor(shape=shape), pt.dscalar()
    values = np.random.default_rng(1).normal(size=(2, *shape))
    new = compared(pt.tanh(a[index] * s + b[index]), {a: values[0], b: values[1], s: 2})
    [tanh] = results_of(new, pt.tanh)
    assert tanh.type.shape == shape


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("summed", [True, False])
def test_entries_that_no_index_picks_bring_no_nan(constant, summed):
    a, s = vector(7), pt.dscalar()
    index = pt.constant(INDEX) if constant else vector(200, "int64")
    point = {a: [1, 2, 3, 4, -1, np.nan, 0], s: 1.5} | (
        {} if constant else {index: INDEX}
    )
    graph = pt.tanh(pt.sqrt(a[index]) * s)
    new = compared(graph.sum() if summed else graph, point)
    assert results_of(new, pt.tanh)[0].type.shape[0] <= 7
    assert all(np.isfinite(x).all() for x in value_and_gradient(new, point))


@pytest.mark.parametrize("length", [None, 300])
def test_a_table_that_may_be_longer_is_gathered_first(length):
    a, index = vector(length), vector(200, "int64")
    [tanh] = results_of(rewritten(pt.tanh(a[index])), pt.tanh)
    assert tanh.type.shape == (200,)


def test_different_indices_stay_apart():
    a = vector(4)
    new = compared(pt.sigmoid(a[INDEX] + a[INDEX[::-1]]), {a: [1, 2, 3, 4]})
    assert results_of(new, pt.sigmoid)[0].type.shape == (200,)


def test_a_shared_index_can_still_change():
    a, index = vector(4), pytensor.shared(INDEX)
    new = rewritten(pt.exp(a[index]).sum())
    index.set_value(np.array([3, 3]))
    value, _ = value_and_gradient(new, {a: [0, 0, 0, 1]})
    assert value == pytest.approx(2 * np.e)


@pytest.mark.parametrize("dtype", ["float64", "float32", "int8", "uint64", "bool"])
@pytest.mark.parametrize("axis", [None, 0])
def test_a_sum_of_gathers_is_a_weighted_sum(dtype, axis):
    a = pt.tensor(shape=(4, 2), dtype=dtype)
    new = compared(a[INDEX].sum(axis), {a: 15 * np.arange(8).reshape(4, 2)}, rtol=1e-6)
    assert largest(new) <= 8
    assert not results_of(new, AdvancedSubtensor)


def test_a_sum_along_the_other_axis_is_not_weighted():
    a = pt.tensor(shape=(4, 2))
    assert largest(compared(a[INDEX].sum(1), {a: np.ones((4, 2))})) >= 200


@pytest.mark.parametrize("function", [pt.sqrt, pt.arccosh])
def test_a_branch_that_is_not_taken_brings_no_nan(function):
    a, x = vector(4), vector(200)
    new = rewritten(pt.switch(x > 0, function(a[INDEX]), 0).sum())
    gradient = pytensor.function([a, x], pt.grad(new, a), mode=Mode("py", "fast_run"))
    with np.errstate(all="ignore"):
        assert np.isfinite(gradient([-0.5, 2, 3, 4], INDEX)).all()
