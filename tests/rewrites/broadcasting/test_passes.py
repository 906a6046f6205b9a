import tracemalloc

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.tensor.elemwise import Elemwise

from rewrites import numpy_broadcasting
from rewrites.guard.stretch import Stretch, SumTo
from shape_infer import ShapeError

x, y, z = pt.vectors("x", "y", "z")
PYTHON = Mode("py", "fast_run")


def ops_of(function, kind):
    return [n.op for n in function.maker.fgraph.toposort() if isinstance(n.op, kind)]


@pytest.mark.parametrize("optimizer", ["fast_run", None])
def test_nothing_is_copied(optimizer):
    f = pytensor.function([x, y], numpy_broadcasting(x + y), Mode("py", optimizer))
    long = np.ones(10**6)
    for arguments in [(long, [1.0]), ([1.0], long), (long, long)]:
        tracemalloc.start()
        f(*arguments)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 1.1 * long.nbytes


@pytest.mark.parametrize("linker", ["py", "numba"])
def test_a_view_is_never_written_in_place(linker):
    stretched = Stretch(0)(pt.exp(x), y.shape[0])
    f = pytensor.function(
        [x, y], (stretched[::-1][:2].inc(1) + y), Mode(linker, "fast_run")
    )
    assert [op.is_view for op in ops_of(f, Stretch)] == [True]
    np.testing.assert_allclose(f([0], [1, 2, 3]), [3, 4, 4])


def test_a_view_is_never_written_in_place_in_an_inner_graph():
    def step(row, y):
        return numpy_broadcasting(pt.exp(row) + pt.exp(y * row.sum()))

    rows = pt.matrix("rows")
    out = pytensor.scan(step, [rows], None, [y], return_updates=False)
    f = pytensor.function([rows, y], out, Mode("numba", "fast_run"))
    np.testing.assert_allclose(f([[1]], [1, 2]), [np.e + np.exp([1, 2])])


def test_a_view_never_leaves_the_graph():
    state = pytensor.shared(np.zeros(3))
    stretched = Stretch(0)(pt.exp(x), y.shape[0])[::-1]
    pytensor.function([x, y], [], PYTHON, updates={state: stretched})([0], [1, 2, 3])
    value = state.get_value(borrow=True)
    value[0] = 5
    np.testing.assert_array_equal(value, [5, 1, 1])


def test_cheap_ops_still_fuse_and_costly_ones_are_not_repeated():
    mode = Mode("numba", "fast_run").excluding("inplace")
    for graph, loops in [(x * y + z, 1), (pt.exp(x) + y * z, 2)]:
        fgraph = pytensor.graph.FunctionGraph([x, y, z], [numpy_broadcasting(graph)])
        mode.optimizer.rewrite(fgraph)
        vectors = [
            n
            for n in fgraph.apply_nodes
            if isinstance(n.op, Elemwise) and n.outputs[0].ndim
        ]
        assert len(vectors) == loops


@pytest.mark.parametrize("linker", ["py", "numba"])
def test_the_ops_refuse_lengths_that_do_not_fit(linker):
    n = pt.lscalar("n")
    for op in (Stretch(0), SumTo(0)):
        f = pytensor.function([x, n], op(x, n), Mode(linker, None))
        for arguments in [(np.ones(2), 3), (np.ones(1), -1)]:
            with pytest.raises(ShapeError, match="does not broadcast"):
                f(*arguments)
