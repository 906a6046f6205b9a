"""Checking a PyMC model when a sampler first compiles something for it.

nutpie swallows the errors of a running function, so the guard's message would be lost.
A compilation alone is no reason to look at the data, which a program may set later.
But a sampler is about to use them, and PyMC has no hook for that: we read the stack.
"""

import sys
import warnings
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import FunctionGraph, Variable, graph_inputs
from pytensor.graph.rewriting.basic import GraphRewriter

from rewrites.samplers.calls import callers
from rewrites.samplers.failed_start import remember
from shape_infer import DataWarning, check
from shape_infer.checking.models import ModelInspection, is_model
from shape_infer.checking.problems import error_of

_OURS = "rewrites.samplers.sample.sample"
_NUTPIE = "nutpie.compile_pymc.compile_pymc_model"
_PREDICTIVE = "pymc.sampling.forward.compile_forward_sampling_function"
#: Each has its model in a local variable called `model`.
_SAMPLERS = {
    _OURS,
    _NUTPIE,
    _PREDICTIVE,
    "pymc.sampling.mcmc.sample",
    "pymc.sampling.jax.sample_jax_nuts",
}
#: A mark among a call's locals, which lasts exactly as long as that call.
_CHECKED = "<checked by shapeproof>"


class CheckModel(GraphRewriter):
    """Raises what `shape_infer.check` would, once for each call of a sampler."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if "pymc" not in sys.modules:
            return
        calls = [(name, frame) for name, frame in callers() if name in _SAMPLERS]
        if not calls or calls[-1][0] == _OURS:
            return
        sampler, local = calls[-1][0], calls[-1][1].f_locals
        model: Any = local.get("model")
        if sampler == _NUTPIE:
            remember(fgraph, model, local.get("initial_points"))
        if _CHECKED in local or not is_model(model):
            return
        local[_CHECKED] = True
        if sampler != _PREDICTIVE:
            return check(model, var_names=local.get("var_names"))
        given = [v for v in local["inputs"] if v in model.free_RVs]
        if not _are_as_in_the_trace(given, local["constant_data"]):
            return  # Only the trace knows their shapes, so the first draw must tell.
        drawn = [v for v in local["outputs"] if v not in given]
        inspection = ModelInspection(model, drawn=drawn, given=given)
        if inspection.problems:
            raise error_of(inspection.problems)
        # New data may have a label that the fit never saw, which pandas codes as -1.
        for doubt in inspection.doubts():
            if isinstance(doubt, DataWarning):
                warnings.warn(doubt, stacklevel=2)


def _are_as_in_the_trace(given: list[Variable], unchanged: dict[Variable, Any]) -> bool:
    """Say whether the data and dims behind some variables are as when they were drawn."""
    return all(
        v in unchanged and np.shape(unchanged[v]) == v.get_value(borrow=True).shape
        for v in graph_inputs(given)
        if isinstance(v, SharedVariable) and hasattr(v.type, "shape")
    )
