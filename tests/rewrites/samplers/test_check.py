import pymc as pm
import pytest

import rewrites
from shape_infer import DataError, DataWarning


def test_a_fit_stops_at_impossible_data_after_enable_alone():
    with pm.Model() as model:
        pm.Poisson("y", pm.HalfNormal("rate"), observed=[1, -2])
    with rewrites.enabled(), pytest.raises(DataError, match="row 1"):
        pm.sample(model=model, quiet=True)


def test_a_prediction_warns_of_a_missing_label():
    with pm.Model() as model:
        level = pm.Normal("level", shape=3)
        pm.Normal("y", level[pm.Data("shop", [0, 2, -1])], observed=[1.0, 2.0, 3.0])
    with rewrites.enabled(), pytest.warns(DataWarning, match="shop holds -1 at row 2"):
        pm.sample_prior_predictive(2, model=model)
