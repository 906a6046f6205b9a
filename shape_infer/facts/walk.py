"""The bounded walk of a graph that all analyses use."""

from collections.abc import Callable, Hashable, Iterable, Sequence


class Walk[T: Hashable](dict[T, Sequence[T] | None]):
    """Maps each item to what lies behind it, which comes earlier in the order.

    `behind` gives the next items, or None where the walk is to end. It also ends at
    every item past the first `limit`, and is then `is_cut`.
    """

    def __init__(
        self, roots: Iterable[T], behind: Callable[[T], Sequence[T] | None], limit: int
    ) -> None:
        self.is_cut = False
        seen: set[T] = set()
        stack: list[tuple[T, Sequence[T] | None]] = [(root, None) for root in roots]
        stack.reverse()
        while stack:
            item, following = stack.pop()
            if following is not None:
                self[item] = following
            elif item not in seen:
                seen.add(item)
                self.is_cut = len(seen) > limit
                if self.is_cut or (following := behind(item)) is None:
                    self[item] = None
                else:
                    stack.append((item, following))
                    stack += [(each, None) for each in reversed(following)]

    @property
    def ends(self) -> list[T]:
        return [item for item, following in self.items() if following is None]

    @property
    def steps(self) -> list[T]:
        return [item for item, following in self.items() if following is not None]
