"""Gradients that raise whenever the forward graph would."""

from typing import Any

import pytensor
from pytensor.conditional.op import IfElse
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from rewrites.guard.ops import anchored
from shape_infer.decide import Status, eager_nodes
from shape_infer.declared import declared_shape
from shape_infer.queries import survey_of


def grad(cost: Any, wrt: Any, *args: Any, **kwargs: Any) -> Any:
    """`pytensor.grad`, keeping the obligations that a gradient's own graph may lack."""
    gradients = pytensor.grad(cost, wrt, *args, **kwargs)
    forward = [*([] if cost is None else [cost]), *(kwargs.get("known_grads") or ())]
    unproved = _unproved(forward)
    if isinstance(gradients, list | tuple):
        return type(gradients)(anchored(each, unproved) for each in gradients)
    return anchored(gradients, unproved)


def _unproved(outputs: list[Variable]) -> list[Variable]:
    """Return variables whose graphs hold every open obligation of `outputs`.

    The guard checks these graphs and then drops them, so they are never computed.
    """
    survey, outputs = survey_of(outputs)  # type: ignore[assignment]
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
