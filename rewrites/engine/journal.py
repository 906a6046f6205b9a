"""A record of what the rules did, kept only while someone asks for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True)
class Event:
    """One match of a rule."""

    rule: str
    #: The matched variable, in the user's names.
    target: str
    #: The conditions that were proved.
    proved: tuple[str, ...]
    #: The condition that held the rule back, or None if it fired.
    unproved: str | None = None


events: ContextVar[list[Event] | None] = ContextVar("events", default=None)


@contextmanager
def recording() -> Iterator[list[Event]]:
    """Collect the events of all that this thread rewrites meanwhile."""
    collected: list[Event] = []
    token = events.set(collected)
    try:
        yield collected
    finally:
        events.reset(token)
