"""Guarded graphs, functions and errors in other processes and in threads."""

import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import optdb
from pytensor.graph import rewrite_graph

import rewrites
from shape_infer import IndexRangeError, ShapeError, tensor

PYTHON = pytensor.Mode("py", "fast_run")
MESSAGE = "labels holds 3, but axis 0 of effects has length 3"
NAMED_MESSAGE = r"labels holds 3, but axis 0 of effects \(from n\) has length 3"


def gather(mode):
    effects, labels = tensor("effects", ("n",)), pt.lvector("labels")
    with rewrites.enabled():
        return pytensor.function([effects, labels], effects[labels], mode=mode)


@pytest.fixture(scope="module")
def functions():
    return [gather(PYTHON), gather("NUMBA")]


def test_an_error_pickles_whole(functions):
    for function in functions:
        with pytest.raises(IndexRangeError) as caught:
            function(np.ones(3), [3])
        copy = pickle.loads(pickle.dumps(caught.value))
        assert type(copy) is IndexRangeError
        assert str(copy) == str(caught.value)


def test_a_guarded_graph_pickles():
    x, y = pt.vectors("x", "y")
    with rewrites.enabled():
        out = rewrite_graph(
            x * y / y, include=["canonicalize", "stabilize"], clone=True
        )
    *inputs, out = pickle.loads(pickle.dumps([x, y, out]))
    function = pytensor.function(inputs, out, mode=PYTHON)
    np.testing.assert_allclose(function([1.0], [2.0]), [1.0])
    with pytest.raises(ShapeError, match="y has length 2"):
        function([1.0], [2.0, 3.0])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_functions_in_other_processes(method, functions):
    context = multiprocessing.get_context(method)
    with ProcessPoolExecutor(1, mp_context=context) as pool:
        for function in functions:
            assert pool.submit(function, np.arange(3.0), [2]).result(120) == [2]
            with pytest.raises(IndexRangeError, match=NAMED_MESSAGE):
                pool.submit(function, np.ones(3), [3]).result(120)


def test_many_fits_on_dask():
    from distributed import Client, LocalCluster

    def fit(labels, sales):
        import pymc as pm

        with pm.Model():
            effects = pm.Normal("effects", 0, 100, shape=3)
            pm.Normal("y", effects[pm.Data("labels", labels)], observed=sales)
            idata = rewrites.sample(50, tune=50, chains=1, quiet=True, random_seed=0)
        return idata.posterior["effects"].mean(("chain", "draw")).values

    def count_templates():
        from rewrites.reuse.template import templates

        return len(templates)

    labels = [np.arange(rows) % 3 for rows in (30, 45)]
    sales = [labels[0] + np.cos(range(30)) / 9, np.cos(range(45)) / 9 - labels[1]]
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        fits = client.map(fit, [*labels, labels[0] + 1], [*sales, sales[0]])
        means = client.gather(fits[:2])
        with pytest.raises(IndexRangeError, match=MESSAGE):
            fits[2].result()
        # One density and one trace serve both fits.
        assert client.submit(count_templates).result() == 2
    np.testing.assert_allclose(means, [[0, 1, 2], [0, -1, -2]], atol=0.5)


def test_overlapping_blocks_in_threads():
    names = set(optdb._names)
    entered, left = threading.Event(), threading.Event()

    def compile_late():
        with rewrites.enabled():
            entered.set()
            assert left.wait(60)
            x, y = pt.vectors("x", "y")
            return pytensor.function([x, y], (x + y)[0], mode=PYTHON)

    with ThreadPoolExecutor(1) as pool:
        with rewrites.enabled():
            future = pool.submit(compile_late)
            assert entered.wait(60)
        left.set()
        with pytest.raises(ShapeError):
            future.result()([1.0], [1.0, 2.0])
    assert set(optdb._names) == names


def test_a_copy_for_each_thread(functions):
    def work(function, n):
        return [function(np.arange(float(n)), [-1])[0] for _ in range(200)]

    copies = [functions[1].copy() for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(work, copies, [1, 2, 3]))
    assert results == [[0] * 200, [1] * 200, [2] * 200]
