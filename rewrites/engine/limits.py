"""Named limits, past which a rule holds back and says so."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass(eq=False)
class Limit:
    #: What is counted, such as "columns of a design".
    name: str
    most: int

    def __str__(self) -> str:
        return f"at most {self.most:,} {self.name}"

    @contextmanager
    def lifted(self, to: int = sys.maxsize) -> Iterator[None]:
        """Raise the limit for a block, to see what that would change."""
        most, self.most = self.most, to
        try:
            yield
        finally:
            self.most = most
