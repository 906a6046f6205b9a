"""Gradients that are finite where the slope is, and raise if the forward graph would."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import pytensor
from pytensor.conditional.op import IfElse
from pytensor.graph import Variable, graph_replace
from pytensor.graph.traversal import toposort

from rewrites.guard.indexing import mark_as_summed
from rewrites.guard.ops import anchored, prepare_for_numba
from rewrites.rules.tails.graphs import in_log_space, in_stock_ops
from rewrites.slopes.placement import with_holds, without_holds
from rewrites.stock_fixes.gradients import with_right_gradients
from shape_infer.decide import Status, Survey, eager_nodes
from shape_infer.declared import declared_shape
from shape_infer.queries import survey_of


def grad(
    cost: Any,
    wrt: Any,
    consider_constant: Any = None,
    disconnected_inputs: str = "raise",
    add_names: bool = True,
    known_grads: Any = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`pytensor.grad`, with finite slopes, and the obligations of the forward graph."""
    forward = [v for v in (cost, *(known_grads or ())) if isinstance(v, Variable)]
    survey, surveyed = survey_of(forward)
    parameters, fixed = _listed(wrt), _listed(consider_constant)

    tails = in_log_space(forward, {*parameters, *fixed, *(known_grads or ())})
    outputs = [tails.get(v, v) for v in forward]
    kept = [tails.get(v, v) for v in (*parameters, *fixed) if isinstance(v, Variable)]
    known = survey_of(outputs)[0] if tails else survey
    corrected = with_right_gradients(outputs, known, kept)
    steps = [tails, corrected]

    def copied(variables: Any) -> Any:
        return _each(variables, lambda v: reduce(lambda x, s: s.get(x, x), steps, v))

    costs = [] if known_grads else copied(forward)
    held = with_holds(copied(forward), {*copied(parameters)}, {*copied(fixed)}, costs)
    steps.append(held)
    gradients = pytensor.grad(
        copied(cost),
        copied(wrt),
        None if consider_constant is None else copied(fixed),
        disconnected_inputs,
        add_names,
        known_grads and {copied(v): gradient for v, gradient in known_grads.items()},
        *args,
        **kwargs,
    )
    if surveyed is forward:
        mark_as_summed([g for g in _listed(gradients) if g is not None], forward)
    if unproved := _unproved(survey, surveyed):
        prepare_for_numba()

    def finished(gradient: Any) -> Any:
        if not isinstance(gradient, Variable):
            return gradient
        name = gradient.name
        if held:
            gradient = without_holds(gradient, held)
        if corrected:
            originals = {copy: original for original, copy in corrected.items()}
            gradient = graph_replace(gradient, originals, strict=False)
        if tails:
            gradient = in_stock_ops([gradient]).get(gradient, gradient)
        result = anchored(gradient, unproved)
        result.name = name
        return result

    return _each(gradients, finished)


def _listed(variables: Any) -> list[Any]:
    if variables is None:
        return []
    return [variables] if isinstance(variables, Variable) else list(variables)


def _each(variables: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(variables, list | tuple):
        return type(variables)(map(function, variables))
    return function(variables)


def _unproved(survey: Survey, outputs: Sequence[Variable]) -> list[Variable]:
    """Return variables whose graphs hold every open obligation of `outputs`.

    The guard checks these graphs and then drops them, so they are never computed.
    """
    at_fault = {
        decision.path[0].node if decision.path else decision.obligation.node
        for decision in survey.decisions
        if decision.status is not Status.PROVED
    }
    eager = eager_nodes(outputs)
    has_lazy_fault = any(node is not None and node not in eager for node in at_fault)
    nodes = [node for node in toposort(outputs) if node in eager]
    kept = [
        node.outputs[-1]
        for node in nodes
        if node in at_fault or (has_lazy_fault and isinstance(node.op, IfElse))
    ]
    inputs = dict.fromkeys(v for node in nodes for v in node.inputs)
    return [*kept, *filter(declared_shape, inputs)]
