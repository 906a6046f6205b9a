"""Finding what is wrong with a graph or a model, without compiling anything."""

import warnings
from collections.abc import Collection
from typing import Any

from shape_infer.checking.models import ModelInspection, is_model
from shape_infer.checking.problems import Inspection, error_of
from shape_infer.queries import outputs_of


def check(
    subject: Any, /, *, observed: bool = True, var_names: Collection[str] | None = None
) -> None:
    """Raise one `ShapeError` for all that is refuted, or false for the present data.

    `subject` is a variable, several, a `FunctionGraph`, a compiled function or a PyMC
    model. Pass ``observed=False`` for a model that is set up to predict, whose
    observations need not fit its new data. With `var_names`, as for `pymc.sample`, other
    deterministics are not recorded, so they need not fit their dims.

    A model's data that no parameter value makes possible are a `DataError`. What a
    correct model could also do gives a `DataWarning` or a `DimensionWarning`.
    """
    if not is_model(subject):
        problems = Inspection(outputs_of(subject)).problems()
    else:
        inspection = ModelInspection(subject, observed=observed, var_names=var_names)
        problems = inspection.problems
        for doubt in inspection.doubts():
            warnings.warn(doubt, stacklevel=2)
    if problems:
        raise error_of(problems)
