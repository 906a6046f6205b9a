"""Giving a fit's compilations the present values of its data. The model stays as it is.

Within one call of `pymc.sample` the data cannot change, so the rules may read them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.scan.op import Scan

from rewrites.engine.inner_graphs import core_op
from rewrites.reuse.copies import rebuilt
from rewrites.samplers.calls import callers
from rewrites.samplers.first_pass import FirstPass
from shape_infer.checking.models import ModelInspection

_FITS = {"pymc.sampling.mcmc.sample", "pymc.sampling.jax.sample_jax_nuts"}
#: What these compile during a fit ends with it. Other code may keep a function, and
#: call it on other data.
_PACKAGES = ("rewrites.", "pytensor.", "pymc.", "nutpie.")
#: So do a variable's `eval`, the model that `freeze_model` gives, and our templates.
_CACHES = (
    "pytensor.graph.basic.Variable.eval",
    "pymc.util.locally_cachedmethod",
    "rewrites.reuse.",
)


class ReadData(FirstPass):
    """Makes constants of the data, in a graph that serves a single fit."""

    def new_outputs(self, outputs: list[Variable]) -> list[Variable]:
        model = model_being_fitted()
        return outputs if model is None else with_present_data(model, outputs)


def with_present_data(
    model: Any,
    outputs: Sequence[Variable],
    values: Mapping[Variable, Variable] | None = None,
) -> list[Variable]:
    """Return a copy of a model's graph, with constant data and values of fixed shapes.

    It keeps its value variables, unless `values` has a tensor for each.
    """
    roots = list(graph_inputs(outputs))
    data = _data_of(model)
    known = dict(values or _pinned_values(model, roots))
    for root in roots:
        if isinstance(root, SharedVariable) and root.container in data:
            known[root] = _constant(root)
    if any(isinstance(core_op(node), Scan) for node in toposort(outputs)):
        # A scan refuses an axis that has begun to broadcast since its step was built.
        known = {old: new for old, new in known.items() if not _brings_a_one(old, new)}
    known = {old: _labelled_like(old, new) for old, new in known.items()}
    return rebuilt(outputs, known) if known else list(outputs)


def as_plain_tensor(x: Variable) -> Variable:
    return pt.as_tensor(x, allow_xtensor_conversion=True)


def _labelled_like(old: Variable, new: Variable) -> Variable:
    if not hasattr(old.type, "dims"):
        return new
    from pytensor.xtensor.basic import xtensor_from_tensor  # It is slow to import.

    return xtensor_from_tensor(new, old.type.dims, name=old.name)


def _constant(data: SharedVariable) -> Variable:
    kind = as_plain_tensor(data).type if hasattr(data.type, "dims") else data.type
    return kind.constant_type(kind, data.get_value(), data.name)


def _pinned_values(model: Any, roots: list[Variable]) -> dict[Variable, Variable]:
    # A sampler may have cloned its inputs.
    values = {(v.name, v.type): v for v in model.value_vars if None in v.type.shape}
    found = {x: values[x.name, x.type] for x in roots if (x.name, x.type) in values}
    shapes = ModelInspection(model).value_shapes() if found else {}
    return {
        root: pt.specify_shape(
            as_plain_tensor(root),
            [n if isinstance(n, int) else None for n in shapes[value]],
        )
        for root, value in found.items()
    }


def _brings_a_one(old: Variable, new: Variable) -> bool:
    if isinstance(old, SharedVariable) and old.type.ndim == 0:
        return np.dtype(old.type.dtype).kind in "iu" and old.get_value() == 1
    return old.type.shape.count(1) != new.type.shape.count(1)


def _data_of(model: Any) -> set[object]:
    """Return the containers of the model's data. A step method has others of its own."""
    graphs = [
        *model.named_vars.values(),
        *model.rvs_to_values.values(),
        *model.dim_lengths.values(),
    ]
    return {
        root.container
        for root in graph_inputs(graphs)
        if isinstance(root, SharedVariable)
        and hasattr(root.type, "shape")
        and root.default_update is None
    }


def model_being_fitted() -> Any:
    """Return the model, if its sampler compiles and nothing can change its data."""
    for name, frame in callers():
        if not name.startswith(_PACKAGES) or name.startswith(_CACHES):
            return None
        if name in _FITS:
            call = frame.f_locals
            return None if _may_change_data(call) else call["model"]
    return None


def _may_change_data(call: dict[str, Any]) -> bool:
    """Say whether the user's callback, step method or graphs could change the data."""
    from pymc.step_methods.compound import flatten_steps

    given = [s for step in call.get("provided_steps", ()) for s in flatten_steps(step)]
    kinds = [*map(type, given), *call.get("selected_steps", ())]
    return (
        call.get("callback") is not None
        or not all(kind.__module__.startswith("pymc.") for kind in kinds)
        or not {"givens", "updates"}.isdisjoint(call.get("compile_kwargs") or ())
    )
