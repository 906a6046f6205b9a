"""The obligations of a graph that its current data break, and their report."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from textwrap import indent
from typing import Any, NamedTuple

from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import apply_ancestors, toposort

from shape_infer.checking.current_data import CurrentData
from shape_infer.checking.fixes import Fix, Names, likely_fix, resizing
from shape_infer.decide import Decision, Status
from shape_infer.errors import DataError, IndexRangeError, ShapeError
from shape_infer.facts.inference import Inference
from shape_infer.obligations import Axis
from shape_infer.queries import survey_of
from shape_infer.sizes import Assumptions, SizeLike, Verdict

#: A report shows no more problems than this.
MAX_SHOWN = 20


class Problem(NamedTuple):
    error: ShapeError
    fix: Fix = Fix()
    #: The first named variable that the fault spoils.
    place: str | None = None
    node: Apply | None = None
    #: The two lengths that clash, or the index that is out of range.
    subject: frozenset[Any] = frozenset()

    def __str__(self) -> str:
        place = f"In {self.place}, " if self.place else ""
        fix = f"\n  Fix: {self.fix.text}" if self.fix.text else ""
        return f"{place}{self.error}{fix}"

    def follows_from(self, earlier: "Problem") -> bool:
        if not self.subject or self.subject != earlier.subject:
            return False
        return (
            (self.place is not None and self.place == earlier.place)
            or not set(self.fix.resized).isdisjoint(earlier.fix.resized)
            or (bool(self.fix.text) and self.fix.text == earlier.fix.text)
            or (
                self.node is not None
                and earlier.node in apply_ancestors(self.node.outputs)
            )
        )


def each_once(problems: Iterable[Problem]) -> list[Problem]:
    """Leave out the problems that are an earlier mistake, seen in another place."""
    kept: list[Problem] = []
    for problem in problems:
        k = next(
            (k for k, x in enumerate(kept[:MAX_SHOWN]) if problem.follows_from(x)), None
        )
        if k is None:
            kept.append(problem)
        elif resized := kept[k].fix.resized:
            kept[k] = kept[k]._replace(fix=resizing(resized + problem.fix.resized))
    return kept


def error_of(problems: Sequence[Problem]) -> ShapeError:
    """Return one error that reports all problems."""
    texts = list(dict.fromkeys(map(str, problems)))
    kind = ShapeError
    if any(isinstance(each.error, IndexError) for each in problems):
        kind = IndexRangeError
    elif all(isinstance(each.error, DataError) for each in problems):
        kind = DataError
    if len(texts) > 1:
        shown = enumerate(texts[:MAX_SHOWN], 1)
        more = [f"and {len(texts) - MAX_SHOWN} more"] * (len(texts) > MAX_SHOWN)
        items = [f"{k}. {indent(text, ' ').lstrip()}" for k, text in shown]
        subject = "problems in the data" if kind is DataError else "shape problems"
        texts = [f"{len(texts)} {subject}", *items, *more]
    return kind("\n\n".join(texts))


class Inspection:
    """A graph's obligations, decided on the data that it holds at present."""

    def __init__(
        self,
        outputs: Sequence[Variable],
        shapes: Mapping[Variable, tuple[SizeLike, ...]] | None = None,
        given: Collection[Variable] = (),
        inference: Inference | None = None,
    ) -> None:
        """`shapes` are those of inputs. The outputs in `given` will not be computed."""
        self.survey, surveyed = survey_of(outputs, inference)
        #: Each output as it was surveyed: labelled tensors are lowered in a copy.
        self.surveyed = dict(zip(outputs, surveyed, strict=True))
        self.current = CurrentData(self.survey.inference, shapes or {})
        self._nodes = list(
            toposort(
                [new for old, new in self.surveyed.items() if old not in given],
                blockers=[self.surveyed[variable] for variable in given],
            )
        )

    def problems(self, names: Names | None = None) -> list[Problem]:
        """Return what is false. A claim that follows from earlier ones is left out."""
        facts = Assumptions()
        problems = []
        for decision in self.survey.decisions:
            node = outer_node(decision)
            if (
                decision.status is Status.PROVED
                or decision.is_lazy
                or (node is not None and node not in self._places)
            ):
                continue
            claim = self.current(decision.outer_claim(decision.obligation.claim))
            if facts.prove(claim) is Verdict.NEVER:
                problems.append(self._problem(decision, facts, names))
            elif not decision.path or decision.status is Status.ON_ENTRY:
                facts.assume(claim)
        return each_once(problems)

    def place(self, decision: Decision) -> str | None:
        return self._places.get(outer_node(decision))

    @cached_property
    def _places(self) -> dict[Apply | None, str | None]:
        """For each node that is computed, the nearest named output that needs it."""
        names = {new.owner: old.name for old, new in self.surveyed.items() if old.name}
        places: dict[Apply | None, str | None] = {}
        for node in reversed(self._nodes):
            places[node] = name = names.get(node) or places.get(node)
            places.update((v.owner, name) for v in node.inputs if v.owner and name)
        return {node: places[node] for node in self._nodes}

    def _problem(
        self, decision: Decision, facts: Assumptions, names: Names | None
    ) -> Problem:
        def value_of(size: SizeLike) -> SizeLike:
            return facts.simplify(self.current(decision.outer_size(size)))

        fields = dict(decision.obligation.fields)
        subject: list[Any] = [value_of(fields[k]) for k in "mn" if k in fields]
        if "index" in fields:
            subject = [str(fields["index"]), value_of(fields["n"])]
        for key, axis in fields.items():
            if names and isinstance(axis, Axis):
                fields[key] = axis.text(names.dim_of(axis.variable, axis.axis))
        error = (
            replace(decision.obligation, fields=fields).condition().failure(value_of)
        )
        fix = likely_fix(decision, self.current, value_of, names)
        node = outer_node(decision)
        return Problem(error, fix, self.place(decision), node, frozenset(subject))


def outer_node(decision: Decision) -> Apply | None:
    return decision.path[0].node if decision.path else decision.obligation.node
