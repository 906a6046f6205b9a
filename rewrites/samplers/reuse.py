"""Giving a plain `pymc.sample` the code of earlier fits, while its NUTS compiles."""

from itertools import pairwise
from types import FrameType

import pytensor.tensor as pt
from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter, get_active_mode

from rewrites.samplers.calls import callers
from rewrites.samplers.data import model_being_fitted, with_present_data
from rewrites.samplers.densities import density, fixed_values, is_closed, record
from shape_infer.upstream import (
    NUTPIE_COMPILER,
    NUTS_COMPILER,
    NUTS_POINTS,
    nuts_progress,
)

#: A mark among the locals of the sampler's call, which lasts exactly as long as that call.
_DENSITY = "<the density, for shapeproof>"
_REWRITE = "pytensor.graph.rewriting.utils.rewrite_graph"
_PYMC_REWRITE = "pymc.pytensorf.rewrite_pregrad"
_COMPILE = "pymc.pytensorf.compile"


class NoteDensity(GraphRewriter):
    """Notes the graph that a sampler rewrites, and then differentiates."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if frame := _sampler_calling(_REWRITE):
            frame.f_locals.setdefault(_DENSITY, fgraph)


class ReuseCode(GraphRewriter):
    """Replaces a sampler's graph by the kernels of its template, on this fit's data."""

    def apply(self, fgraph: FunctionGraph) -> None:
        point = fgraph.inputs[:1]
        if not any(x.name in NUTS_POINTS and x.type.dtype == "float64" for x in point):
            return
        frame = _sampler_calling(_COMPILE)
        if frame is None or _DENSITY not in frame.f_locals:
            return
        model = model_being_fitted()
        if (progress := nuts_progress(frame, model)) is None:
            return
        shapes, others = progress
        values = fixed_values(model, shapes)
        written = frame.f_locals[_DENSITY].outputs if others is None else others
        graphs = with_present_data(model, written, values)
        if not is_closed(graphs, values.values()):
            return
        make = density if others is None else record
        template, arrays = make(values.values(), graphs, get_active_mode(fgraph))
        constants = [pt.constant(array, dtype=array.dtype.name) for array in arrays]
        for k, new in enumerate(template.at(point, constants)):
            # Its static length may be open, where that of the sampler's graph is not.
            client = fgraph.get_output_client(k)
            fgraph.change_node_input(*client, new, "shapeproof_reuse", check=False)


def _sampler_calling(function: str) -> FrameType | None:
    """Return the frame that compiles for NUTS, if it has called this function for a fit."""
    calls = (call for call in callers() if call[0] != _PYMC_REWRITE)
    for (inner, _), (name, frame) in pairwise(calls):
        if name in (NUTPIE_COMPILER, NUTS_COMPILER):
            return frame if inner == function and model_being_fitted() else None
    return None
