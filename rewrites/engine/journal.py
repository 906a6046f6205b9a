"""A record of what the rules did, kept only while someone asks for it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from pytensor.graph import Apply, FunctionGraph

from rewrites.engine.evidence import Condition, Evidence, Kind
from shape_infer.describe import brief


@dataclass(frozen=True)
class Event:
    """One match of a rule."""

    rule: str
    #: The matched variable, in the user's names.
    target: str
    #: The facts that were asked for, and the conditions that were proved.
    proved: tuple[str, ...]
    #: The condition that held the rule back, or None if it fired.
    unproved: str | None = None
    kind: Kind | None = None
    #: The limits that it met. A rule that fired would have done more without them.
    limits: tuple[Condition, ...] = ()


type Namer = Callable[[FunctionGraph, Apply], str]
_journal: ContextVar[tuple[list[Event], Namer] | None] = ContextVar(
    "journal", default=None
)


def record(rule: str, node: Apply, facts: Evidence, fired: bool) -> None:
    """Note an attempt that fired, or in which some condition failed."""
    if (current := _journal.get()) is None:
        return
    collected, name_of = current
    failed = [each for each in facts.conditions if not each.holds]
    if not (fired or failed):
        return
    limits = tuple(dict.fromkeys(c for c in failed if c.kind is Kind.LIMIT))
    proved = [f"{brief(x)} {fact}" for x, fact in facts.consulted]
    proved += [str(each) for each in facts.conditions if each.holds]
    # What is left to do past a limit is seldom worthwhile, but the limit is the cause.
    cause = None if fired else (limits or failed)[-1]
    collected.append(
        Event(
            rule,
            name_of(facts.fgraph, node),
            tuple(dict.fromkeys(proved)),
            str(cause) if cause else None,
            cause.kind if cause else None,
            limits,
        )
    )


def _by_its_inputs(fgraph: FunctionGraph, node: Apply) -> str:
    return brief(node.outputs[0])


@contextmanager
def recording(name_of: Namer = _by_its_inputs) -> Iterator[list[Event]]:
    """Collect the events of all that this thread rewrites meanwhile."""
    collected: list[Event] = []
    token = _journal.set((collected, name_of))
    try:
        yield collected
    finally:
        _journal.reset(token)
