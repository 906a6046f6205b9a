import cloudpickle
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

import rewrites
from rewrites.samplers import ode
from tests.support import op_names

pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")
TIMES = np.array([0.5, 1.0, 2.0])


def equation(function):
    return pm.ode.DifferentialEquation(function, TIMES, n_states=1, n_theta=1)


def solver(model):
    start, rate = pt.vectors("start", "rate")
    with rewrites.enabled():
        return pytensor.function([start, rate], model(start, rate, True), mode="NUMBA")


def is_rebuilt(model):
    with rewrites.enabled():
        return "Kernel" in op_names(ode._with_kernels(model))


def test_a_decay_and_its_sensitivities_follow_shared_data():
    speed = pytensor.shared(1.0)
    model = equation(lambda y, t, p: -speed * p[0] * y[0])
    solve = solver(model)
    assert "CompiledEquation" in op_names(solve)
    assert is_rebuilt(model)
    for value in (1.0, 3.0):
        speed.set_value(value)
        states, sensitivities = solve([2.0], [0.7])
        decay = np.exp(-0.7 * value * TIMES)
        wanted = np.c_[decay, -2 * value * TIMES * decay]
        np.testing.assert_allclose(states[:, 0], 2 * decay, rtol=1e-5)
        np.testing.assert_allclose(sensitivities[:, 0], wanted, rtol=1e-5)
    with pytest.raises(ValueError, match=r"y0 has 2 entries .* has 1 states"):
        solve([2.0, 1.0], [0.7])
    [node] = [n for n in solve.maker.fgraph.apply_nodes if hasattr(n.op, "equation")]
    results = [[None], [None]]
    with rewrites.enabled():
        copy = cloudpickle.loads(cloudpickle.dumps(node.op))
    copy.perform(node, [np.array([2.0]), np.array([0.7])], results)
    np.testing.assert_allclose(results[0][0], states)


def test_a_closure_that_has_changed_does_not_change_the_equation():
    models = [equation(lambda y, t, p: k * p[0] + 0 * y[0]) for k in (2.0, 5.0)]  # noqa: B023
    assert not is_rebuilt(models[0])
    for model, k in zip(models, (2, 5), strict=True):
        np.testing.assert_allclose(solver(model)([0.0], [1.0])[0][:, 0], k * TIMES)


def test_a_subclass_keeps_its_own_solver():
    class Own(pm.ode.DifferentialEquation):
        pass

    model = Own(lambda y, t, p: p[0] * y[0], TIMES, n_states=1, n_theta=1)
    assert "CompiledEquation" not in op_names(solver(model))
