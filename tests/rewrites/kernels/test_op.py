import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numba.core.runtime import _nrt_python, rtsys
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.link.numba.dispatch.basic import numba_funcify_and_cache_key
from pytensor.raise_op import Assert

import rewrites
from rewrites.backends.numba import machine, slots
from rewrites.kernels.op import Kernel

x, n = pt.dvector("x"), pt.lscalar("n")
DATA = np.array([0.3, 1.7, 2.9])


def node_of(output):
    return Kernel(FrozenFunctionGraph.from_io([x], [output])).make_node(x)


def key(output):
    node = node_of(output)
    return numba_funcify_and_cache_key(node.op, node=node)[1]


def test_the_key_tells_apart_all_that_changes_the_result():
    outputs = [x * DATA, x * DATA[::-1], x + DATA, x * 0.1, x * 0.3, x * 0.0]
    outputs += [Assert(message)(x, x.size > 0) for message in "ab"]
    outputs += [(x * 2).astype(dtype) for dtype in ("int32", "uint32")]
    assert len(set(map(key, outputs))) == len(outputs)
    assert key(x * DATA) == key(x * DATA.copy())


def test_new_data_runs_on_the_same_machine_code(as_kernel):
    first = as_kernel([x], [x * DATA + 0.1])
    first(DATA)
    loaded = machine.load.cache_info().misses
    second = as_kernel([x], [x * DATA**2 + 0.7])
    np.testing.assert_equal(first(DATA), [DATA * DATA + 0.1])
    np.testing.assert_equal(second(DATA), [DATA * DATA**2 + 0.7])
    assert machine.load.cache_info().misses == loaded


def test_callers_of_large_constants_are_not_cached(compare, monkeypatch):
    monkeypatch.setattr(slots, "MAX_CACHED_BYTES", 8)
    assert key(x - DATA) is None
    compare([x], [x - DATA], [DATA * 3])


CHILD = """
import pickle, sys
from numba.core import event
function = pickle.load(open(sys.argv[1], "rb"))
with event.install_recorder("numba:run_pass") as passes:
    again = function.copy()
    print(function([1.0, 2.0, 3.0]), again([1.0, 2.0, 3.0]), bool(passes.buffer))
"""


def test_fresh_processes_unpickle_and_share_a_cache(tmp_path, monkeypatch):
    def run(data):
        with rewrites.enabled():
            function = pytensor.function([x], pt.floor(x * data).sum(), mode="NUMBA")
        (tmp_path / "function").write_bytes(pickle.dumps(function))
        command = [sys.executable, "-c", CHILD, tmp_path / "function"]
        return subprocess.run(
            command, check=True, capture_output=True, text=True
        ).stdout.split()

    monkeypatch.setenv("PYTENSOR_FLAGS", f"base_compiledir={tmp_path}")
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    assert run(DATA) == ["11.0", "11.0", "True"]
    monkeypatch.setenv("PYTHONHASHSEED", "2")
    assert run(DATA) == ["11.0", "11.0", "False"]
    assert run(DATA + 1) == ["17.0", "17.0", "True"]
    assert len(list(tmp_path.glob("shapeproof/*"))) == 1


def test_other_linkers_run_the_inner_graph_and_dprint_shows_it():
    [output] = node_of(pt.exp(x).sum()).outputs
    assert pytensor.function([x], output, mode=Mode("py", None))([0, 0]) == 2
    text = pytensor.dprint(output, file="str")
    assert "Kernel{2 ops}" in text
    assert "Exp" in text


def test_inputs_of_any_layout_and_outputs_that_alias_nothing(as_kernel):
    matrix = pt.dmatrix("matrix")
    doubled = matrix * 2
    function = as_kernel([matrix], [matrix, matrix.T, doubled, doubled])
    base = np.arange(60.0).reshape(6, 10)
    for value in (base, base.T, base[::-2, 1::3], np.broadcast_to(base[0], (3, 10))):
        value.flags.writeable = False
        results = function(value)
        np.testing.assert_equal(results, [value, value.T, value * 2, value * 2])
        for i, result in enumerate(results):
            assert not any(
                np.shares_memory(result, other) for other in [value, *results[:i]]
            )


def test_threads_share_a_function(as_kernel):
    jitted = as_kernel([x], [pt.exp(x)[::-1].cumsum()]).vm.jit_fn
    arguments = [np.full(3000, i / 50) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(
            list(pool.map(jitted, arguments)), list(map(jitted, arguments))
        )


@pytest.mark.parametrize(
    ("output", "arguments", "error", "message"),
    [
        (pt.exp(x)[::-1] + pt.ones(n), ([1, 2], 3), ValueError, "do not agree"),
        (pt.exp(x)[n], ([1, 2], -3), IndexError, "out of bounds"),
        (x[:n].max(), ([1, 2], 0), ValueError, "no maximum"),
        (pt.alloc(x, n, 2), ([1, 2], -1), ValueError, "negative"),
        (pt.alloc(x, n, n, 2), ([1, 2], 2**32), ValueError, "too big"),
        (pt.alloc(x, n, 2), ([1, 2], 2**50), MemoryError, "memory"),
        (
            Assert("late")(x, pt.exp(x)[::-1].sum() < n),
            ([1, 2], 0),
            AssertionError,
            "late",
        ),
    ],
)
def test_an_invalid_call_raises_and_leaks_nothing(
    as_kernel, output, arguments, error, message
):
    function = as_kernel([x, n], [output, x + 1])
    function([1, 2], 2 if error is ValueError else 1 if error is IndexError else 99)
    _nrt_python.memsys_enable_stats()
    before = rtsys.get_allocation_stats()
    with pytest.raises(error, match=message):
        function(*arguments)
    after = rtsys.get_allocation_stats()
    _nrt_python.memsys_disable_stats()
    # numba itself does not release the arguments of a function that raises.
    assert (after.mi_alloc - before.mi_alloc) - (after.mi_free - before.mi_free) <= len(
        arguments
    )


def test_a_large_input_of_any_layout_is_read_in_place(compare):
    matrix, weights = pt.dmatrix("matrix"), pt.tensor("weights", shape=(3, 1))
    outputs = [matrix @ weights, matrix.T @ matrix, matrix.ravel(), matrix * 2, matrix]
    outputs += [matrix[:, 1:].T @ matrix[:, :2], matrix[1:] @ matrix[0]]
    value = np.random.default_rng(0).normal(size=(3, 70)).T
    layouts = value, value[::-2], value.copy()
    compare([matrix, weights], outputs, *([x, DATA[:, None]] for x in layouts))


def test_a_length_that_blas_cannot_count_raises(as_kernel):
    left, right = pt.dmatrices("left", "right")
    function = as_kernel([left, right], [left @ right])
    assert function(np.empty((0, 2**31 - 1)), np.empty((2**31 - 1, 0)))[0].size == 0
    with pytest.raises(OverflowError, match="BLAS"):
        function(np.empty((0, 2**31)), np.empty((2**31, 0)))


SMALL_STACK = """
import threading, numpy as np, pytensor, pytensor.tensor as pt, rewrites
from pytensor.graph.fg import FrozenFunctionGraph
from rewrites.kernels.codegen import parts
from rewrites.kernels.op import Kernel
parts.PART_SIZE = 0
x = pt.tensor("x", shape=(8000,))
total = sum(pt.switch((x > i)[::-1], x, 0).sum() for i in range(8))
kernel = Kernel(FrozenFunctionGraph.from_io([x], [total]))
function = pytensor.function([x], kernel(x), mode=pytensor.Mode("numba", None))
function(np.ones(8000))
threading.stack_size(2**18)
threading.Thread(target=lambda: print(function(np.full(8000, 2.5)))).start()
"""


def test_narrow_buffers_fit_a_thread_with_a_small_stack():
    done = subprocess.run([sys.executable, "-c", SMALL_STACK], capture_output=True)
    assert (done.returncode, float(done.stdout or 0)) == (0, 3 * 8000 * 2.5)
