"""An invalid call raises, in the user's names, whatever stock rewrites do."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import rewrite_graph, vectorize_graph
from pytensor.raise_op import Assert

import rewrites
from rewrites.guard import Check
from rewrites.guard.passes import BackendError
from shape_infer import IndexRangeError, ShapeError
from tests.support import PYTHON, compiled, op_names, ramp

BACKENDS = pytest.mark.parametrize("linker", ["py", "numba", "cvm", "jax"])


def checks(function):
    return [n.op for n in function.maker.fgraph.toposort() if isinstance(n.op, Check)]


@BACKENDS
@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda x, y: x * y / y, [1, 2, 3]),
        (lambda x, y: (x + y)[0], 2),
        (lambda x, y: (pt.outer(x, x) @ pt.outer(y, y)).shape, [3, 3]),
    ],
)
def test_clashing_lengths_raise_though_the_op_is_rewritten_away(
    build, expected, linker
):
    x, y = pt.vectors("x", "y")
    f = compiled([x, y], build(x, y), linker)
    np.testing.assert_allclose(f(ramp(3), ramp(3)), expected)
    with pytest.raises(ShapeError, match=r"length 3, but .* length 5"):
        f(ramp(3), ramp(5))


def test_the_message_has_the_op_names_axes_lengths_and_line():
    height, weight = pt.matrix("height"), pt.vector("weight")
    total = height + weight
    with pytest.raises(ShapeError) as caught:
        compiled([height, weight], total)(ramp(2, 3), ramp(5))
    first, second = str(caught.value).splitlines()
    assert (
        first == "Add: axis 1 of height has length 3, but axis 0 of weight has length 5"
    )
    assert __file__ in second
    assert second.endswith("total = height + weight")


@pytest.mark.parametrize("linker", ["py", "numba"])
def test_names_stay_text(linker):
    name = "{0} {x!r} \"'); raise SystemExit #"
    x, y = pt.vector(name), pt.vector("y")
    with pytest.raises(ShapeError) as caught:
        compiled([x, y], x + y, linker)(ramp(2), ramp(3))
    assert f"axis 0 of {name} has length 2" in str(caught.value)


def test_a_length_of_one_does_not_start_to_broadcast():
    x, y = pt.vectors("x", "y")
    f = compiled([x, y], [x + y, x.squeeze(0)])
    assert f([1.0], [2.0]) == [3, 1]
    with pytest.raises(ShapeError, match="static length is 1 broadcasts"):
        f([1.0], ramp(4))


def test_a_refuted_obligation_raises_at_compile_time_and_changes_nothing():
    x = pt.vector("x")
    out = pt.exp(x + np.ones(3)).sum() + (x * np.ones(4)).sum()
    before = pytensor.dprint(out, file="str")
    with pytest.raises(ShapeError, match=r"x has length 4, but .* length 3"):
        compiled([x], out)
    with rewrites.enabled(), pytest.raises(ShapeError):
        rewrite_graph(out, include=["canonicalize", "stabilize"])
    assert pytensor.dprint(out, file="str") == before


@BACKENDS
@pytest.mark.parametrize(
    "build", [lambda x, i: x[i], lambda x, i: x[i].inc(1.0), lambda x, i: x[i].shape]
)
def test_an_index_out_of_range_raises(build, linker):
    effects, labels = pt.vector("effects"), pt.ivector("labels")
    f = compiled([effects, labels], build(effects, labels), linker)
    f(ramp(3), [2, 0, -3])
    f(ramp(0), [])
    # JAX wraps an error that comes out of compiled code.
    error = RuntimeError if linker == "jax" else IndexRangeError
    with pytest.raises(error, match=r"labels holds 3, .* allows -3 to 2.* 1-based"):
        f(ramp(3), [1, 2, 3])
    with pytest.raises(error, match=r"labels holds -4, .* allows -3 to 2\n"):
        f(ramp(3), np.array([0, 9, -4, 9], "int32")[::2])


@pytest.mark.parametrize("optimizer", ["fast_run", "fast_compile", None])
def test_numba_is_guarded_with_any_optimizer(optimizer):
    x, i = pt.vector("x"), pt.lscalar("i")
    with pytest.raises(IndexError, match="i holds 7"):
        compiled([x, i], x[i], "numba", optimizer)(ramp(3), 7)


def test_a_computed_index_is_checked_before_its_gather():
    x, i = pt.vector("x"), pt.lvector("i")
    f = compiled([x, i], x[i.cumsum()].sum() * 0 + 1)
    assert f(ramp(3), [1, 1]) == 1
    with pytest.raises(IndexRangeError, match="holds 3"):
        f(ramp(3), [1, 2])


def test_lengths_that_depend_on_values_are_checked():
    x, y = pt.vectors("x", "y")
    f = compiled([x, y], (x[x > 0] + y[y > 0])[0])
    assert f([1.0, -1], [-1.0, -1, 2]) == 3
    with pytest.raises(ShapeError, match=r"length 2, but .* length 1"):
        f([1.0, 1], [-1.0, 2])


def test_a_mask_must_fit():
    x, mask = pt.vector("x"), pt.vector("mask", dtype="bool")
    with pytest.raises(IndexError, match="mask has length 2, but it masks axis 0 of x"):
        compiled([x, mask], x[mask], "numba")(ramp(3), [True, False])


@pytest.mark.parametrize(
    "index",
    [
        lambda x, i, rng: np.array([0, -5, 4]),
        lambda x, i, rng: pt.arange(x.shape[0])[::-1],
        lambda x, i, rng: x.argmax(),
        lambda x, i, rng: x.argsort()[:2],
        lambda x, i, rng: i.clip(0, x.shape[0] - 1),
        lambda x, i, rng: i % 5,
        lambda x, i, rng: pt.switch(i > 2, 4, -1),
        lambda x, i, rng: (x > 0).nonzero()[0],
        lambda x, i, rng: rng.bernoulli(0.5, size=3)[1],
        lambda x, i, rng: rng.integers(0, 5, size=3)[1],
        lambda x, i, rng: rng.binomial(4, 0.5, size=3)[1],
        lambda x, i, rng: rng.permutation(5)[1],
    ],
)
def test_value_ranges_prove_an_index_safe(index):
    x, i = pt.vector("x", shape=(5,)), pt.lvector("i")
    f = compiled([x, i], x[index(x, i, pt.random.shared_rng(seed=0))])
    assert not checks(f)
    assert np.isin(f(ramp(5), [-9, 9]), ramp(5)).all()


def test_an_index_that_is_used_many_times_is_read_once():
    a, b, i = pt.vector("a"), pt.vector("b"), pt.lvector("i")
    cost = (a[i] * b[i] + a[i[:, None]].sum(1)).sum()
    [check] = checks(compiled([a, b, i], [cost, *rewrites.grad(cost, [a, b])]))
    assert [r.measure.name for r in check.readings].count("HIGHEST") == 1


def test_the_check_runs_before_an_update_in_place_even_in_a_copy():
    total, i = pytensor.shared(np.zeros(3), "total"), pt.lvector("i")
    f = compiled([i], [], "numba", updates={total: total[i].inc(1.0)})
    for function in (f, f.copy()):
        with pytest.raises(IndexRangeError):
            function([0, 3])
    assert total.get_value().tolist() == [0, 0, 0]


def test_a_shared_variable_may_change_its_length():
    data, x = pytensor.shared(ramp(3), "data"), pt.vector("x")
    f = compiled([x], (x + data).shape[0])
    data.set_value(ramp(5))
    assert f(ramp(5)) == 5
    with pytest.raises(ShapeError, match="data has length 5"):
        f(ramp(3))


def test_nothing_is_computed_or_drawn_to_learn_a_shape():
    x, y = pt.matrices("x", "y")
    draw = pt.random.shared_rng(seed=0).poisson(1, size=x.shape[0])[1]
    f = compiled([x, y], [(pt.exp(x) @ y).shape, y[draw].shape])
    assert set(op_names(f)) <= {"Check", "After", "Shape_i", "MakeVector", "DeepCopyOp"}


def test_an_assertion_about_lengths_outlives_its_value():
    x = pt.vector("x")
    f = compiled([x], Assert("too short")(x, x.shape[0] > 2).shape[0])
    assert f(ramp(3)) == 3
    with pytest.raises(AssertionError, match="too short"):
        f(ramp(2))


def test_an_inner_graph_is_guarded():
    a, j = pt.vector("a"), pt.lvector("j")
    op = OpFromGraph([a, j], [a[j.cumsum()]])
    x, i = pt.vector("x"), pt.lvector("i")
    f = compiled([x, i], op(x, i).shape, "numba")
    assert f(ramp(3), [1, 1]) == [2]
    with pytest.raises(IndexRangeError, match="holds 3, but axis 0 of x"):
        f(ramp(3), [1, 2])


def test_the_guard_before_the_gradient_survives_vectorising():
    x, y = pt.vectors("x", "y")
    with rewrites.enabled():
        out = rewrite_graph(x * y / y, include=["canonicalize", "stabilize"])
    xs = pt.matrix("xs")
    f = compiled([xs, y], vectorize_graph(out, {x: xs}))
    np.testing.assert_array_equal(f(ramp(2, 3), ramp(3)), ramp(2, 3))
    with pytest.raises(ShapeError):
        f(ramp(2, 3), ramp(2))


def test_sparse_and_labelled_tensors_stay_right():
    import pytensor.sparse
    import pytensor.xtensor as px
    import scipy.sparse

    a, x = pytensor.sparse.csr_matrix("a"), pt.matrix("x")
    f = compiled([a, x], pytensor.sparse.structured_dot(a, x) + x)
    np.testing.assert_array_equal(
        f(scipy.sparse.csr_matrix(np.eye(2)), ramp(2, 2)), 2 * ramp(2, 2)
    )
    with pytest.raises(ShapeError):
        f(scipy.sparse.csr_matrix(np.ones((3, 2))), ramp(2, 2))

    u, i = px.xtensor("u", dims=["site"]), px.xtensor("i", dims=["obs"], dtype="int64")
    g = compiled([u, i], u.isel(site=i), PYTHON)
    assert g(ramp(3), [2]) == [3]
    with pytest.raises(IndexRangeError, match="holds 3"):
        g(ramp(3), [3])


@pytest.mark.parametrize("mode", ["PYTORCH", "MLX"])
def test_a_backend_that_cannot_be_guarded_is_refused(mode):
    x = pt.vector("x")
    with rewrites.enabled(), pytest.raises(BackendError, match="cannot guard"):
        pytensor.function([x], x + 1, mode=mode)


def test_a_check_goes_once_its_index_has_become_a_constant():
    x = pt.vector("x", shape=(40,))
    valid, invalid = (pt.arange(20).cumsum() // k for k in (5, 4))
    f = compiled([x], x[valid])
    assert not {"Check", "After"} & set(op_names(f))
    assert f(ramp(40))[-1] == 39
    with pytest.raises(IndexRangeError, match="holds 47"):
        compiled([x], x[invalid])(ramp(40))
