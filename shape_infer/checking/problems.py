"""The obligations of a graph that its present data break, and their report."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from textwrap import indent

from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort

from shape_infer.checking.current_data import CurrentData
from shape_infer.checking.fixes import likely_fix
from shape_infer.decide import Decision, Status
from shape_infer.errors import IndexRangeError, ShapeError
from shape_infer.queries import survey_of
from shape_infer.sizes import Assumptions, SizeLike, Verdict

#: A report shows no more problems than this.
MAX_SHOWN = 20


@dataclass(frozen=True)
class Problem:
    error: ShapeError
    fix: str = ""
    #: The first named variable that the fault spoils.
    place: str | None = None

    def __str__(self) -> str:
        place = f"In {self.place}, " if self.place else ""
        return f"{place}{self.error}" + (f"\n  Fix: {self.fix}" if self.fix else "")


def error_of(problems: Sequence[Problem]) -> ShapeError:
    """Return one error that reports all problems."""
    texts = list(dict.fromkeys(map(str, problems)))
    is_index = any(isinstance(each.error, IndexError) for each in problems)
    if len(texts) > 1:
        shown = enumerate(texts[:MAX_SHOWN], 1)
        more = [f"and {len(texts) - MAX_SHOWN} more"] * (len(texts) > MAX_SHOWN)
        items = [f"{k}. {indent(text, ' ').lstrip()}" for k, text in shown]
        texts = [f"{len(texts)} shape problems", *items, *more]
    return (IndexRangeError if is_index else ShapeError)("\n\n".join(texts))


class Inspection:
    """A graph's obligations, decided on the data that it holds at present."""

    def __init__(
        self,
        outputs: Sequence[Variable],
        shapes: Mapping[Variable, tuple[SizeLike, ...]] | None = None,
        given: Collection[Variable] = (),
    ) -> None:
        """`shapes` are those of inputs. The outputs in `given` will not be computed."""
        self.survey, surveyed = survey_of(outputs)
        #: Each output as it was surveyed: labelled tensors are lowered in a copy.
        self.surveyed = dict(zip(outputs, surveyed, strict=True))
        self.current = CurrentData(self.survey.inference, shapes or {})
        self._nodes = list(
            toposort(
                [new for old, new in self.surveyed.items() if old not in given],
                blockers=[self.surveyed[variable] for variable in given],
            )
        )

    @cached_property
    def problems(self) -> list[Problem]:
        """What is false. A claim that follows from earlier ones is not told again."""
        facts = Assumptions()
        problems: dict[object, Problem] = {}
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
                problem = self._problem(decision, facts)
                # Swapped axes clash twice at one node, and one fix serves both.
                problems.setdefault(
                    (node, problem.fix) if problem.fix else problem, problem
                )
            elif not decision.path or decision.status is Status.ON_ENTRY:
                facts.assume(claim)
        return list(problems.values())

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

    def _problem(self, decision: Decision, facts: Assumptions) -> Problem:
        def value_of(size: SizeLike) -> SizeLike:
            return facts.simplify(self.current(decision.outer_size(size)))

        error = decision.obligation.condition().failure(value_of)
        fix = likely_fix(decision, self.survey.inference, value_of)
        return Problem(error, fix, self.place(decision))


def outer_node(decision: Decision) -> Apply | None:
    return decision.path[0].node if decision.path else decision.obligation.node
