"""Sampling a PyMC model with the guard and the rules on."""

from typing import Any

from rewrites.pipeline import enabled
from shape_infer import check


def sample(draws: int = 1000, *, model: Any = None, **kwargs: Any) -> Any:
    """`pymc.sample`, after `shape_infer.check`, with the rules on.

    It takes and returns what `pymc.sample` does. The model stays as it is, and the
    rules are on or off afterwards as they were before.
    """
    try:
        import pymc as pm
    except ModuleNotFoundError as error:
        error.add_note("rewrites.sample needs PyMC: install shapeproof[pymc]")
        raise

    model = pm.modelcontext(model)
    check(model, var_names=kwargs.get("var_names"))
    with enabled():
        return pm.sample(draws, model=model, **kwargs)
