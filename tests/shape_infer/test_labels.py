import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytensor.xtensor as px
import pytest

import shape_infer
from shape_infer import Dim, shape_of
from tests.support import compiled, ramp

county, obs, city, time = map(Dim, ["county", "obs", "city", "time"])


def test_the_dims_of_a_model():
    with pm.Model(coords={"county": ["a", "b"], "obs": range(4)}) as model:
        index = pm.Data("index", [0, 1, 1, 0], dims="obs")
        floor = pm.Data("floor", ramp(4), dims="obs")
        effect = pm.Normal("effect", dims="county")
        y = pm.Normal("y", effect[index], observed=ramp(4), dims="obs")
        assert shape_of(effect[index]) == (obs,)
    assert shape_of(effect) == (county,)
    assert shape_of(y) == (obs,)
    assert shape_of(pt.concatenate([effect, [0]])) == (county + 1,)
    assert shape_of(pt.outer(floor, effect[index]), model) == (obs, obs)
    assert shape_of(floor) != (obs,)


def test_a_dim_that_data_brings():
    with pm.Model() as model:
        pm.Data("x", np.ones((4, 2)), dims=("obs", None))
        noise = pm.Normal("noise", dims="obs")
    assert shape_of(noise, model) == (obs,)


def test_a_model_of_labelled_variables():
    with pm.Model(coords={"county": range(3), "time": range(2)}):
        total = pmd.Normal("a", dims="county") + pmd.Normal("b", dims="time")
    assert shape_of(total) == (county, time)


def test_the_dims_of_xtensors():
    a, b = px.xtensor("a", dims=("city", "time")), px.xtensor("b", dims=("time",))
    assert shape_of(a) == (city, time)
    assert shape_of((b * a).transpose("city", "time")) == (city, time)
    assert shape_of(a.isel(time=0)) == (city,)
    assert shape_of(px.concat([b, b], "time")) == (2 * time,)


def test_one_name_for_two_lengths_names_neither():
    early, late = (px.xtensor(name, dims=("time",)) for name in ("early", "late"))
    joined = px.concat([early, late], "time")
    assert shape_of(joined) != (2 * time,)
    assert compiled([early, late], joined)(ramp(2), ramp(3)).shape == (5,)

    x, n = shape_infer.tensor("x", ["n"]), pytensor.shared(3, name="n")
    rows, columns = shape_of(pt.outer(x, pt.ones(n)))
    assert rows == Dim("n") != columns


def test_a_shared_scalar_that_may_be_negative_is_no_dim():
    assert shape_of(pt.arange(-pytensor.shared(-3, name="offset"))) != (0,)
    [length] = shape_of(pt.arange(pytensor.shared(-3, name="offset")))
    assert length != Dim("offset")


def test_what_is_no_model_is_refused():
    with pytest.raises(TypeError, match="must be a PyMC model"):
        shape_of(pt.vector(), {})
