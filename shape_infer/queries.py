"""Questions about a graph that is in no `FunctionGraph`."""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pytensor.compile.executor import Function
from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.graph.fg import AbstractFunctionGraph
from pytensor.graph.traversal import apply_ancestors, graph_inputs

from shape_infer.decide import Survey
from shape_infer.facts.inference import Inference
from shape_infer.labels import names_of_lengths
from shape_infer.scope import Shape
from shape_infer.sizes import substitute
from shape_infer.xtensor import has_labelled_ops, lower_labelled_ops


def is_compiled(graph: Any) -> bool:
    # PyMC wraps the functions that it compiles.
    return isinstance(getattr(graph, "f", graph), Function)


def outputs_of(graph: Any) -> list[Variable]:
    """Return the outputs of a variable, several, a function graph or a function."""
    if is_compiled(graph):
        graph = getattr(graph, "f", graph).maker.fgraph
    if isinstance(graph, Apply | AbstractFunctionGraph):
        return list(graph.outputs)
    outputs = list(graph) if isinstance(graph, list | tuple) else [graph]
    for output in outputs:
        if not isinstance(output, Variable):
            raise TypeError(
                "expected PyTensor variables, a FunctionGraph, a compiled function or a "
                f"PyMC model, not {type(output).__name__}"
            )
    return outputs


def survey_of(
    outputs: Sequence[Variable], inference: Inference | None = None
) -> tuple[Survey, Sequence[Variable]]:
    """Survey a graph without changing it. Return also the outputs that were surveyed."""
    if has_labelled_ops(apply_ancestors(outputs)):
        copy = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False)
        lower_labelled_ops(copy)
        outputs = copy.outputs
    inputs = [v for v in graph_inputs(outputs) if not isinstance(v, Constant)]
    return Survey(inputs, outputs, inference or Inference()), outputs


def shape_of(variable: Any, model: Any = None) -> Shape:
    """Return a variable's shape on any valid call: ints where known, else sizes.

    Lengths that xtensor or PyMC has named are `Dim`s. Those of a model's data are named
    by `model`, or else by the model of the enclosing ``with`` block.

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
    names = names_of_lengths(survey, model)
    return tuple(substitute(length, names) for length in shape)
