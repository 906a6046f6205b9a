"""The dimension names of xtensor and PyMC, as `Dim`s.

They only name lengths. Unlike a declared shape, they add nothing for a guard to check.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from pytensor.compile.sharedvalue import SharedVariable

from shape_infer.decide import Survey
from shape_infer.probes import Measure
from shape_infer.sizes import Dim, SizeLike, Symbol, Verdict


def names_of_lengths(survey: Survey, model: Any = None) -> dict[Symbol, SizeLike]:
    """Return what to call the symbols that are left in a survey's simplified sizes."""
    model = _model(model)
    simplify = survey.assumptions.simplify
    lengths: dict[str, dict[SizeLike, bool]] = defaultdict(dict)
    for name, symbol, is_of_model in _labelled(survey, model):
        length = simplify(symbol)
        lengths[name][length] = is_of_model or lengths[name].get(length, False)
    for dim in survey.dims.definitions:
        lengths[dim.name].setdefault(simplify(dim), False)

    names: dict[Any, SizeLike] = {}
    for name, bearers in lengths.items():
        # Two xtensors may differ in a dimension's length, but a model's dim has just one.
        if len(bearers) == 1 or all(bearers.values()):
            for length in bearers:
                if isinstance(length, Symbol) and not isinstance(length, Dim):
                    names.setdefault(length, Dim(name))
    for symbol, probe in survey.inference.probes.items():
        if probe.declared is not None:
            names[symbol] = probe.declared
    for axis, size in survey.dims.unsolved:
        length = simplify(axis.length)
        if isinstance(length, Symbol) and not isinstance(length, Dim):
            names.setdefault(length, size)
    return names


def _model(model: Any) -> Any:
    # No model can exist before PyMC is imported, so this never imports it.
    core = sys.modules.get("pymc.model.core")
    if model is None:
        return core and core.Model.get_context(error_if_none=False)
    if core is None or not isinstance(model, core.BaseModel):
        raise TypeError(f"model must be a PyMC model, not {type(model).__name__}")
    return model


def _labelled(survey: Survey, model: Any) -> Iterator[tuple[str, Symbol, bool]]:
    """Yield each named length of an input, and whether it is the model that names it."""
    for symbol, (variable, measure, axis) in survey.inference.probes.items():
        if variable.owner is not None:
            continue
        if measure is Measure.LENGTH:
            is_of_model = (
                bool(model) and model.named_vars.get(variable.name) is variable
            )
            if is_of_model:
                labels = model.named_vars_to_dims.get(variable.name) or ()
            else:
                labels = getattr(variable.type, "dims", ())
            if axis < len(labels) and labels[axis]:
                yield labels[axis], symbol, is_of_model
        elif (
            # PyMC keeps the length of each dim in a shared scalar of the dim's name.
            isinstance(variable, SharedVariable)
            and variable.name
            and getattr(variable.type, "shape", None) == ()
            and survey.assumptions.prove(symbol >= 0) is Verdict.ALWAYS
        ):
            is_of_model = (
                bool(model) and model.dim_lengths.get(variable.name) is variable
            )
            yield variable.name, symbol, is_of_model
