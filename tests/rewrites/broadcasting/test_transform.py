import pickle
from itertools import product

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.gradient import verify_grad
from pytensor.graph import graph_replace, vectorize_graph
from pytensor.graph.traversal import apply_ancestors
from pytensor.link.vm import VMLinker

import rewrites
import shape_infer
from rewrites import numpy_broadcasting
from rewrites.guard import Check
from rewrites.guard.stretch import Resize
from shape_infer import Dim, ShapeError

PYTHON = Mode("py", "fast_run")
x, y, z = pt.vectors("x", "y", "z")
i, j = pt.lvectors("i", "j")
mask, grid = pt.vector("mask", dtype="bool"), pt.matrix("grid", dtype="bool")
A, B = pt.matrices("A", "B")
S, T = pt.tensor3s("S", "T")


@pytest.fixture(params=[True, False], ids=["enabled", "stock"])
def either_way(request):
    if request.param:
        with rewrites.enabled():
            yield
    else:
        yield


def ramp(*shape):
    return np.arange(1.0, np.prod(shape) + 1).reshape(shape) / 4


def compiled(inputs, outputs, mode=PYTHON):
    return pytensor.function(inputs, numpy_broadcasting(outputs), mode=mode)


def run_time_ops(*outputs):
    return [n.op for n in apply_ancestors(outputs) if isinstance(n.op, Resize | Check)]


def assert_like_numpy(function, reference, *arguments):
    try:
        expected = reference(*arguments)
    except (ValueError, IndexError):
        with pytest.raises((ValueError, IndexError)):
            function(*arguments)
    else:
        np.testing.assert_allclose(function(*arguments), expected, strict=True)


def written(base, index, values, add=False):
    result = base.copy()
    if add:
        np.add.at(result, index, np.broadcast_to(values, base[index].shape))
    else:
        result[index] = values
    return result


def test_any_lengths_meet_as_in_numpy(either_way):
    f = compiled([x, y, z], pt.switch(z > 0.3, pt.exp(x) * y, x + z))
    for lengths in product([0, 1, 3, 4], repeat=3):
        assert_like_numpy(
            f,
            lambda x, y, z: np.where(z > 0.3, np.exp(x) * y, x + z),
            *map(ramp, lengths),
        )


@pytest.mark.parametrize("linker", ["py", "c", "cvm", "numba", "jax"])
def test_every_backend_with_gradients(either_way, linker):
    if linker.startswith("c") and not pytensor.config.cxx:
        pytest.skip("there is no C compiler")
    out = numpy_broadcasting(A * y)
    gradients = pytensor.grad((out**2).sum() / 2, [A, y])
    f = pytensor.function([A, y], [out, *gradients], mode=Mode(linker, "fast_run"))
    for columns, n in [(1, 4), (4, 1), (4, 4), (0, 1), (1, 0), (1, 1)]:
        a, b = ramp(2, columns), ramp(n)
        value, by_a, by_b = f(a, b)
        np.testing.assert_allclose(value, a * b, strict=True)
        wanted = (a * b * b).sum(1, keepdims=True) if columns == 1 else a * b * b
        np.testing.assert_allclose(by_a, wanted, strict=True)
        wanted = (a * a * b).sum(keepdims=True)[0] if n == 1 else (a * a * b).sum(0)
        np.testing.assert_allclose(by_b, wanted, strict=True)
    with pytest.raises(
        ShapeError, match="axis 1 of A has length 3, but axis 0 of y has"
    ):
        f(ramp(2, 3), ramp(4))


def test_a_clash_names_both_dimensions(either_way):
    a, b = shape_infer.tensor("a", ["batch"]), shape_infer.tensor("b", ["seq"])
    f = compiled([a, b], pt.exp(a) + b)
    with pytest.raises(ShapeError, match=r"batch \(3\) and seq \(5\)"):
        f(ramp(3), ramp(5))


def test_many_operands_of_one_op(either_way):
    terms = pt.vectors(7)
    f = compiled(terms, pt.add(*terms))
    for long, other in product(range(7), [1, 2, 3]):
        values = [ramp(3 if k == long else other if k == 5 else 1) for k in range(7)]
        assert_like_numpy(f, lambda *values: sum(values), *values)


def test_ops_with_an_elementwise_inner_graph():
    f = compiled([x, y], pt.special.xlogy(x, y) + pt.logaddexp(x, y))
    for m, n in [(1, 3), (3, 1), (2, 3)]:
        assert_like_numpy(
            f, lambda x, y: x * np.log(y) + np.logaddexp(x, y), ramp(m), ramp(n)
        )


def test_index_arrays(either_way):
    f = compiled([A, i, j], A[i, j])
    for m, n in product([0, 1, 2, 3], repeat=2):
        assert_like_numpy(
            f, lambda a, i, j: a[i, j], ramp(3, 3), np.arange(m), -np.arange(n)
        )


def test_masks_beside_index_arrays():
    with rewrites.enabled():
        read = compiled([A, mask, j], A[mask, j])
        write = compiled([S, grid, j, y], S[grid, j].inc(y))
    for rows, count, n in product([2, 3], [0, 1, 2], [1, 2, 3]):
        picks, index = np.arange(rows) < count, np.arange(n)
        assert_like_numpy(read, lambda a, m, j: a[m, j], ramp(3, 3), picks, index)
        assert_like_numpy(
            write,
            lambda s, m, j, y: written(s, (m, j), y, add=True),
            *(ramp(3, 2, 3), np.outer(picks, [False, True]), index, ramp(1)),
        )


@pytest.mark.parametrize("add", [True, False])
@pytest.mark.parametrize("index", [np.s_[1:], np.s_[[2, 0]], np.s_[:, [1, 0]]])
def test_set_and_inc(either_way, index, add):
    f = compiled([A, B], A[index].inc(B) if add else A[index].set(B))
    for shape in product([1, 2, 3], repeat=2):
        assert_like_numpy(
            f, lambda a, b: written(a, index, b, add), ramp(3, 2), -ramp(*shape)
        )


def test_alloc(either_way):
    n = pt.iscalar("n")
    f = compiled([x, n], pt.alloc(x, 2, n))
    for m, length in product([0, 1, 3], [-1, 0, 1, 3]):
        assert_like_numpy(f, lambda x, n: np.broadcast_to(x, (2, n)), ramp(m), length)


def test_batch_axes_stretch_and_core_axes_do_not(either_way):
    product_of, solution = (
        compiled([S, T], S @ T),
        compiled([S, T], pt.linalg.solve(S, T)),
    )
    for m, n, inner in product([0, 1, 2, 3], [1, 3], [1, 2]):
        s, t = ramp(m, 2, 2) + np.eye(2), ramp(n, inner, 2)
        assert_like_numpy(product_of, np.matmul, s, t)
        if m:
            assert_like_numpy(solution, np.linalg.solve, s, t)


def test_inner_graphs(either_way):
    rows = pytensor.scan(lambda row, y: row * y, [A], None, [y], return_updates=False)
    out = numpy_broadcasting(OpFromGraph([A, y], [A + y])(rows, z))
    f = pytensor.function([A, y, z], [out, pytensor.grad(out.sum(), y)], mode=PYTHON)
    for m, n, k in product([1, 3], repeat=3):
        a, b, c = ramp(2, m), ramp(n), ramp(k)
        value, gradient = f(a, b, c)
        np.testing.assert_allclose(value, a * b + c, strict=True)
        terms = np.broadcast_to(a, value.shape).sum(0)
        np.testing.assert_allclose(gradient, terms if n > 1 else [terms.sum()])


def test_a_settled_axis_leaves_no_trace():
    a, b = (shape_infer.tensor(name, ["n"]) for name in "ab")
    c, d = (shape_infer.tensor(name, [Dim(name, min=2)]) for name in "cd")
    steps = pytensor.scan(lambda s, b: s * b, None, [a], [b], 3, return_updates=False)
    for graph in (
        a + b,
        c * d,
        x[1:] - x[:-1],
        x * x.sum(keepdims=True) + 2,
        A[i, i].set(x[i]),
        (A @ x)[:, None] * A * x,
        pt.special.softmax(A, axis=1),
        steps,
    ):
        assert numpy_broadcasting(graph) is graph


def test_an_axis_proved_to_be_one_needs_no_test():
    one = shape_infer.tensor("one", [Dim("k", min=1, max=1)])
    out = numpy_broadcasting(one + y)
    assert not run_time_ops(out)
    np.testing.assert_allclose(out.eval({one: [1], y: [1, 2]}, mode=PYTHON), [2, 3])


def test_lengths_that_have_met_are_not_checked_again():
    out = numpy_broadcasting(((x + y) * x - y) / (y + x))
    assert sum(isinstance(op, Check) for op in run_time_ops(out)) == 2
    assert numpy_broadcasting(out) is out


def test_one_output_is_no_fact_for_another():
    _, total = numpy_broadcasting([x @ y, x + y])
    np.testing.assert_allclose(total.eval({x: [1], y: [1, 2]}, mode=PYTHON), [2, 3])


def test_a_branch_that_is_not_taken_is_not_checked(either_way):
    flag = pt.scalar("flag", dtype="bool")
    f = compiled(
        [flag, x, y],
        pytensor.ifelse(flag, x + y, x),
        Mode(VMLinker(c_thunks=False), "fast_run"),
    )
    np.testing.assert_allclose(f(False, ramp(2), ramp(3)), ramp(2))
    with pytest.raises(ShapeError):
        f(True, ramp(2), ramp(3))


@pytest.mark.parametrize("operation", [pt.add, pt.sub, pt.mul])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((4, 2, 1, "seq"), (4, 2, 1, 1)),
        (("batch", 2, "seq", "seq"), ("batch", 1, 1, "seq")),
        (("batch", 2, "seq"), ("seq",)),
    ],
)
def test_gradients_on_settled_axes_are_plain_sums(operation, first, second):
    a, b = shape_infer.tensor("a", first), shape_infer.tensor("b", second)
    gradient = pytensor.grad(numpy_broadcasting(operation(a, b) ** 2).sum() / 2, b)
    assert not run_time_ops(gradient)
    with rewrites.enabled():
        f = pytensor.function([a, b], gradient, mode=PYTHON)
    for lengths in ({"batch": 3, "seq": 3}, {"batch": 1, "seq": 1}):
        u, v = (ramp(*(lengths.get(n, n) for n in shape)) for shape in (first, second))
        terms = {pt.add: u + v, pt.sub: v - u, pt.mul: u * u * v}[operation]
        axes = [k for k in range(-u.ndim, 0) if -k > v.ndim or second[k] == 1]
        np.testing.assert_allclose(f(u, v), terms.sum(tuple(axes)).reshape(v.shape))


@pytest.mark.parametrize(
    "shapes", [[(1, 3), (2, 1)], [(2, 3), (1, 1)], [(2, 3), (2, 3)]]
)
def test_first_and_second_derivatives_match_finite_differences(either_way, shapes):
    cost = numpy_broadcasting(
        pt.sin(A * B - A).sum() + (A[:1].inc(B[:1, :1]) ** 2).sum()
    )
    second = sum((g**2).sum() for g in pytensor.grad(cost, [A, B]))
    for out in (cost, second):
        verify_grad(
            lambda a, b, out=out: graph_replace(
                out, {A: pt.as_tensor(a), B: pt.as_tensor(b)}
            ),
            [ramp(*shape) for shape in shapes],
            n_tests=1,
            rng=np.random.default_rng(0),
            mode=PYTHON,
        )


def test_forward_derivatives():
    out = numpy_broadcasting(x * y)
    tangent = pytensor.gradient.pushforward(out, x, z, use_op_pushforward=True)
    values = {x: [2], y: [1, 2, 3], z: [5]}
    np.testing.assert_allclose(tangent.eval(values, mode=PYTHON), [5, 10, 15])


def test_the_result_can_be_vectorised_pickled_and_changed(either_way):
    out = pickle.loads(pickle.dumps([x, y, numpy_broadcasting(pt.exp(x) + y)]))
    a, b, total = out
    batched = vectorize_graph(total, {a: A})
    f = pickle.loads(pickle.dumps(pytensor.function([A, b], batched, mode=PYTHON)))
    for m, n in [(1, 3), (3, 1), (2, 3)]:
        assert_like_numpy(f, lambda a, b: np.exp(a) + b, ramp(2, m), ramp(n))

    inner = pt.exp(x)
    changed = graph_replace(numpy_broadcasting(inner + y), {inner: z})
    np.testing.assert_allclose(changed.eval({z: [1], y: [1, 2]}, mode=PYTHON), [2, 3])


def test_containers_and_bad_input():
    graph = x + y
    assert isinstance(numpy_broadcasting((graph, x)), tuple)
    assert numpy_broadcasting([]) == []
    assert not run_time_ops(graph)
    with pytest.raises(TypeError, match="not ndarray"):
        numpy_broadcasting(np.ones(3))


def test_a_long_chain_of_unknown_lengths(either_way):
    terms = pt.vectors(40)
    f = compiled(terms, sum(terms[1:], terms[0]), PYTHON.excluding("fusion"))
    for lengths in ([1] * 39 + [3], [3, 1] * 20, [2] + [1] * 38 + [3]):
        assert_like_numpy(f, lambda *values: sum(values), *map(ramp, lengths))
