"""nutpie's C functions around one kernel."""

import ctypes

import numpy as np
import pytensor.tensor as pt
import pytest
from numba.core.runtime import _nrt_python, rtsys
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.raise_op import Assert

from rewrites.kernels.op import Kernel, copied
from rewrites.samplers.direct import direct

x = pt.tensor("x", shape=(3,))
data, index = pt.dvector("data"), pt.lvector("index")
X, DATA, INDEX = np.array([0.5, 1.0, 2.0]), np.arange(4.0), np.array([2, 0, 0, 1])
INPUTS = x, data, index


def made(entry, outputs):
    fgraph = FrozenFunctionGraph.from_io([index, x, data], outputs)
    return direct(INPUTS, Kernel(fgraph)(index, x, data, return_list=True), entry)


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
    sets = [(DATA, INDEX), (np.ones(3), INDEX[:3])]
    tables = [density.user_data(arrays) for arrays in sets]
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


def test_a_row_of_the_trace():
    longer = made("trace", [pt.concatenate([x, data * x[0]])])
    for trace, wanted in (
        (direct(INPUTS, [x], "trace"), X),
        (longer, [*X, 0, 0.5, 1, 1.5]),
    ):
        table, out = trace.user_data([DATA, INDEX]), np.zeros(len(wanted) + 1)
        assert call(trace, table, 3, len(out), X, out) == -1
        assert not out.any()
        assert call(trace, table, 3, len(wanted), X, out) == 0
        assert out.tolist() == [*wanted, 0]


@pytest.mark.parametrize(
    "row", [copied(x.sort()), copied(x).sort(), copied(data), data]
)
def test_other_graphs_are_left_to_numba(row):
    assert direct(INPUTS, [row], "trace") is None
