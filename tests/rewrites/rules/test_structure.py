"""The rules on switches, allocs, shapes and slices: where each fires, and where not."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import FunctionGraph
from pytensor.raise_op import Assert
from pytensor.tensor.shape import Shape_i

import rewrites
from shape_infer import ShapeError, shape_of
from tests.support import compiled, op_names, ramp, unrewritten, with_rule

x, y, A = pt.vector("x"), pt.vector("y"), pt.matrix("A")
five, i, n = pt.vector("five", shape=(5,)), pt.lvector("i"), pt.lscalar("n")
INPUTS = [x, y, A, five, i, n]
ARGUMENTS = [ramp(3), -ramp(3), ramp(3, 2), ramp(5), [2, 0, 1], 3]
length = x.shape[0]

#: For each rule: graphs where it must fire, and graphs where it must not.
CASES = {
    "useless_switch": (
        [
            pt.switch(np.array(True), x, y),
            pt.switch(np.zeros(3), x, 1),
            pt.switch(length >= 0, 1, x),
            pt.switch(i % 3 < 3, x, y),
            pt.switch(y > 0, x, x),
        ],
        [
            pt.switch(np.array([1, 0, 1]), x, y),
            pt.switch(length > 0, x, y),
            pt.switch(i >= 0, x, y),
        ],
    ),
    "useless_assert": (
        [
            Assert()(x, length >= 0),
            Assert()(x + y, pt.eq(length, y.shape[0]), y[0] < 0),
        ],
        [Assert()(x, y[0] < 0), Assert()(x, n > 0)],
    ),
    "useless_alloc": (
        [pt.alloc(x, n), pt.broadcast_to(x, y.shape), pt.alloc(x, 1, length)],
        [pt.alloc(x, n, length), pt.alloc(x[0], n)],
    ),
    "unit_axes_of_alloc": ([pt.alloc(x[: n - 2], n, 1)], [pt.alloc(x, 1, n)]),
    "fill_by_shape": ([pt.zeros_like(pt.exp(x)), pt.second(x, y)], [x + y]),
    "elemwise_of_alloc": (
        [
            pt.exp(pt.alloc(x, n, 3)),
            pt.alloc(2.0, n) * x,
            pt.zeros((2, 1)) + pt.ones(n),
        ],
        [pt.exp(x)],
    ),
    "simplest_shape": (
        [(x[1:] - x[:-1]).shape, pt.outer(x, y).ravel().shape, x[y < -1].shape],
        [Shape_i(0)(x)],
    ),
    "known_integer": (
        [2 * length - length - length, (2 * length) // 2, length >= 0],
        [n + 1, n > 0],
    ),
    "useless_reshape": (
        [
            x.reshape((n,)),
            A.ravel().reshape(A.shape),
            A.reshape((A.shape[1] * 0 + A.shape[0], A.shape[1])),
        ],
        [A.reshape(A.shape[::-1]), A.reshape((A.shape[0], n - 1)), A.ravel()],
    ),
    "useless_specify_shape": (
        [pt.specify_shape(x.cumsum(), x.shape), pt.specify_shape(x, n)],
        [pt.specify_shape(x, 3)],
    ),
    "known_lengths": (
        [pt.arange(five.shape[0]), (x + np.ones(3))[1:].sum() + x[1:]],
        [x[1:]],
    ),
    "useless_slice": (
        [x[:length], x[-length:], A[: A.shape[0] + 1, 0], (x + y)[: y.shape[0]]],
        [x[: y.shape[0]], x[1:], x[::-1], x[:4096]],
    ),
    "part_of_join": (
        [
            pt.concatenate([x, y])[:length],
            pt.concatenate([x, five, y])[length : length + 5],
        ],
        [pt.concatenate([x, y])[: y.shape[0]], pt.concatenate([x, y])[-y.shape[0] :]],
    ),
    "gather_of_everything": (
        [x[pt.arange(length)]],
        [x[pt.arange(n)], x[pt.arange(1, length)]],
    ),
    "arange_of_negative_stop": (
        [pt.arange(n - 5)],
        [pt.arange(length), pt.arange(1, n)],
    ),
    "reshape_to_any_negative": ([A.reshape((n - 5, 2))], [A.reshape((-1, 2))]),
    "increment_of_full_rank": (
        [five[np.array([[0, 1, 2], [2, 3, 4]])].inc(x)[:0]],
        [five[i].inc(x)],
    ),
    "differentiable_overwrite": (
        [five[i].set(x)],
        [five[[0, 1, 2]].set(x), five[i].inc(x)],
    ),
}


def cases(which):
    return [
        pytest.param(name, graph, id=f"{name}-{k}")
        for name, groups in CASES.items()
        for k, graph in enumerate(groups[which])
    ]


@pytest.mark.parametrize(("name", "graph"), cases(0))
def test_fires_and_keeps_the_value(name, graph):
    # Before a gradient, this rule needs a broadcast that is proved not to be empty.
    options = {"update_mapping": {}} if name == "elemwise_of_alloc" else {}
    fgraph, fired = with_rule(name, INPUTS, graph, **options)
    assert fired
    before = unrewritten(INPUTS, graph)(*ARGUMENTS)
    after = unrewritten(INPUTS, fgraph.outputs[0])(*ARGUMENTS)
    np.testing.assert_array_equal(after, before, strict=True)


@pytest.mark.parametrize(("name", "graph"), cases(1))
def test_holds_back(name, graph):
    assert not with_rule(name, INPUTS, graph)[1]


@pytest.mark.parametrize(("rows", "fires"), [(n, False), (length + 1, True)])
def test_before_a_gradient_no_function_is_moved_out_of_an_empty_broadcast(rows, fires):
    graph = pt.log(pt.alloc(five, rows, 5))
    assert with_rule("elemwise_of_alloc", INPUTS, graph)[1] == fires


def database_alone(output):
    fgraph = FunctionGraph(outputs=[output], copy_inputs=False)
    rewrites.database.query("+fast_run").rewrite(fgraph)
    return fgraph


def test_with_the_database_alone_a_switch_goes_only_if_its_broadcast_is_proved():
    always = np.array(True)
    assert op_names(database_alone(pt.switch(always, x, pt.exp(x)))) == []
    assert "Alloc" in op_names(database_alone(pt.switch(always, 1.0, x)))
    assert "Switch" in op_names(database_alone(pt.switch(always, x, y)))
    assert "Switch" in op_names(database_alone(pt.switch(always, x, x + y)))


@pytest.mark.parametrize("last", [2, None])
def test_a_categorical_log_probability_loses_its_switch(last):
    p = pt.tensor("p", shape=(1, 1, last))
    zeros = np.zeros((1, 1, 1), "int64")
    shares = (p / p.sum(axis=-1, keepdims=True)).transpose(2, 0, 1)
    picked = shares[np.array([[[0, 1, 1]]]), zeros, zeros]
    out = pt.switch(np.ones((1, 1, 3), bool), pt.log(picked), -np.inf)

    f = compiled([p], out)
    text = pytensor.dprint(f, file="str").lower()
    assert shape_of(out) == f.maker.fgraph.outputs[0].type.shape == (1, 1, 3)
    assert "switch" not in text
    assert "assert" not in text
    np.testing.assert_allclose(f([[[1.0, 3.0]]]), np.log([[[0.25, 0.75, 0.75]]]))
    if last is None:
        with pytest.raises(ShapeError, match="holds 1"):
            f([[[1.0]]])
    else:
        assert "check" not in text
