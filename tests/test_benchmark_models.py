"""The gradient that nutpie samples with is stock's, on every benchmark model."""

import numpy as np
import pytensor
import pytest
from pymc.model.transform.optimization import freeze_dims_and_data

import rewrites
from benchmarks import models, more_models
from benchmarks.density import NumbaDensity
from tests.support import PYTHON

pytestmark = pytest.mark.filterwarnings("ignore")
MODELS = models.MODELS | more_models.MODELS


@pytest.mark.parametrize("name", MODELS)
def test_a_frozen_model_has_the_density_and_gradient_of_stock(name):
    if name.startswith("bambi"):
        pytest.importorskip("bambi")
    model = freeze_dims_and_data(MODELS[name](scale=0.05, seed=3))
    with rewrites.enabled():
        ours = NumbaDensity(model, frozen=False)  # Freezing again would reorder.
    with pytensor.config.change_flags(cxx=""):
        mode = pytensor.Mode(PYTHON, "fast_compile")
        stock = model.logp_dlogp_function(ravel_inputs=True, mode=mode)
    stock.set_extra_values({})

    centre, rng = ours.initial_point(), np.random.default_rng(0)
    for radius in (0, 0.1, 0.5):
        point = centre + rng.uniform(-radius, radius, centre.size)
        (logp, gradient), (wanted_logp, wanted) = ours(point), stock(point)
        assert np.isfinite([wanted_logp, *wanted]).all()
        assert logp == pytest.approx(wanted_logp, rel=1e-9)
        np.testing.assert_allclose(gradient, wanted, 1e-8, 1e-10 * abs(wanted).max())
