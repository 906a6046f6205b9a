"""Sampling a PyMC model with the guard and the rules on."""

from typing import Any

from rewrites.pipeline import enabled
from rewrites.reuse.kept import compiling
from rewrites.samplers.failed_start import diagnosing_start
from rewrites.samplers.nutpie_fit import is_usual, run_nutpie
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
    var_names = kwargs.get("var_names")
    with enabled():
        with compiling:
            check(model, var_names=var_names)
            compiled = None
            if is_usual(model, kwargs):
                # It loads numba.
                from rewrites.samplers.nutpie_model import nutpie_model

                compiled = nutpie_model(model, var_names, kwargs.get("initvals"))
        if compiled is None:
            return pm.sample(draws, model=model, **kwargs)
        with diagnosing_start(model, kwargs.get("initvals")):
            return run_nutpie(compiled, model, draws, **kwargs)
