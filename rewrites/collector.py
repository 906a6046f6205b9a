"""Sparing the first fit the full collections of Python's garbage collector.

It loads hundreds of modules and builds large graphs. That growth sets off several full
collections, which take a fifth of its time and find next to nothing.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

#: How many times later the next full collection comes. Young ones are as they were.
DELAY = 10


@contextmanager
def later_full_collection() -> Iterator[None]:
    """Put off one full collection, at most until the block ends."""
    usual = gc.get_threshold()
    later = (*usual[:2], DELAY * usual[2])

    def restore(phase: str = "stop", details: Any = None) -> None:
        is_due = details is None or details["generation"] == 2
        if is_due and gc.get_threshold() == later:
            gc.set_threshold(*usual)

    gc.set_threshold(*later)
    gc.callbacks.append(restore)
    try:
        yield
    finally:
        gc.callbacks.remove(restore)
        restore()
