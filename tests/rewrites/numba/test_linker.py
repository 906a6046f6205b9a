"""Functions start in Python, and move to numba when they are hot."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from numba.core import event
from pytensor import sparse
from pytensor.compile.mode import Mode, get_mode
from pytensor.link.numba import NumbaLinker
from pytensor.link.vm import VMLinker
from scipy import stats

import rewrites
from rewrites.backends.numba import machine, stages, stepwise
from rewrites.backends.numba.linker import StagedLinker
from shape_infer import ShapeError

x, index = pt.dvector("x"), pt.lvector("index")
X = np.array([0.5, -1.0, 2.0])


@pytest.fixture(autouse=True)
def enabled():
    with rewrites.enabled():
        yield


@pytest.fixture
def no_numba():
    with event.install_recorder("numba:compile") as compilations:
        yield
    assert not compilations.buffer


def test_every_way_to_name_numba_follows_the_switch():
    def linkers():
        modes = [get_mode(name) for name in (None, "NUMBA", "FAST_RUN")]
        modes += [Mode("numba"), *(mode.excluding("fusion") for mode in modes)]
        return {type(mode.linker) for mode in modes}

    assert linkers() == {StagedLinker}
    rewrites.disable()
    assert linkers() == {NumbaLinker}


def test_numba_compiles_nothing_for_a_few_calls(no_numba):
    function = pytensor.function(
        [x, index], [pt.exp(x)[index].sum(), x[::-1], x.sort()]
    )
    for each in (function, function.copy(), pickle.loads(pickle.dumps(function))):
        total, backwards, ordered = each(X, [0, 0])
        assert total == pytest.approx(2 * np.exp(0.5))
        assert (backwards.tolist(), ordered.tolist()) == (X[::-1].tolist(), sorted(X))
        assert not np.shares_memory(backwards, X)
        with pytest.raises(ShapeError, match="index"):
            each(X, [3])
    assert (x[1:] * 2).eval({x: X}).tolist() == [-2, 4]


def test_a_hot_function_moves_to_numba_and_gives_the_same_bits(monkeypatch):
    monkeypatch.setattr(stages, "HOT", 3)
    count = pytensor.shared(0)
    outputs = pt.tanh(x)[index].sum()
    function = pytensor.function([x, index], outputs, updates={count: count + 1})
    results = [function(X, [2, 1]).item() for _ in range(2)]
    assert not function.vm.jit_fn.signatures
    results += [function(X, [2, 1]).item() for _ in range(3)]
    assert (len(set(results)), count.get_value()) == (1, 5)
    with pytest.raises(ShapeError, match="index") as raised:
        function(X, [3])
    assert "graph" not in [entry.name for entry in raised.traceback]


def test_what_numba_cannot_take_stays_in_python(monkeypatch):
    monkeypatch.setattr(stages, "HOT", 2)
    function = pytensor.function([x], (2 * x).sum(), trust_input=True)
    swapped = X.astype(X.dtype.newbyteorder())
    assert [function(swapped) for _ in range(4)] == [3] * 4


def test_threads_share_the_steps(no_numba):
    function = pytensor.function([x], pt.exp(x).sort()[::-1].cumsum())
    steps = stepwise.function_of(function.maker.fgraph)
    arguments = [np.full(3000, i / 50) for i in range(200)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(steps, arguments))
    np.testing.assert_equal(together, list(map(steps, arguments)))


def test_a_node_that_python_has_no_fast_code_for_is_compiled_alone():
    small = pt.bscalar("small")
    function = pytensor.function([x, small], [x % 1.5 + x.sum(), pt.tri(small)])
    remainder, triangle = function(X, 2)
    np.testing.assert_allclose(remainder, X % 1.5 + 1.5)
    np.testing.assert_equal(triangle, np.tri(2))
    assert not function.vm.jit_fn.signatures


@pytest.mark.filterwarnings("ignore:Numba will use object mode")
def test_an_op_with_only_python_code_is_not_compiled(no_numba):
    op = pytensor.wrap_py(itypes=[pt.dvector], otypes=[pt.dvector])(
        lambda v: v[::-1] * 1
    )
    assert pytensor.function([x], op(2 * x) + 1)(X).tolist() == [5, -1, 2]


def test_a_graph_with_other_types_is_numbas_from_the_start():
    matrix = sparse.csr_matrix("matrix")
    function = pytensor.function([matrix], sparse.dense_from_sparse(matrix))
    assert not stepwise.suits(function.maker.fgraph)


def test_compiled_code_may_call_a_function():
    inner = pytensor.function([x], pt.sqr(x).sum()).vm.jit_fn
    assert numba.njit(lambda value: inner(value)[0].item())(X) == 5.25


def model():
    with pm.Model() as result:
        scale = pm.HalfNormal("scale", shape=(2, 1))
        table = pm.Normal("table", pm.Data("centres", X), scale)
        pm.Censored("seen", pm.Normal.dist(table.T), lower=0)
    return result


def test_a_seed_gives_stocks_draws():
    def draws():
        return pm.draw(model().free_RVs, 3, random_seed=1)

    with event.install_recorder("numba:compile") as compilations:
        ours = draws()
    assert not compilations.buffer
    rewrites.disable()
    for got, wanted in zip(ours, draws(), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-12)


def test_parameters_that_numpy_refuses_give_what_they_give_in_stock():
    def draws():
        return pm.draw(
            pm.Laplace.dist(0, pytensor.shared(np.array([1.0, -1]))), random_seed=1
        )

    ours = draws()
    rewrites.disable()
    np.testing.assert_allclose(ours, draws())


def test_fast_compile_builds_no_c_code_and_is_still_lazy(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(VMLinker, "make_vm", None)
        assert pm.draw(pt.constant(X) + 1, mode="FAST_COMPILE").tolist() == [1.5, 0, 3]
        assert model().initial_point()["table"].shape == (2, 3)
    lazy = pytensor.ifelse(x.size > 5, x[5], x[0])
    assert lazy.eval({x: X}, mode="FAST_COMPILE") == 0.5
    rewrites.disable()
    assert type(get_mode("FAST_COMPILE").including("fusion").linker) is VMLinker


def test_predictions_and_log_likelihoods_on_new_data_reuse_their_code(no_numba):
    with pm.Model():
        dose, seen = pm.Data("dose", X), pm.Data("seen", X)
        mean = pm.Deterministic("mean", pt.tanh(pm.Normal("slope") * dose))
        pm.Normal("y", mean, observed=seen)
        prior = pm.sample_prior_predictive(5, random_seed=1).prior
        trace = xr.DataTree.from_dict({"posterior": prior.dataset[["slope"]]})
        compiled = []
        for new in (np.linspace(0, 1, 7), np.linspace(-2, 3, 40)):
            pm.set_data({"dose": new, "seen": 2 * new})
            means = np.tanh(prior["slope"].values[..., None] * new)
            options = {"progressbar": False, "extend_inferencedata": False}
            drawn = pm.sample_posterior_predictive(trace, var_names=["mean"], **options)
            np.testing.assert_allclose(drawn.posterior_predictive["mean"], means)
            scores = pm.compute_log_likelihood(trace, **options)["y"]
            np.testing.assert_allclose(scores, stats.norm.logpdf(2 * new, means))
            compiled.append(machine.load.cache_info().misses)
    assert compiled[0] == compiled[1]


def test_an_array_that_changes_after_compiling_changes_no_result(monkeypatch):
    monkeypatch.setattr(stages, "HOT", 2)
    table, start = X.copy(), pt.lscalar("start")
    function = pytensor.function([start], pt.constant(table)[start:])
    table[:] = 0
    assert [function(1).tolist() for _ in range(3)] == [[-1, 2]] * 3
