"""Putting the checks of a graph's open obligations into the graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pytensor.scalar as ps
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.graph.traversal import toposort
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import Shape, Shape_i

from rewrites.engine.inner_graphs import replace_op, with_inner_graph
from rewrites.guard.indexing import (
    Plan,
    forbid_unsummed,
    plans_of,
    possible_stretches,
    stretched,
)
from rewrites.guard.ops import After, Check, Wait, anchored, check
from shape_infer import IndexRangeError, ShapeError, facts_of
from shape_infer.decide import Decision, Status, Survey, eager_nodes
from shape_infer.inner import InnerGraph
from shape_infer.xtensor import lower_labelled_ops

_REASON = "shapeproof_guard"


def place_guard(fgraph: FunctionGraph, on_every_output: bool) -> None:
    """Check every open obligation at run time. Raise now if one is refuted.

    Checks that the graph already has are decided again, and dropped, moved or kept.
    """
    lower_labelled_ops(fgraph)
    facts = facts_of(fgraph)
    survey = Survey(fgraph.inputs, fgraph.outputs, facts.inference)
    stretches = possible_stretches(survey)
    stretches = forbid_unsummed(stretches, survey, fgraph.outputs)
    for decision in survey.refuted:
        raise survey.error(decision)
    for axis, size in survey.dims.unsolved:
        raise ShapeError(
            f"{axis} is declared as {size}, but no input tells the value of each "
            "name in it, so it cannot be checked"
        )

    entry = []
    if on_entry := survey.with_status(Status.ON_ENTRY):
        conditions = [decision.condition() for decision in on_entry]
        entry.append(check(conditions, facts.inference, on_entry=True))
    placement = _Placement(survey, plans_of(stretches, survey))
    placement.apply(fgraph, entry, on_every_output)
    facts.adopt(survey, entry[0].owner if entry else None)


class _Placement:
    def __init__(self, survey: Survey, stretches: dict[Apply, list[Plan]]) -> None:
        self._inference, self._stretches = survey.inference, stretches
        # Changing a node makes the inference forget it, so all is read beforehand.
        self._inner_graphs = dict(survey.inference.inner_graphs)
        self._open: dict[Apply | None, list[Decision]] = defaultdict(list)
        for decision in survey.with_status(Status.IN_PLACE):
            self._open[decision.obligation.node].append(decision)
        self._conditions = {
            node: [decision.condition() for decision in decisions]
            for node, decisions in self._open.items()
        }

    def apply(
        self, fgraph: FunctionGraph, tokens: Sequence[Variable], on_every_output: bool
    ) -> tuple[bool, bool]:
        """Guard one graph. Say whether it changed, and whether it now holds a check."""
        nodes = list(toposort(fgraph.outputs))
        old = [node for node in nodes if isinstance(node.op, Check | After)]
        exempt = _drawn_for_shape_alone(nodes, fgraph.outputs)
        held: dict[Apply, list[Variable]] = {}
        changed_inner: list[InnerGraph] = []
        checks: dict[object, Variable] = {}
        replaced: dict[Variable, Variable] = {}
        for node in nodes:
            needs = self._check_in_place(fgraph, node, checks)
            if isinstance(node.op, Check):
                replaced[node.outputs[0]] = (
                    needs[0] if needs else ps.constant(True, dtype="bool")
                )
            if inner := self._inner_graphs.get(node):
                changed, has_check = self.apply(inner.fgraph, (), on_every_output=True)
                changed_inner += [inner] * changed
                needs += _witness(node) * has_check
            if needs and node not in exempt:
                held[node] = needs

        needed = [*tokens, *_anchor_in_branches(fgraph, nodes, held)]
        _anchor_on_outputs(fgraph, needed, on_every_output)
        # From the outputs back, since a length may be read off an earlier one.
        stretching = [node for node in reversed(nodes) if node in self._stretches]
        for node in stretching:
            op, inputs = stretched(node, node.inputs, self._stretches[node])
            new = Apply(op, inputs, [output.clone() for output in node.outputs])
            fgraph.replace(node.outputs[0], new.outputs[0], reason=_REASON)
        fgraph.replace_all(replaced.items(), reason=_REASON)
        for node in reversed(old):
            _strip(fgraph, node)
        for inner in changed_inner:
            if inner.node in fgraph.apply_nodes:
                op = with_inner_graph(inner.node, inner.fgraph)
                replace_op(fgraph, inner.node, op, _REASON)
        return bool(checks or old or changed_inner or stretching), bool(needed)

    def _check_in_place(
        self, fgraph: FunctionGraph, node: Apply, checks: dict[object, Variable]
    ) -> list[Variable]:
        """Make a node wait for the check of its open obligations; return the token."""
        if not (conditions := self._conditions.get(node)):
            return []
        # The same claims, as of a gather and the scatter in its gradient, share a check.
        key = tuple(condition.claim for condition in conditions)
        if key not in checks:
            checks[key] = check(conditions, self._inference)
        token = checks[key]
        if not isinstance(node.op, Check):
            indices = [d.obligation.fields.get("index") for d in self._open[node]]
            is_index = all(
                condition.error is IndexRangeError and index in node.inputs
                for condition, index in zip(conditions, indices, strict=True)
            )
            wait = After(Wait.VALUES if is_index else Wait.SHAPE)
            for position, value in enumerate(node.inputs):
                if value in indices if is_index else _must_wait(node, value):
                    _gate(fgraph, node, position, wait(value, token))
        return [token]


def _gate(fgraph: FunctionGraph, node: Apply, position: int, gated: Variable) -> None:
    value = node.inputs[position]
    fgraph.change_node_input(node, position, gated, _REASON)
    # PyTensor would now read the value's lengths off the gate, which may wait for them.
    if shapes := getattr(fgraph, "shape_feature", None):
        for user, _ in fgraph.clients[value]:
            shapes.scheduled.pop(user, None)


def _must_wait(node: Apply, value: Variable) -> bool:
    """Say whether to gate an input. Constants stay visible, if there is another input."""
    is_only = all(isinstance(each, Constant) for each in node.inputs)
    return hasattr(value.type, "shape") and (is_only or not isinstance(value, Constant))


def _witness(node: Apply) -> list[Variable]:
    """Return a value whose computation runs the node, and with it the checks inside."""
    for output in node.outputs:
        if hasattr(output.type, "shape"):
            # Asking for a scan's whole history would make it keep that history.
            return [
                output[-1:] if isinstance(node.op, Scan) and output.ndim else output
            ]
    return []


def _drawn_for_shape_alone(
    nodes: list[Apply], outputs: Sequence[Variable]
) -> set[Apply]:
    """Return the nodes that follow a random draw and whose values nothing reads."""
    random: set[Apply] = set()
    for node in nodes:
        if any(
            isinstance(v.type, RandomType) or v.owner in random for v in node.inputs
        ):
            random.add(node)
    read = {output.owner for output in outputs}
    for node in reversed(nodes) if random else ():
        op = node.op
        if node in read and not isinstance(op, Shape | Shape_i):
            is_fill = isinstance(op, Elemwise) and isinstance(op.scalar_op, ps.Second)
            is_anchor = isinstance(op, After) and op.wait is Wait.ANCHOR
            used = node.inputs[: op.count] if is_anchor else node.inputs[is_fill:]
            read.update(value.owner for value in used)
    return random - read


def _anchor_in_branches(
    fgraph: FunctionGraph, nodes: list[Apply], held: dict[Apply, list[Variable]]
) -> list[Variable]:
    """Anchor each lazy token on its branch, and return the tokens that are not lazy."""
    if not held:
        return []
    eager = eager_nodes(fgraph.outputs)

    def tokens_of(region: Iterable[Apply]) -> list[Variable]:
        return list(dict.fromkeys(t for node in region for t in held.get(node, ())))

    for node in nodes:
        if isinstance(node.op, IfElse):
            for start in (1, 1 + node.op.n_outs):
                values = node.inputs[start : start + node.op.n_outs]
                if tokens := tokens_of(eager_nodes(values, stop=eager)):
                    held[node] = _witness(node)
                    for position, value in enumerate(values, start):
                        new = anchored(value, tokens)
                        fgraph.change_node_input(node, position, new, _REASON)
    return tokens_of(node for node in nodes if node in eager)


def _anchor_on_outputs(
    fgraph: FunctionGraph, tokens: list[Variable], on_every_output: bool
) -> None:
    outputs = fgraph.outputs if tokens else []
    positions = [k for k, out in enumerate(outputs) if hasattr(out.type, "shape")]
    for k in (positions if on_every_output else positions[:1]) or range(len(outputs)):
        new = After(Wait.ANCHOR)(outputs[k], *tokens)
        fgraph.change_node_input(*fgraph.get_output_client(k), new, _REASON)


def _strip(fgraph: FunctionGraph, node: Apply) -> None:
    """Remove an earlier guard's `After`, if it is an anchor or its checks have gone."""
    op = node.op
    if isinstance(op, After) and node in fgraph.apply_nodes:
        values, tokens = node.inputs[: op.count], node.inputs[op.count :]
        if op.wait is Wait.ANCHOR or all(isinstance(t, Constant) for t in tokens):
            fgraph.replace_all(zip(node.outputs, values, strict=True), reason=_REASON)
