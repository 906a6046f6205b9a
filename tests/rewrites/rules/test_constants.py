import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import FunctionGraph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.variable import TensorConstant

import rewrites
from rewrites.rules.shape.constants import EXPANDED_SIZE
from shape_infer import ShapeError

PYTHON = Mode("py", "fast_run")
EXPANDING = PYTHON.including("expand_constant")
EVERY_AXIS = [
    (shape[:rank], axis)
    for shape in [(4, 4, 4, 4, 4), (3, 4, 4, 2, 5)]
    for rank in range(1, 6)
    for axis in range(rank)
]


def ramp(shape):
    return np.arange(2.0, np.prod(shape) + 2).reshape(shape)


def with_one(shape, axis):
    return (*shape[:axis], 1, *shape[axis + 1 :])


def compiled(inputs, output, mode=PYTHON):
    with rewrites.enabled():
        return pytensor.function(inputs, output, mode=mode)


def largest_constant(outputs):
    constants = [x.data for x in ancestors(outputs) if isinstance(x, TensorConstant)]
    return max((x.shape for x in constants if x.dtype.kind == "f"), key=np.prod)


@pytest.mark.parametrize(("shape", "axis"), EVERY_AXIS)
def test_a_repeating_axis_is_collapsed(shape, axis):
    small, x = 100 * ramp(with_one(shape, axis)), pt.tensor("x", shape=shape)
    f = compiled([x], x + np.broadcast_to(small, shape).copy())
    assert largest_constant(f.maker.fgraph.outputs) == small.shape
    np.testing.assert_array_equal(f(ramp(shape)), ramp(shape) + small, strict=True)


@pytest.mark.parametrize(("shape", "axis"), EVERY_AXIS)
def test_a_constant_is_expanded_on_request_only(shape, axis):
    small, x = 100 * ramp(with_one(shape, axis)), pt.tensor("x", shape=shape)
    for mode, stored in [(EXPANDING, shape), (PYTHON, small.shape)]:
        f = compiled([x], x + small, mode)
        assert largest_constant(f.maker.fgraph.outputs) == stored
        np.testing.assert_array_equal(f(ramp(shape)), ramp(shape) + small, strict=True)


@pytest.mark.parametrize("length", [None, EXPANDED_SIZE.most // 2 + 1])
def test_a_shape_that_is_open_or_too_large_is_not_written_out(length):
    x = pt.matrix("x", shape=(length, 2))
    f = compiled([x], x + ramp((1, 2)), EXPANDING)
    assert largest_constant(f.maker.fgraph.outputs) == (1, 2)


def test_a_constant_that_sets_the_shape_stays():
    x = pt.matrix("x", shape=(2, 1))
    f = compiled([x], x + np.repeat(ramp((2, 1)), 3, axis=1))
    np.testing.assert_array_equal(f(np.zeros((2, 1))), [[2] * 3, [3] * 3])


def test_a_collapsed_constant_still_fixes_the_length():
    x = pt.matrix("x")
    graph = x + np.repeat(ramp((2, 1)), 3, axis=1)
    f = compiled([x], graph)
    assert largest_constant(f.maker.fgraph.outputs) == (2, 1)
    with pytest.raises(ShapeError):
        f(np.zeros((2, 4)))

    unguarded = FunctionGraph([x], [graph])
    rewrites.database.query("+collapse_constant").rewrite(unguarded)
    assert largest_constant(unguarded.outputs) == (2, 3)


@pytest.mark.parametrize(
    ("row", "stored"),
    [([0.0, -0.0, 0.0], (2, 3)), ([np.nan] * 3, (2, 1)), ([1, 2, 1], (2, 3))],
)
def test_entries_are_compared_by_their_bits(row, stored):
    x, data = pt.matrix("x", shape=(2, 3)), np.asfortranarray([row, [7.0] * 3])
    f = compiled([x], pt.arctan2(data, x))
    assert largest_constant(f.maker.fgraph.outputs) == stored
    np.testing.assert_array_equal(f(-np.ones((2, 3))), np.arctan2(data, -1))


def test_batch_axes_are_collapsed_and_core_axes_are_not():
    b, data = pt.tensor("b", shape=(3, 2, 2)), np.full((3, 2, 2), 2.0)
    f = compiled([b], pt.signal.convolve2d(b, data))
    assert largest_constant(f.maker.fgraph.outputs) == (1, 2, 2)
    expected = pt.signal.convolve2d(b, data).eval(
        {b: ramp((3, 2, 2))}, mode=Mode("py", None)
    )
    np.testing.assert_allclose(f(ramp((3, 2, 2))), expected)


@pytest.mark.parametrize(("row", "stored"), [([5.0, 6], (1, 2)), ([5.0, 5], (1, 1))])
def test_a_written_constant_is_collapsed_and_still_checked(row, stored):
    x = pt.matrix("x")
    f = compiled([x], x[1:].set(np.array([row] * 2)))
    assert largest_constant(f.maker.fgraph.outputs) == stored
    np.testing.assert_array_equal(f(np.zeros((3, 2))), [[0, 0], row, row])
    with pytest.raises(ShapeError):
        f(np.zeros((4, 2)))
