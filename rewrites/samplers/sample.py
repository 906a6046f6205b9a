"""Sampling a PyMC model with the guard and the rules on."""

import warnings
from collections.abc import Mapping
from typing import Any

from pytensor.graph import Variable

from rewrites.pipeline import enabled
from shape_infer import check

# These hold on to the user's own variables, or may change their data between draws.
_BOUND_TO_THE_MODEL = ("step", "callback")


def sample(draws: int = 1000, *, model: Any = None, **kwargs: Any) -> Any:
    """`pymc.sample`, after `shape_infer.check`, on a copy with frozen data and dims.

    It takes and returns what `pymc.sample` does. The model stays changeable, and the
    rules are on or off afterwards as they were before.
    """
    try:
        import pymc as pm
    except ModuleNotFoundError as error:
        error.add_note("rewrites.sample needs PyMC: install shapeproof[pymc]")
        raise

    model = pm.modelcontext(model)
    check(model, var_names=kwargs.get("var_names"))
    if "initvals" in kwargs:
        kwargs["initvals"] = _by_name(kwargs["initvals"], model)
    if not _holds_variables(kwargs) and all(
        kwargs.get(name) is None for name in _BOUND_TO_THE_MODEL
    ):
        model = frozen(model)
    with enabled(), model:
        return pm.sample(draws, model=model, **kwargs)


def frozen(model: Any) -> Any:
    """Return a copy whose data and dims are constants, or the model if PyMC cannot."""
    from pymc.model.transform.optimization import freeze_dims_and_data

    if model.parent is not None:
        return model
    try:
        with warnings.catch_warnings():
            # It is about further use of the copy, which the user never sees.
            warnings.filterwarnings("ignore", "Detected variables likely created by GP")
            copy = freeze_dims_and_data(model)
    except NotImplementedError:
        return model
    copy.check_bounds = model.check_bounds
    return copy


def _by_name(initvals: Any, model: Any) -> Any:
    """Key initial values by full names, which mean the same in a copy of the model."""
    if isinstance(initvals, list | tuple):
        return [_by_name(each, model) for each in initvals]
    if not isinstance(initvals, Mapping):
        return initvals

    def name(key: Any) -> Any:
        if isinstance(key, str):
            return model[key].name if key in model else key
        return key.name if key in model.free_RVs else key

    return {name(key): value for key, value in initvals.items()}


def _holds_variables(argument: Any) -> bool:
    if isinstance(argument, Mapping):
        argument = list(argument.items())
    if isinstance(argument, list | tuple | set):
        return any(map(_holds_variables, argument))
    return isinstance(argument, Variable)
