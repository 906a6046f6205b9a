"""Deciding each obligation of a graph: proved, refuted, or left to a run-time check."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort

from shape_infer.dims import Dims
from shape_infer.errors import ShapeError
from shape_infer.facts.inference import Inference
from shape_infer.inner import InnerGraph
from shape_infer.obligations import Condition, Obligation
from shape_infer.probes import Measure
from shape_infer.sizes import (
    FALSE,
    Assumptions,
    ClaimLike,
    Verdict,
    all_of,
    eq,
    substitute,
    symbols_of,
)


class Status(Enum):
    PROVED = "proved"
    REFUTED = "refuted"
    #: It reads only the graph's inputs. It is checked first, and is then a fact.
    ON_ENTRY = "checked on entry"
    #: It reads computed values, or is in a lazy branch. It is checked before its op.
    IN_PLACE = "checked in place"


@dataclass
class Decision:
    obligation: Obligation
    #: The inner graphs that enclose the obligation's node, outermost first.
    path: tuple[InnerGraph, ...] = ()
    #: Whether it is in a branch of an `ifelse`, where a valid call may break it.
    is_lazy: bool = False
    status: Status = Status.IN_PLACE

    def outer_claim(self, claim: Any) -> Any:
        for inner in reversed(self.path):
            claim = inner.skipped | inner.outer(claim)
        return claim

    def outer_size(self, size: Any) -> Any:
        for inner in reversed(self.path):
            size = inner.outer(size)
        return size

    def condition(self) -> Condition:
        """Return the obligation in terms of the graph in which it is checked."""
        own = self.obligation.condition()
        if self.status is Status.IN_PLACE:
            return own
        values = tuple(map(self.outer_size, own.values))
        return Condition(self.outer_claim(own.claim), own.error, own.template, values)


class Survey:
    """The decisions on all of a graph's obligations, and the facts that they leave.

    Only what is checked on entry becomes a fact. No rewrite can change what such a
    check reads, so no proof can be circular.
    """

    def __init__(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        inference: Inference,
    ) -> None:
        self.inference = inference
        self.assumptions = Assumptions()
        self.dims = Dims(inputs, inference)
        self._inputs = set(inputs)

        self.decisions = [Decision(each) for each in self.dims.obligations]
        for decision in self.decisions:
            self._decide_on_entry(decision)
        if not self.refuted:
            for dim, definition in self.dims.definitions.items():
                self.assumptions.assume(eq(dim, definition))

        self.decide(list(self._walk(outputs, (), is_lazy=False)))

    def decide(self, decisions: list[Decision]) -> None:
        """Add some obligations of the graph's nodes, and decide them."""
        self.decisions += decisions
        for decision in decisions:
            decision.status = Status.IN_PLACE
            if self._can_check_on_entry(decision) or self._restate_on_entry(decision):
                self._decide_on_entry(decision)
        for decision in decisions:
            if decision.status is Status.IN_PLACE:
                verdict = self._verdict(decision)
                if verdict is Verdict.ALWAYS:
                    decision.status = Status.PROVED
                elif verdict is Verdict.NEVER and not (
                    decision.is_lazy or decision.path
                ):
                    decision.status = Status.REFUTED

    @property
    def refuted(self) -> list[Decision]:
        return self.with_status(Status.REFUTED)

    def with_status(self, status: Status) -> list[Decision]:
        return [decision for decision in self.decisions if decision.status is status]

    def proves(self, claim: ClaimLike, where: Decision) -> bool:
        """Say whether a claim holds whenever a decision's node runs, by quick proofs."""
        verdict = self.assumptions.prove(where.outer_claim(claim), solver=False)
        return verdict is Verdict.ALWAYS

    def error(self, decision: Decision) -> ShapeError:
        """Return the error of a refuted obligation."""
        return decision.condition().failure(self.assumptions.simplify)

    def _walk(
        self, outputs: Sequence[Variable], path: tuple[InnerGraph, ...], is_lazy: bool
    ) -> Iterator[Decision]:
        eager = eager_nodes(outputs)
        for node in toposort(outputs):
            self.inference.known(node.outputs[0])
            lazy = is_lazy or node not in eager
            for obligation in self.inference.obligations[node]:
                yield Decision(obligation, path, lazy)
            if inner := self.inference.inner_graphs.get(node):
                yield from self._walk(inner.fgraph.outputs, (*path, inner), lazy)

    def _can_check_on_entry(self, decision: Decision) -> bool:
        claim, *shown = decision.obligation.sizes
        sizes = [decision.outer_claim(claim), *map(decision.outer_size, shown)]
        return not decision.is_lazy and all(
            self._inputs.issuperset(self.inference.sources(size)) for size in sizes
        )

    def _restate_on_entry(self, decision: Decision) -> bool:
        """Drop the computed sizes from an obligation, if they cannot change its truth.

        ``unique(x)[0]`` needs no more than that `x` has an entry.
        """
        if decision.is_lazy or decision.path:
            return False
        obligation, probes = decision.obligation, self.inference.probes
        symbols = [symbol for size in obligation.sizes for symbol in symbols_of(size)]
        computed = [s for s in symbols if probes[s].variable not in self._inputs]
        if any(probes[symbol].measure is not Measure.LENGTH for symbol in computed):
            return False
        old = obligation.condition()
        new = old.map(lambda size: substitute(size, dict.fromkeys(computed, 0)))
        same_message = all_of(map(eq, old.values, new.values))
        holds, would_hold = all_of([old.claim]), all_of([new.claim])
        is_same = (holds & would_hold) | (~holds & ~would_hold & same_message)
        if self.assumptions.prove(is_same) is not Verdict.ALWAYS:
            return False
        decision.obligation = replace(obligation, claim=new.claim, message=new)
        return True

    def _decide_on_entry(self, decision: Decision) -> None:
        verdict = self._verdict(decision)
        if verdict is Verdict.ALWAYS:
            decision.status = Status.PROVED
        elif verdict is Verdict.NEVER:
            decision.status = Status.REFUTED
        else:
            decision.status = Status.ON_ENTRY
            self.assumptions.assume(decision.outer_claim(decision.obligation.claim))

    def _verdict(self, decision: Decision) -> Verdict:
        obligation, prove = decision.obligation, self.assumptions.prove
        sufficient = obligation.sufficient
        if (
            sufficient is not FALSE
            and prove(decision.outer_claim(sufficient)) is Verdict.ALWAYS
        ):
            return Verdict.ALWAYS
        return prove(decision.outer_claim(obligation.claim))


def eager_nodes(
    outputs: Sequence[Variable], stop: Collection[Apply] = ()
) -> dict[Apply, None]:
    """Return the nodes that `outputs` need whichever way each `ifelse` goes."""
    nodes: dict[Apply, None] = {}
    pending = list(outputs)
    while pending:
        node = pending.pop().owner
        if node is not None and node not in nodes and node not in stop:
            nodes[node] = None
            pending += node.inputs[:1] if isinstance(node.op, IfElse) else node.inputs
    return nodes
