import pickle

import numba
import numpy as np
import nutpie
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert

import rewrites
from benchmarks.density import NumbaDensity
from rewrites.samplers.nutpie_results import Result

POINT = np.array([0.5, -1.0, 2.0])


def model():
    with pm.Model() as result:
        level = pm.Normal("level", shape=3)
        pm.Deterministic("fitted", level[pm.Data("town", [0, 2, 1, 1])])
    return result


def compile_for(name, outputs):
    x = pt.vector(name)
    with rewrites.enabled():
        return pytensor.function([x], outputs(x), mode="NUMBA")


def result_types(function):
    function.vm.jit_fn(POINT, *(v.get_value() for v in function.get_shared()))
    kind = function.vm.jit_fn.nopython_signatures[0].return_type
    return [type(each) for each in kind]


def test_nutpie_takes_our_results_and_copies_the_right_values():
    stock = NumbaDensity(model(), frozen=False)
    with rewrites.enabled():
        ours = NumbaDensity(model(), frozen=False)
    assert result_types(ours._compiled.logp_func) == [Result, Result]
    assert result_types(ours._compiled.expand_func) == [Result]
    for got, wanted in zip(ours(POINT), stock(POINT), strict=True):
        np.testing.assert_allclose(got, wanted)


def test_other_functions_keep_plain_arrays():
    function = compile_for("x", lambda x: [x.sum(), 2 * x])
    assert result_types(function) == [numba.types.Array] * 2


@pytest.mark.parametrize("cache", [True, False])
def test_python_gets_arrays_of_its_own(cache):
    with pytensor.config.change_flags(numba__cache=cache):
        function = compile_for("_unconstrained_point", lambda x: [x.sum(), x, x > 0])
    for each in (function, pickle.loads(pickle.dumps(function))):
        total, copy, signs = each(POINT)
        assert (total, signs.tolist()) == (1.5, [True, False, True])
        assert type(copy) is np.ndarray and copy.tolist() == POINT.tolist()
        assert not np.shares_memory(copy, POINT)


def test_a_result_is_assigned_as_any_array_is():
    doubled = compile_for("_unconstrained_point", lambda x: [2 * x]).vm.jit_fn

    @numba.njit
    def assign(out, x):
        out[...] = doubled(x)[0]
        return out

    for out in (np.zeros(3), np.zeros(6)[::2], np.zeros((2, 3), "float32")):
        assert (assign(out, POINT) == 2 * POINT).all()
    with pytest.raises(ValueError, match="another length"):
        assign(np.zeros(2), POINT)


def test_the_trace_holds_the_deterministics():
    with rewrites.enabled():
        compiled = nutpie.compile_pymc_model(model())
    trace = nutpie.sample(compiled, draws=20, tune=20, chains=1, progress_bar=False)
    level, fitted = (trace.posterior[name].values for name in ("level", "fitted"))
    np.testing.assert_array_equal(fitted, level[..., [0, 2, 1, 1]])


def test_nutpie_catches_an_error_of_a_kernel_that_is_inlined():
    with pm.Model() as checked:
        level = pm.Flat("level", shape=3)
        pm.Potential("squares", -Assert()(level**2, level[0] < 1).sum())
    with rewrites.enabled():
        density = NumbaDensity(checked, frozen=False)
    assert density(POINT)[0] == -5.25
    assert np.isnan(density(POINT + 1)[0])
    assert not density._compiled.logp_func.vm.jit_fn.signatures
