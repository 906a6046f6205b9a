"""The two functions that nutpie samples with, as templates that later fits reuse."""

from collections.abc import Iterable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import Mode, get_mode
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
        x: pt.tensor(x.name, shape=tuple(map(int, shapes[x.name])), dtype=x.type.dtype)
        for x in model.value_vars
    }


def is_closed(outputs: Sequence[Variable], values: Iterable[Variable]) -> bool:
    """Say whether a graph reads only these values and constants."""
    roots = set(graph_inputs(outputs)).difference(values)
    return all(isinstance(root, Constant) for root in roots)


def density(model: Any, values: Iterable[Variable], logp: Variable) -> Bound:
    """Return the log density and its gradient at a point, from a rewritten `logp`."""
    return template_for(list(values), [logp], _with_gradient, _mode(model))


def record(model: Any, values: Iterable[Variable], others: Sequence[Variable]) -> Bound:
    """Return a row of the trace for a point: the point itself, and then the `others`."""
    row = [as_plain_tensor(x).ravel() for x in others]
    fgraph = FunctionGraph(list(values), row, copy_inputs=False)
    lower_labelled_ops(fgraph)
    return template_for(fgraph.inputs, fgraph.outputs, _as_a_row, _mode(model))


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


def _mode(model: Any) -> Mode:
    """Return the mode in which PyMC compiles for nutpie."""
    checks = (
        "local_check_parameter_to_ninf_switch"
        if model.check_bounds
        else "local_remove_check_parameter"
    )
    return get_mode("NUMBA").including(checks)
