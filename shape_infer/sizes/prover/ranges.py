"""What is known of each atom alone."""

from collections.abc import Iterator

from shape_infer.sizes import intervals
from shape_infer.sizes.intervals import Bounds
from shape_infer.sizes.limits import MAX_BOUND
from shape_infer.sizes.polynomial import Atom, Poly, bounds

# An atom that is absent has only its own interval.
Box = dict[Atom, Bounds]

MAX_NARROWING_TERMS = 8


def range_of(atom: Atom, ranges: Box) -> Bounds:
    return ranges.get(atom) or atom.interval


def as_rows(p: Poly, interval: Bounds) -> list[Poly]:
    """Polynomials that are all >= 0 just where p is in the interval."""
    rows = []
    for sign, end in zip((1, -1), interval, strict=True):
        if end is not None:
            row = {monomial: sign * c for monomial, c in p.items()}
            if offset := row.pop((), 0) - sign * end:
                row[()] = offset
            rows.append(row)
    return rows


def narrowed(row: Poly, ranges: Box) -> Iterator[tuple[Atom, Bounds]]:
    """The atoms whose range `row >= 0` narrows, each with its new range."""
    if len(row) > MAX_NARROWING_TERMS:
        return
    for monomial, c in row.items():
        if len(monomial) != 1:
            continue
        rest = row.copy()
        del rest[monomial]
        most = bounds(rest, ranges)[1]
        if most is not None and abs(most) <= MAX_BOUND:
            old = range_of(monomial[0], ranges)
            implied = (-(most // c), None) if c > 0 else (None, most // -c)
            new = intervals.meet(old, implied)
            if new != old and not intervals.is_empty(new):
                yield monomial[0], new
