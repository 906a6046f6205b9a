import copy
import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import FunctionGraph, clone_replace, graph_replace, vectorize_graph

import rewrites
from shape_infer import Dim, ShapeError, shape_of, tensor
from tests.support import compiled, ramp, scan

d = Dim("d", min=1, max=1024)
n, k = Dim("n"), Dim("k")


@pytest.mark.parametrize("linker", ["py", "cvm", "numba", "jax"])
def test_one_function_serves_every_length_in_bounds(linker):
    if linker == "cvm" and not pytensor.config.cxx:
        pytest.skip("there is no C compiler")
    row, column = tensor("row", (1, d)), tensor("column", (d, 1))
    assert shape_of(row + column) == (d, d)
    # Unfused, so that Python runs each op as one call to NumPy.
    optimizer = "fast_compile" if linker == "py" else "fast_run"
    outputs = [row + column, row - column, row * column, row / column]
    f = compiled([row, column], outputs, linker, optimizer)
    for length in (2, 4, 1, 1024):
        r, c = ramp(1, length), 10 * ramp(length, 1)
        for got, wanted in zip(f(r, c), [r + c, r - c, r * c, r / c], strict=True):
            np.testing.assert_allclose(got, wanted, strict=True)
    for m, length, text in [
        (0, 0, "makes d equal to 0, but d must be from 1 to 1024"),
        (1025, 1025, "makes d equal to 1025"),
        (2, 3, "has length 3, but is declared as d, which is 2"),
    ]:
        with pytest.raises(ShapeError, match=text):
            f(ramp(1, m), ramp(length, 1))
    assert f(ramp(1, 3), ramp(3, 1))[0].shape == (3, 3)


def test_expressions_are_solved_and_checked():
    pairs, edges = tensor("pairs", [2 * d]), tensor("edges", [d + 1])
    out = pairs.reshape((-1, 2)).sum(1) + edges[1:]
    assert (shape_of(pairs), shape_of(edges)) == ((2 * d,), (d + 1,))
    assert shape_of(out) == shape_of(pairs[::2]) == shape_of(pt.diff(edges)) == (d,)
    f = compiled([pairs, edges], out)
    np.testing.assert_allclose(f(ramp(4), ramp(3)), [5, 10])
    for lengths in [(5, 3), (4, 4), (0, 1)]:
        with pytest.raises(ShapeError, match=r"\bd\b"):
            f(*map(ramp, lengths))


def test_a_product_is_checked_once_its_factors_are_known():
    flat, grid = tensor("flat", [n * k]), tensor("grid", ["n", "k"])
    f = compiled([flat, grid], flat.reshape(grid.shape) + grid)
    assert f(ramp(6), ramp(2, 3)).shape == (2, 3)
    with pytest.raises(ShapeError, match="flat has length 5, but is declared as"):
        f(ramp(5), ramp(2, 3))
    assert shape_of(pt.concatenate([flat, flat])) == (2 * n * k,)
    with pytest.raises(ShapeError, match="no input tells"):
        compiled([flat], flat + 1)


def test_one_name_meets_all_of_its_bounds():
    a, b = tensor("a", [Dim("m", min=2)]), tensor("b", [Dim("m", max=3)])
    f = compiled([a, b], a.sum() + b.sum())
    assert f(ramp(2), ramp(2)) == 6
    for length in (1, 4):
        with pytest.raises(ShapeError, match="m must be"):
            f(ramp(length), ramp(length))


def test_an_unused_or_returned_input_is_checked():
    a, b = tensor("a", [d]), tensor("b", [d])
    for output in (a, pt.constant(1.0), rewrites.grad(a.sum() + b.sum(), a)):
        with pytest.raises(ShapeError, match="declared as d"):
            compiled([a, b], output)(ramp(2), ramp(3))


def test_lengths_that_can_never_agree_are_refused_when_compiling():
    a, b = tensor("a", [d]), tensor("b", [d + 1])
    with pytest.raises(ShapeError, match="d"):
        compiled([a, b], a + b)


def test_a_clash_names_both_dimensions():
    a, b = tensor("a", ["batch", 2]), tensor("b", ["seq", 1])
    with pytest.raises(ShapeError, match=r"batch \(3\) and seq \(5\)"):
        compiled([a, b], rewrites.grad((a * b).sum(), a))(ramp(3, 2), ramp(5, 1))


def test_the_rows_of_a_scan_are_not_held_to_the_whole_shape():
    rows = tensor("rows", [n, k])
    sums = scan(pt.cumsum, sequences=[rows])
    assert shape_of(sums) == (n, k)
    assert compiled([rows], sums)(ramp(2, 3)).shape == (2, 3)


COPIES = {
    "clone": lambda x, out: FunctionGraph([x], [out], clone=True).outputs[0],
    "deep copy": lambda x, out: copy.deepcopy(out),
    "pickle": lambda x, out: pickle.loads(pickle.dumps(out)),
    "clone_replace": lambda x, out: clone_replace(out, {x: tensor("y", [d])}),
    "graph_replace": lambda x, out: graph_replace(out, {out.owner.inputs[0]: -x}),
}


@pytest.mark.parametrize("name", COPIES)
def test_names_survive(name):
    x = tensor("x", [d])
    out = COPIES[name](x, pt.exp(x) * 2)
    assert shape_of(out) == (d,)
    inputs = list(pytensor.graph.traversal.explicit_graph_inputs(out))
    f = pickle.loads(pickle.dumps(compiled(inputs, out)))
    with pytest.raises(ShapeError, match="d must be"):
        f(ramp(0))


def test_names_survive_vectorising():
    x, w = tensor("x", [d]), tensor("w", [d, k])
    assert shape_of(vectorize_graph(x @ w, {x: tensor("xs", [n, d])})) == (n, k)
    assert shape_of(vectorize_graph(x * w[:, :1].T, {x: pt.matrix("xs")}))[1:] == (
        shape_of(w[:, :1])[1],
        d,
    )


@pytest.mark.parametrize(
    ("shape", "error"),
    [
        ("n", TypeError),
        (3, TypeError),
        (d, TypeError),
        ([1.5], TypeError),
        ([True], TypeError),
        ([pt.lscalar()], TypeError),
        (shape_of(pt.vector()), TypeError),
        ([-1], ValueError),
    ],
)
def test_a_bad_shape_is_refused(shape, error):
    with pytest.raises(error, match="the shape of x"):
        tensor("x", shape)


def test_numpy_integers_and_none():
    x = tensor("x", [np.int32(2), None, "n"], "float32")
    assert (x.type.shape, x.dtype) == ((2, None, None), "float32")
