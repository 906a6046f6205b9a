"""Which axes meet in a broadcast, and what length they give, by either rule.

PyTensor stretches an axis only if its type says 1. NumPy stretches any axis of length 1.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

from shape_infer.errors import ShapeError
from shape_infer.sizes import (
    Assumptions,
    ClaimLike,
    Dim,
    Size,
    SizeLike,
    Verdict,
    eq,
    select,
)

ONLY_STATIC_ONES = "Only an axis whose static length is 1 broadcasts"

#: For each operand, the result's axis that each of its own becomes. None aligns it right.
type AxisMap = Sequence[Sequence[int] | None]


def aligned[T](
    operands: Iterable[Sequence[T]], axes: AxisMap | None = None
) -> list[list[T]]:
    """Return, for each axis of a broadcast's result, the operands' items that meet there."""
    operands = list(operands)
    axes = [None] * len(operands) if axes is None else axes
    if len(axes) != len(operands):
        raise ValueError(f"axes has {len(axes)} entries, for {len(operands)} shapes")
    for places, operand in zip(axes, operands, strict=True):
        if places is not None and not _is_placement(places, len(operand)):
            raise ValueError(
                f"axes holds {places!r}, but a shape of rank {len(operand)} needs "
                f"{len(operand)} different axes, counted from 0"
            )
    rank = max([0, *map(len, operands), *(k + 1 for each in axes for k in each or ())])
    met: list[list[T]] = [[] for _ in range(rank)]
    for places, operand in zip(axes, operands, strict=True):
        for k, item in zip(
            places or range(rank - len(operand), rank), operand, strict=True
        ):
            met[k].append(item)
    return met


def _is_placement(places: Any, rank: int) -> bool:
    return (
        isinstance(places, Sequence)
        and all(isinstance(k, Integral) and int(k) >= 0 for k in places)
        and len(places) == len(set(places)) == rank
    )


class Meeting(NamedTuple):
    """Two lengths on one axis, under NumPy's rule."""

    m: SizeLike
    n: SizeLike

    @property
    def is_valid(self) -> ClaimLike:
        return eq(self.m, self.n) | eq(self.m, 1) | eq(self.n, 1)

    @property
    def length(self) -> SizeLike:
        """The result, if they are valid. It is not the maximum: 0 with 1 gives 0."""
        m, n = self
        if isinstance(m, int) or isinstance(n, int):
            known, other = (m, n) if isinstance(m, int) else (n, m)
            return other if known == 1 else known
        return select(eq(m, 1), n, m)


def stretches_to(m: SizeLike, n: SizeLike) -> ClaimLike:
    """Return the claim that NumPy broadcasts a length `m` to a given length `n`."""
    return eq(m, n) | eq(m, 1)


def as_shape(shape: Any, owner: str) -> tuple[SizeLike | None, ...]:
    """Return a shape as a user wrote it, with plain ints, and `Dim`s for its names."""
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise TypeError(f"{owner} must be a sequence, such as (n,), not {shape!r}")
    return tuple(_as_length(length, owner) for length in shape)


def _as_length(length: Any, owner: str) -> SizeLike | None:
    if isinstance(length, str):
        return Dim(length)
    if length is None or isinstance(length, Size):
        return length
    if isinstance(length, bool) or not isinstance(length, Integral):
        raise TypeError(
            f"{owner} holds {length!r}: expected an int, a name or an expression of Dims"
        )
    if int(length) < 0:
        raise ValueError(f"{owner} holds the negative length {length}")
    return int(length)


def broadcast_shapes(
    *shapes: Sequence[SizeLike | str],
    axes: AxisMap | None = None,
    given: Iterable[ClaimLike] = (),
) -> tuple[SizeLike, ...]:
    """Return the shape to which NumPy's rule broadcasts `shapes`, whenever it does.

    Shapes are aligned on the right, unless `axes` maps each of a shape's axes to one of
    the result's. Raises `ShapeError` if no sizes that meet `given` broadcast.
    """
    operands: list[Any] = [as_shape(s, f"shape {k}") for k, s in enumerate(shapes)]
    for k, shape in enumerate(operands):
        if any(length is None for length in shape):
            raise TypeError(f"shape {k} holds None: give the length a name")
    facts = Assumptions()
    for claim in given:
        facts.assume(claim)
    result = []
    for axis, lengths in enumerate(aligned(operands, axes)):
        length: SizeLike = 1
        for other in dict.fromkeys(lengths):
            meeting = Meeting(length, other)
            if facts.prove(meeting.is_valid) is Verdict.NEVER:
                raise ShapeError(
                    f"the shapes {', '.join(map(str, operands))} do not broadcast: "
                    f"{length} and {other} meet on axis {axis} of the result"
                )
            facts.assume(meeting.is_valid)
            length = meeting.length
        result.append(length)
    return tuple(map(facts.simplify, result))
