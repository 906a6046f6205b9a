"""Bounds arithmetic on integers. An end that is None is unbounded."""

from collections.abc import Sequence

Bounds = tuple[int | None, int | None]


def negate(a: Bounds) -> Bounds:
    low, high = a
    return (None if high is None else -high, None if low is None else -low)


def multiply(a: Bounds, b: Bounds) -> Bounds:
    (a_low, a_high), (b_low, b_high) = a, b
    if a_low is not None and b_low is not None and a_low >= 0 and b_low >= 0:
        if a_high is None or b_high is None:
            return (a_low * b_low, 0 if a_high == 0 or b_high == 0 else None)
        return (a_low * b_low, a_high * b_high)
    if b_low is not None and b_low >= 0:
        if a_high is not None and a_high <= 0:
            return negate(multiply(negate(a), b))
        below = multiply((0, negate(a)[1]), b)[1]
        return (None if below is None else -below, multiply((0, a_high), b)[1])
    if b_high is not None and b_high <= 0:
        return negate(multiply(a, negate(b)))
    return hull([multiply(a, (b_low, 0)), multiply(a, (0, b_high))])


def floordiv(a: Bounds, b: Bounds) -> Bounds:
    (a_low, a_high), (b_low, b_high) = a, b
    parts: list[Bounds] = []
    if contains(b, 0):
        parts.append((0, 0))
    if b_high is None or b_high > 0:
        least = max(b_low or 1, 1)
        low = high = None
        if a_low is not None:
            low = a_low // least if a_low < 0 else a_low // b_high if b_high else 0
        if a_high is not None:
            high = (
                a_high // least if a_high >= 0 else a_high // b_high if b_high else -1
            )
        parts.append((low, high))
    if b_low is None or b_low < 0:
        parts.append(floordiv(negate(a), meet(negate(b), (1, None))))
    return hull(parts)


def mod(a: Bounds, b: Bounds) -> Bounds:
    low = None if b[0] is None else min(b[0] + 1, 0)
    high = None if b[1] is None else max(b[1] - 1, 0)
    if a[0] is not None and a[0] >= 0:
        return meet((low, high), (None, a[1]))
    return (low, high)


def maximum(parts: Sequence[Bounds]) -> Bounds:
    lows = [low for low, _ in parts if low is not None]
    return (max(lows, default=None), hull(parts)[1])


def minimum(parts: Sequence[Bounds]) -> Bounds:
    return negate(maximum([negate(part) for part in parts]))


def hull(parts: Sequence[Bounds]) -> Bounds:
    lows, highs = zip(*parts, strict=True)
    return (None if None in lows else min(lows), None if None in highs else max(highs))


def meet(a: Bounds, b: Bounds) -> Bounds:
    """The intersection, whose ends cross if it is empty."""
    low, high = a
    if b[0] is not None and (low is None or b[0] > low):
        low = b[0]
    if b[1] is not None and (high is None or b[1] < high):
        high = b[1]
    return (low, high)


def contains(a: Bounds, value: int) -> bool:
    return (a[0] is None or a[0] <= value) and (a[1] is None or value <= a[1])


def is_empty(a: Bounds) -> bool:
    return a[0] is not None and a[1] is not None and a[0] > a[1]


def only_value(a: Bounds) -> int | None:
    return a[0] if a[0] == a[1] else None
