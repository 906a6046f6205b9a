"""nutpie's C functions around one kernel."""

import ctypes

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numba.core.runtime import _nrt_python, rtsys
from pytensor.raise_op import Assert

import rewrites
from rewrites.samplers.direct import direct
from shape_infer import ShapeError
from shape_infer.upstream import NUTPIE_POINT

x = pt.tensor(NUTPIE_POINT, shape=(3,))
data, index = pt.dvector("data"), pt.lvector("index")
X, DATA, INDEX = np.array([0.5, 1.0, 2.0]), np.arange(4.0), np.array([2, 0, 0, 1])


def made(entry, outputs):
    with rewrites.enabled():
        function = pytensor.function(
            [x, data, index], outputs, mode="NUMBA", on_unused_input="ignore"
        )
    return direct(function.maker.fgraph, entry)


def call(function, table, *arguments):
    tables = np.array([table.ctypes.data] * 2)
    words = [a if isinstance(a, int) else a.ctypes.data for a in (*arguments, tables)]
    return ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)(function.address)(*words)


@pytest.fixture(scope="module")
def density():
    logp = (pt.sqrt(Assert()(x, x[0] < 9))[index] * data).sum()
    logp -= pt.switch(x[1] > 9, np.inf, 0)
    return made("density", [logp, pt.grad(logp, x)])


def test_each_table_gives_the_density_of_its_own_data(density):
    sets = [(DATA, INDEX), (np.ones(9)[::4], INDEX[:3])]
    tables = [density.user_data([a.copy(), b.copy()]) for a, b in sets]
    for table, (weights, rows) in zip(tables, sets, strict=True):
        logp, gradient = np.empty(1), np.empty(3)
        assert call(density, table, 3, X, gradient, logp) == 0
        np.testing.assert_allclose(logp, np.sqrt(X)[rows] @ weights)
        np.testing.assert_allclose(gradient, np.bincount(rows, weights, 3) / 2 / X**0.5)


@pytest.mark.parametrize(
    ("point", "status"),
    [([1, 1, 1], 0), ([10, 1, 1], 1), ([0, 1, 1], 3), ([1, 10, 1], 4), ([1, 1], -1)],
)
def test_the_statuses_are_nutpies_and_nothing_leaks(density, point, status):
    table, point = density.user_data([DATA, INDEX]), np.array(point, float)
    _nrt_python.memsys_enable_stats()
    before = rtsys.get_allocation_stats()
    assert call(density, table, len(point), point, np.empty(3), np.empty(1)) == status
    after = rtsys.get_allocation_stats()
    _nrt_python.memsys_disable_stats()
    assert after.mi_alloc - before.mi_alloc == after.mi_free - before.mi_free


def test_the_guard_reads_the_data_once_and_can_speak(density):
    with pytest.raises(ShapeError, match="index"):
        density.user_data([DATA, INDEX + 1])


@pytest.mark.parametrize(
    ("row", "wanted"),
    [(x, X), (pt.concatenate([x, data.sort() * x[0]]), [*X, 0, 0.5, 1, 1.5])],
)
def test_a_row_of_the_trace(row, wanted):
    trace = made("trace", [row])
    table, out = trace.user_data([DATA[::-1], INDEX]), np.zeros(len(wanted) + 1)
    assert call(trace, table, 3, len(out), X, out) == -1
    assert not out.any()
    assert call(trace, table, 3, len(wanted), X, out) == 0
    assert out.tolist() == [*wanted, 0]


@pytest.mark.parametrize(
    "row",
    [
        x.sort() * 2,
        (x * 2).sort(),
        data[x.astype("int64")],
        (x * 2).astype("float32"),
        data * 2,
    ],
)
def test_other_work_on_the_point_is_left_to_numba(row):
    assert made("trace", [row]) is None
