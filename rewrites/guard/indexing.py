"""Writing out the stretches in indexing, which follows NumPy's rule and not PyTensor's.

Afterwards only static 1s broadcast, as rewrites, kernels and gradients assume.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pytensor
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import apply_ancestors
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
    flatten_index_variables,
    unflatten_index_variables,
)

from rewrites.engine.inner_graphs import core_op
from rewrites.guard.stretch import Stretch
from shape_infer import Facts
from shape_infer.decide import Decision, Survey
from shape_infer.describe import describe
from shape_infer.obligations import Obligation
from shape_infer.sizes import SizeLike, eq, ne
from shape_infer.stretching import Stretching
from shape_infer.upstream import props

_UNSUMMED = (
    "{a} has length {m}, but {b} has length {n}. pytensor.grad does not sum the gradient "
    "of a value that stretches: use rewrites.grad, or give the axis the static length 1"
)


class Plan(NamedTuple):
    """One axis of a node's input, and the length to stretch it to: None if it is 1."""

    position: int
    axis: int
    length: Variable | None


def possible_stretches(survey: Survey) -> list[Decision]:
    """Return the decisions on the axes that are not proved to keep their length."""
    found = []
    for decision in survey.decisions:
        if isinstance(decision.obligation, Stretching):
            m, n = decision.obligation.lengths
            claims = eq(m, n), ne(m, 1) | eq(n, 1)
            if not any(survey.proves(claim, decision) for claim in claims):
                found.append(decision)
    return found


def is_written_value(decision: Decision) -> bool:
    stretching: Any = decision.obligation
    is_write = isinstance(core_op(stretching.node), IncSubtensor | AdvancedIncSubtensor)
    return is_write and stretching.position == 1


def plans_of(decisions: Iterable[Decision], survey: Survey) -> dict[Apply, list[Plan]]:
    facts = Facts()
    facts.inference = survey.inference
    plans = defaultdict(list)
    lengths: dict[SizeLike, Variable] = {}
    for decision in decisions:
        stretching: Any = decision.obligation
        m, n = stretching.lengths
        if n not in lengths:
            lengths[n] = facts.variable(n)
        length = None if survey.proves(eq(m, 1), decision) else lengths[n]
        plans[stretching.node].append(
            Plan(stretching.position, stretching.axis, length)
        )
    return dict(plans)


def stretched(
    node: Apply, inputs: Sequence[Variable], plans: Sequence[Plan]
) -> tuple[Op, list[Variable]]:
    """Return the op and inputs that do a node's work on `inputs`, stretched as planned."""

    def stretch(position: int, x: Variable) -> Variable:
        for _, axis, length in (plan for plan in plans if plan.position == position):
            name, axis = describe(x), axis % x.type.ndim
            if length is None:
                x = pt.specify_broadcastable(x, axis)
            else:
                x = Stretch(axis)(x, length)
                x.name = name
        return x

    start = len(inputs) - core_op(node).n_index_vars
    masks = [k for k in range(start, len(inputs)) if inputs[k].type.dtype == "bool"]
    new: list[Any] = [x if k in masks else stretch(k, x) for k, x in enumerate(inputs)]
    # Only positions can be stretched. A batch of masks is left to its core op.
    if node.op is core_op(node) and any(plan.position in masks for plan in plans):
        for k in masks:
            new[k] = tuple(stretch(k, part) for part in inputs[k].nonzero())
        return with_indices(node.op, new)
    return node.op, new


def with_indices(op: Op, inputs: list[Any]) -> tuple[Op, list[Variable]]:
    """Return an indexing op and its inputs, of which a tuple stands for several axes."""
    start = len(inputs) - op.n_index_vars
    index = [
        part
        for entry in unflatten_index_variables(inputs[start:], op.idx_list)
        for part in (entry if isinstance(entry, tuple) else [entry])
    ]
    idx_list, variables = flatten_index_variables(index)
    return type(op)(**props(op) | {"idx_list": idx_list}), [*inputs[:start], *variables]


def forbid_unsummed(
    decisions: list[Decision], survey: Survey, outputs: Sequence[Variable]
) -> list[Decision]:
    """Forbid a value to stretch if the graph may hold `pytensor.grad`'s gradient of it.

    That gradient has the shape of the indexed part, and nothing tells for certain which
    value it belongs to. Return the other decisions.
    """
    if not any(map(is_written_value, decisions)):
        return decisions
    unsummed = {
        _pattern(read) for node in _from_stock_grad(outputs) for read in _reads(node)
    }
    allowed, forbidden = [], []
    for decision in decisions:
        old: Any = decision.obligation
        if is_written_value(decision) and _pattern(old.node) in unsummed:
            strict = Obligation(old.node, eq(*old.lengths), _UNSUMMED, old.fields)
            forbidden.append(replace(decision, obligation=strict))
        else:
            allowed.append(decision)
    survey.decide(forbidden)
    return allowed


def mark_as_summed(gradients: Sequence[Variable], forward: Sequence[Variable]) -> None:
    """Record that these gradients were taken with each value's stretch written out."""
    given = set(apply_ancestors(forward))
    for node in apply_ancestors(gradients):
        if node not in given:
            node.outputs[0].tag.is_summed = True


def _from_stock_grad(outputs: Sequence[Variable]) -> list[Apply]:
    """Return the nodes that `pytensor.grad` built. Without traces, any may be one."""
    files = {
        node: {frame[0] for each in _tag(node, "trace") for frame in each}
        for node in apply_ancestors(outputs)
        if not _tag(node, "is_summed")
    }
    is_traced = any(files.values())
    return [n for n in files if not is_traced or pytensor.gradient.__file__ in files[n]]


def _tag(node: Apply, name: str) -> Any:
    return getattr(node.outputs[0].tag, name, ())


def _reads(node: Apply) -> Iterator[Apply]:
    op = core_op(node)
    if isinstance(op, Subtensor | AdvancedSubtensor):
        if node.outputs[0].type.dtype.startswith("float"):
            yield node
    elif isinstance(op, HasInnerGraph) and not isinstance(op, pytensor.scalar.ScalarOp):
        for inner in apply_ancestors(op.inner_outputs):
            yield from _reads(inner)


def _pattern(node: Apply) -> tuple[Any, ...]:
    """Return the kind of a node's index, which batching it does not change."""
    op = core_op(node)
    is_basic = isinstance(op, Subtensor | IncSubtensor)
    return is_basic, *(entry for entry in op.idx_list if entry != slice(None))
