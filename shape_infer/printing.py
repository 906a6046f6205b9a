"""`debugprint`, with each variable's symbolic shape and each node's obligations."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TextIO

from pytensor.compile.builders import SymbolicOp
from pytensor.graph import Apply, Variable
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.printing import char_from_number

from shape_infer.checking.models import ModelInspection, is_model, variables_of
from shape_infer.decide import Decision, Status, Survey
from shape_infer.describe import definition, describe
from shape_infer.inner import InnerGraph
from shape_infer.obligations import Axis, Condition
from shape_infer.queries import is_compiled, outputs_of, survey_of
from shape_infer.written import is_draw

#: A deeper tree goes on at the left margin, so that the text stays linear in size.
MAX_INDENT = 40
#: A longer claim about two axes is shown by their names.
MAX_CLAIM = 120


def dprint(
    subject: Any,
    /,
    *,
    depth: int = -1,
    print_type: bool = False,
    stop_on_name: bool = False,
    file: TextIO | Literal["str"] | None = None,
) -> str | None:
    """Print variables, a function graph, a compiled function or a PyMC model.

    The options are those of `pytensor.dprint`, and ``file="str"`` returns the text. A
    model gets one line for each of its variables, and below it what is not proved.
    """
    if is_model(subject):
        lines = _model_lines(subject)
    else:
        trees = _Trees(depth, print_type, stop_on_name)
        lines = trees.lines(outputs_of(subject), is_compiled(subject))
    text = "".join(f"{line}\n" for line in lines)
    if file == "str":
        return text
    (file or sys.stdout).write(text)
    return None


def shape_text(lengths: Iterable[object]) -> str:
    parts = list(map(str, lengths))
    return f"({', '.join(parts)}{',' * (len(parts) == 1)})"


def _obligation_text(decision: Decision) -> str:
    fields = decision.obligation.fields
    if decision.status is Status.REFUTED:
        # A refuted claim is often just "False", and its message says more.
        text = str(decision.condition().failure(lambda size: size)).splitlines()[0]
    elif "index" in fields:
        text = f"{describe(fields['index'])} is within {fields['axis']}"
    else:
        text = str(decision.obligation.claim)
        if len(text) > MAX_CLAIM and isinstance(fields.get("a"), Axis):
            text = f"{fields['a']} fits {fields['b']}"
    return f"! {decision.status.value}: {text}"


def _model_lines(model: Any) -> Iterator[str]:
    inspection = ModelInspection(model)
    graph, obvious = inspection.graph, {f"{dim} >= 0" for dim in model.dim_lengths}
    unproved: dict[str | None, dict[str, None]] = defaultdict(dict)
    for decision in graph.survey.decisions:
        claim = str(decision.obligation.claim)
        # How a distribution draws is not the user's concern.
        is_inside = decision.path and is_draw(decision.path[0].node.outputs[-1])
        if (
            decision.status is not Status.PROVED
            and claim not in obvious
            and not is_inside
        ):
            unproved[graph.place(decision)][_obligation_text(decision)] = None
    for variable in [*model.data_vars, *variables_of(model)]:
        if variable in model.data_vars:
            meaning = ": data"
        else:
            meaning = f" {'~' if variable in model.basic_RVs else '='} "
            meaning += definition(variable)
            meaning += ", observed" * (variable in model.observed_RVs)
        shape = shape_text(inspection.dimensions.axes(variable))
        yield f"{variable.name}{meaning}  shape={shape}"
        yield from (f"    {line}" for line in unproved[variable.name])
    if problems := inspection.problems:
        yield "\nFalse for the present data:"
        yield from map(str, problems)


class _Trees:
    def __init__(self, depth: int, print_type: bool, stop_on_name: bool) -> None:
        self._depth, self._print_type, self._stop_on_name = (
            depth,
            print_type,
            stop_on_name,
        )
        self._ids: dict[Apply | Variable, str] = {}
        self._shown: set[Apply] = set()
        self._decisions: dict[Apply | None, list[Decision]] = defaultdict(list)
        #: A title, outputs, and where they were surveyed. It grows as it is printed.
        self._graphs: list[tuple[str, Sequence[Variable], Survey, tuple]] = []

    def lines(self, outputs: Sequence[Variable], is_final: bool) -> Iterator[str]:
        self._add("", outputs, is_final)
        yield from map(_obligation_text, self._unproved(None))
        for title, roots, survey, path in self._graphs:
            yield from ["", title] if title else []
            pending = [(root, 0) for root in roots]
            for root, level in pending:
                yield from self._tree(root, level, survey, path, pending)

    def _add(self, title: str, outputs: Sequence[Variable], is_final: bool) -> None:
        """Survey a graph. If it is final, only the conditions of its checks are shown."""
        survey, outputs = survey_of(outputs)
        for decision in survey.decisions:
            if not is_final or isinstance(decision.obligation.message, Condition):
                self._decisions[decision.obligation.node].append(decision)
        self._graphs.append((title, outputs, survey, ()))

    def _unproved(self, node: Apply | None) -> list[Decision]:
        return [d for d in self._decisions[node] if d.status is not Status.PROVED]

    def _tree(
        self,
        root: Variable,
        start: int,
        survey: Survey,
        path: tuple[InnerGraph, ...],
        postponed: list[tuple[Variable, int]],
    ) -> Iterator[str]:
        stack = [(root, "", "", start)]
        while stack:
            variable, connector, margin, level = stack.pop()
            yield connector + self._label(variable, survey, path)
            node = variable.owner
            if node is None or level + 1 == self._depth:
                continue
            if node in self._shown or (self._stop_on_name and variable.name and level):
                yield f"{margin} └─ ···"
            elif level - start == MAX_INDENT:
                yield f"{margin} └─ (continued below)"
                postponed.append((variable, level))
            else:
                self._shown.add(node)
                self._note_inner_graph(node, survey, path)
                for decision in self._decisions[node]:
                    yield f"{margin} │  {_obligation_text(decision)}"
                for k, child in enumerate(reversed(node.inputs)):
                    branch, bar = (" ├─ ", " │ ") if k else (" └─ ", "   ")
                    stack.append((child, margin + branch, margin + bar, level + 1))

    def _id(self, item: Apply | Variable) -> str:
        return self._ids.setdefault(item, f"[id {char_from_number(len(self._ids))}]")

    def _label(
        self, variable: Variable, survey: Survey, path: tuple[InnerGraph, ...]
    ) -> str:
        node = variable.owner
        if node is None:
            parts = [" ".join(str(variable).split()), self._id(variable)]
        else:
            position = f".{variable.index}" * (len(node.outputs) > 1)
            parts = [f"{node.op}{position}", self._id(node)]
            parts += [f"'{variable.name}'"] * bool(variable.name)
        parts += [f"<{variable.type}>"] * self._print_type
        if hasattr(variable.type, "shape"):
            shape = survey.inference.shape(variable)
            for inner in reversed(path):
                shape = tuple(map(inner.outer, shape))
            parts.append(f"shape={shape_text(map(survey.assumptions.simplify, shape))}")
        return " ".join(parts)

    def _note_inner_graph(
        self, node: Apply, survey: Survey, path: tuple[InnerGraph, ...]
    ) -> None:
        title = f"Inner graph of {node.op} {self._id(node)}:"
        if inner := survey.inference.inner_graphs.get(node):
            has_doubt = any(map(self._unproved, inner.fgraph.apply_nodes))
            if has_doubt or not isinstance(
                getattr(node.op, "core_op", node.op), SymbolicOp
            ):
                self._graphs.append(
                    (title, inner.fgraph.outputs, survey, (*path, inner))
                )
            return
        op = getattr(node.op, "scalar_op", node.op)
        if isinstance(frozen := getattr(op, "fgraph", None), FrozenFunctionGraph):
            copy = frozen.unfreeze()
            for k, variable in enumerate(copy.inputs):
                variable.name = f"i{k}"
            self._add(title, copy.outputs, is_final=True)
