"""The two functions that NUTS samples with, as templates that later fits reuse."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import Constant, FunctionGraph, Variable, clone_replace
from pytensor.graph.traversal import graph_inputs

from rewrites.reuse.template import Template, template_for
from rewrites.samplers.data import as_plain_tensor
from shape_infer.upstream import NUTPIE_POINT
from shape_infer.xtensor import lower_labelled_ops

type Bound = tuple[Template, list[np.ndarray]]


def fixed_values(model: Any, shapes: Mapping[str, Any]) -> dict[Variable, Variable]:
    """Return a tensor of the given shape for each of the model's value variables."""
    return {
        x: pt.TensorType(x.type.dtype, tuple(map(int, shapes[x.name])))(x.name)
        for x in model.value_vars
    }


def is_closed(outputs: Sequence[Variable], values: Iterable[Variable]) -> bool:
    """Say whether a graph reads only these values and constants."""
    roots = set(graph_inputs(outputs)).difference(values)
    return all(isinstance(root, Constant) for root in roots)


def density(values: Iterable[Variable], logp: Sequence[Variable], mode: Mode) -> Bound:
    """Return the log density and its gradient at a point, from a rewritten `logp`."""
    return template_for(list(values), logp, _with_gradient, mode)


def record(values: Iterable[Variable], others: Sequence[Variable], mode: Mode) -> Bound:
    """Return a row of the trace for a point: the point itself, and then the `others`."""
    row = [as_plain_tensor(x).ravel() for x in others]
    fgraph = FunctionGraph(list(values), row, copy_inputs=False)
    lower_labelled_ops(fgraph)
    return template_for(fgraph.inputs, fgraph.outputs, _as_a_row, mode)


def _with_gradient(
    values: Sequence[Variable], outputs: Sequence[Variable]
) -> tuple[list[Variable], list[Variable]]:
    [logp] = outputs
    slopes = pt.grad(logp, list(values), disconnected_inputs="ignore")
    gradient = pt.concatenate([slope.ravel() for slope in slopes])
    point, parts = _point(values)
    results = [x.astype("float64") for x in (logp, gradient)]
    return [point], clone_replace(results, parts)


def _as_a_row(
    values: Sequence[Variable], others: Sequence[Variable]
) -> tuple[list[Variable], list[Variable]]:
    point, parts = _point(values)
    row = pt.concatenate([point, *(x.astype("float64") for x in others)])
    return [point], clone_replace([row], parts)


def _point(values: Sequence[Variable]) -> tuple[Variable, dict[Variable, Variable]]:
    """Return a vector that holds all values, and each value's part of it."""
    ends = np.cumsum([0, *(prod(value.type.shape) for value in values)]).tolist()
    point = pt.tensor(NUTPIE_POINT, shape=(ends[-1],), dtype="float64")
    return point, {
        value: point[start:end].reshape(value.type.shape).astype(value.type.dtype)
        for value, start, end in zip(values, ends, ends[1:], strict=False)
    }
