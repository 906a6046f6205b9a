"""Indexing stretches a length of 1 as NumPy does, whatever the types say."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import rewrite_graph, vectorize_graph

import rewrites
from shape_infer import IndexRangeError, ShapeError
from tests.support import PYTHON, compiled, op_names, ramp, scan

table, rows = pt.matrices("table", "rows")
x, y = pt.vectors("x", "y")
i, j = pt.lvectors("i", "j")
LINKERS = [PYTHON, "numba", "jax"]


@pytest.mark.parametrize("linker", [*LINKERS, "cvm"])
def test_index_arrays(linker):
    total = (table[i, j] ** 2).sum()
    outputs = [table[i, j], total, pytensor.grad(total, table)]
    f = compiled([table, i, j], outputs, linker)
    for a, b in [([1], [0, 2, 2]), ([0, 1], [2]), ([0, 1], [1, 2]), ([1], [1])]:
        picked, slope = ramp(2, 3)[a, b], np.zeros((2, 3))
        np.add.at(slope, (a, b), 2 * picked)
        expected = [picked, (picked**2).sum(), slope]
        for got, wanted in zip(f(ramp(2, 3), a, b), expected, strict=True):
            np.testing.assert_allclose(got, wanted, strict=True)
    with pytest.raises(IndexRangeError, match=r"of i has length 2, but .* of j"):
        f(ramp(2, 3), [0, 1], [0, 1, 2])
    if linker != "jax":
        with pytest.raises(IndexRangeError, match="i holds 2"):
            f(ramp(2, 3), [2], [0, 1, 2])


@pytest.mark.parametrize("linker", [PYTHON, "numba"])
def test_an_index_against_an_empty_one_is_never_followed(linker):
    row = table[i, pt.arange(j.shape[0])]
    outputs = [(table[i, j] ** 2).sum(), table[i, j].inc(1), pt.exp(row).sum()]
    f = compiled([table, i, j], outputs, linker)
    for values in (ramp(2, 3), ramp(0, 3)):
        total, written, other = f(values, [2**45], np.empty(0, int))
        assert total == other == 0
        np.testing.assert_array_equal(written, values)


@pytest.mark.parametrize("linker", LINKERS)
def test_written_values(linker):
    written = x[1:].set(y)[j].inc(y)
    outputs = [written, *rewrites.grad((written**2).sum(), [x, y])]
    f = compiled([x, y, j], outputs, linker)
    expected = [[8, 14, 7], [16, 0, 0], [(28 + 14) + (16 + 28)]]
    for got, wanted in zip(f(ramp(3), [7], [0, 1]), expected, strict=True):
        np.testing.assert_array_equal(got, np.array(wanted, float), strict=True)
    np.testing.assert_array_equal(f(ramp(3), [7, 8], [0, 1])[0], [8, 15, 8])
    with pytest.raises(ShapeError, match="axis 0 of y has length 3, but"):
        f(ramp(3), ramp(3), [0, 1])


def test_a_write_that_stock_rewrites_away():
    f = compiled([x, y], [x[:].set(y), x[1:].set(y)[1:]])
    assert [list(each) for each in f(ramp(3), [7])] == [[7, 7, 7], [7, 7]]


@pytest.mark.parametrize("linker", [PYTHON, "numba"])
def test_masks(linker):
    mask = x > 1
    f = compiled([table, x, y, j], [table[mask, j], table[mask, j].set(y)], linker)
    for keys, columns in [([1, 2], [0, 2]), ([2, 2], [1]), ([2, 2], [0, 1])]:
        index, expected = (np.array(keys) > 1, columns), ramp(2, 3)
        read, written = f(expected, keys, [9], columns)
        np.testing.assert_array_equal(read, expected[index])
        expected[index] = 9
        np.testing.assert_array_equal(written, expected)
    with pytest.raises(IndexRangeError, match="masks"):
        f(ramp(2, 3), [1, 2, 0], [9], [0])


@pytest.mark.parametrize(
    ("mask", "columns", "slope"),
    [([False, True, True], [1, 0], [1, 1]), ([True, False], [0, 0], [0, 1])],
)
def test_a_constant_mask_is_not_taken_for_positions(mask, columns, slope):
    index = np.array(mask), np.array(columns)
    written = table[index].set(y)
    f = compiled([table, y], [rewrites.grad(written.sum(), y), written[index]])
    expected = ramp(len(mask), 2)
    got = f(expected, [5, 6])
    expected[index] = [5, 6]
    np.testing.assert_array_equal(got, [slope, expected[index]])


def in_scan(x, y):
    steps = scan(lambda x, y: x[1:].inc(y), outputs_info=x, non_sequences=y, n_steps=1)
    return steps[-1]


def in_op(x, y):
    return OpFromGraph([x, y], [x[1:].inc(y)])(x, y)


def in_batch(x, y):
    return vectorize_graph(x[1:].inc(y), {x: x[None], y: pt.stack([y, y])})[1]


def in_blockwise(x, y):
    row = pt.lscalar()
    written = pt.stack([x, x])[row, 1:].inc(y)
    return vectorize_graph(written, {row: pt.as_tensor([0, 1])})[1, 1]


WRITES = [lambda x, y: x[1:].inc(y), in_scan, in_op, in_batch, in_blockwise]


@pytest.mark.parametrize("write", WRITES)
def test_the_gradient_of_a_value_is_summed(write):
    cost = (write(x, y) ** 2).sum()
    with rewrites.enabled():
        guarded = rewrite_graph(cost, include=("canonicalize", "stabilize"))
    for slope in (rewrites.grad(cost, y), pytensor.grad(guarded, y)):
        f = compiled([x, y], [cost, slope])
        assert [each.tolist() for each in f(ramp(3), [7])] == [182, [38]]
        assert f(ramp(3), [7, 8])[1].tolist() == [18, 22]


@pytest.mark.parametrize("write", WRITES)
def test_a_stock_gradient_that_is_not_summed_is_refused(write):
    f = compiled([x, y], pytensor.grad((write(x, y) ** 2).sum(), y))
    assert f(ramp(3), [7, 8]).tolist() == [18, 22]
    with pytest.raises(ShapeError, match=r"use rewrites\.grad"):
        f(ramp(3), [7])


def test_a_stock_gradient_of_the_target_is_right():
    f = compiled([x, y], pytensor.grad((x[1:].set(y) ** 2).sum(), x))
    assert f(ramp(3), [7]).tolist() == [2, 0, 0]


def test_a_scan_of_no_steps_stretches_nothing():
    out = scan(lambda row: row * x[1:].set(y).sum(), sequences=rows)
    f = compiled([rows, x, y], out)
    assert f(ramp(0, 2), ramp(3), ramp(5)).shape == (0, 2)
    assert f(ramp(1, 2), ramp(3), [7]).tolist() == [[15, 30]]


def test_lengths_that_are_proved_equal_cost_nothing():
    cost = ((x[i] - y) ** 2).sum() + table[i, j][i + j].sum()
    f = compiled([table, x, y, i, j], rewrites.grad(cost, [x, table]))
    assert not {"Stretch", "SumTo"} & set(op_names(f))
