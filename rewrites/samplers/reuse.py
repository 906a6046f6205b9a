"""Giving a plain `pymc.sample` the code of earlier fits, while nutpie compiles for it."""

from itertools import pairwise
from types import FrameType

import pytensor.tensor as pt
from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter

from rewrites.samplers.calls import callers
from rewrites.samplers.data import model_being_fitted, with_present_data
from rewrites.samplers.densities import density, fixed_values, is_closed, record
from shape_infer.upstream import NUTPIE_COMPILER, NUTPIE_POINT, nutpie_progress

#: A mark among the locals of nutpie's call, which lasts exactly as long as that call.
_DENSITY = "<the density, for shapeproof>"


class NoteDensity(GraphRewriter):
    """Notes the graph that nutpie rewrites, and then differentiates."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if frame := _nutpie_calling("pytensor.graph.rewriting.utils.rewrite_graph"):
            frame.f_locals.setdefault(_DENSITY, fgraph)


class ReuseCode(GraphRewriter):
    """Replaces each of nutpie's two graphs by its template's kernels, on this fit's data."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if [x.name for x in fgraph.inputs[:1]] != [NUTPIE_POINT]:
            return
        frame = _nutpie_calling("pymc.pytensorf.compile")
        if frame is None or _DENSITY not in frame.f_locals:
            return
        model, shapes, others = nutpie_progress(frame)
        values = fixed_values(model, shapes)
        written = frame.f_locals[_DENSITY].outputs if others is None else others
        graphs = with_present_data(model, written, values)
        if not is_closed(graphs, values.values()):
            return
        if others is None:
            template, arrays = density(model, values.values(), graphs[0])
        else:
            template, arrays = record(model, values.values(), graphs)
        constants = [pt.constant(array, dtype=array.dtype.name) for array in arrays]
        for k, new in enumerate(template.at(fgraph.inputs[:1], constants)):
            # Its static length may be open, where that of nutpie's graph is not.
            client = fgraph.get_output_client(k)
            fgraph.change_node_input(*client, new, "shapeproof_reuse", check=False)


def _nutpie_calling(function: str) -> FrameType | None:
    """Return the frame of nutpie's compiler, if it has called this function for a fit."""
    if model_being_fitted() is None:
        return None
    for (inner, _), (name, frame) in pairwise(callers()):
        if name == NUTPIE_COMPILER:
            return frame if inner == function else None
    return None
