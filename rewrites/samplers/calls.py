"""Which of PyMC's functions is compiling. PyMC has no hook for that, so we read the stack."""

import sys
from collections.abc import Iterator
from traceback import walk_stack
from types import FrameType


def callers() -> Iterator[tuple[str, FrameType]]:
    """Yield each running function's full name and frame, from the inside out."""
    for frame, _ in walk_stack(sys._getframe()):
        yield f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}", frame
