"""Questions about a graph that is in no `FunctionGraph`."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.traversal import apply_ancestors, explicit_graph_inputs

from shape_infer.decide import Survey
from shape_infer.inference import Inference
from shape_infer.scope import Shape
from shape_infer.xtensor import has_labelled_ops, lower_labelled_ops


def survey_of(outputs: Sequence[Variable]) -> tuple[Survey, Sequence[Variable]]:
    """Survey a graph without changing it. Return also the outputs that were surveyed."""
    if has_labelled_ops(apply_ancestors(outputs)):
        copy = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False)
        lower_labelled_ops(copy)
        outputs = copy.outputs
    return Survey(list(explicit_graph_inputs(outputs)), outputs, Inference()), outputs


def shape_of(variable: Any) -> Shape:
    """Return a variable's shape on any valid call: ints where known, else sizes.

    Raises `ShapeError` if no call is valid.
    """
    if not isinstance(variable, Variable):
        variable = pt.as_tensor(variable)
    if not hasattr(variable.type, "shape"):
        raise TypeError(f"{variable} has no shape: its type is {variable.type}")
    survey, [variable] = survey_of([variable])
    for decision in survey.refuted:
        raise survey.error(decision)
    shape = list(map(survey.assumptions.simplify, survey.inference.shape(variable)))
    unsolved = {axis.length: size for axis, size in survey.dims.unsolved}
    return tuple(unsolved.get(length, length) for length in shape)
