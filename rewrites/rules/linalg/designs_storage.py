"""The cheapest way to store a tall matrix that is mostly zeros.

Costs count the work of a product and its gradient, in entries of a dense matrix. Spare
slots point past the end of an axis, so that no 0 ever meets an infinite coefficient.
"""

from typing import Any, NamedTuple

import numpy as np

SLOT, WINDOW_SLOT, SEGMENT = 3.0, 1.5, 4.0
MAX_WIDTH, MAX_WINDOW = 32, 8
SPARE = (
    8  # Places past the end, taken in turn so that additions to them need not queue.
)


class Slots(NamedTuple):
    """`values[j, s]` lies at `rows` and `columns`, of which one varies with `j`.

    The other has an entry for each segment `s`. Rows are None if they are `s` itself.
    """

    values: np.ndarray
    rows: np.ndarray | None
    columns: np.ndarray | None

    def turned(self) -> "Slots":
        return Slots(self.values, self.columns, self.rows)


class Band(NamedTuple):
    """`values[i, j]` lies in row `i`, at column `starts[i] + j`."""

    values: np.ndarray
    starts: np.ndarray


def cheapest_storage(
    matrix: Any, may_hold_zeros: bool
) -> tuple[float, list[Slots | Band]]:
    """Return the cost and the parts of a CSR matrix with sorted, distinct indices."""
    n, counts = matrix.shape[0], np.diff(matrix.indptr)
    row = np.repeat(np.arange(n), counts)
    rank = np.arange(matrix.nnz) - matrix.indptr[row]

    def plan(width: int) -> tuple[float, int, int, int]:
        """The first entries of each row fill the lanes of the loop over rows."""
        rest = np.maximum(counts - width, 0), np.bincount(matrix.indices[rank >= width])
        if not rest[0].any():
            return SLOT * n * width, width, 0, 0
        return min(
            (
                SLOT * n * width + n + (SLOT * w + SEGMENT) * (-(-each // w)).sum(),
                width,
                axis,
                w,
            )
            for axis, each in enumerate(rest)
            for w in (1, 2, 4, 8)
        )

    widths = {0, *np.quantile(counts, [0.1, 0.3, 0.5, 1], method="lower").tolist()}
    cost, width, axis, length = min(plan(w) for w in widths if w <= MAX_WIDTH)
    if (band := _band(matrix, row, may_hold_zeros)) is not None:
        band_cost = WINDOW_SLOT * band.values.size + SLOT * matrix.shape[1] * len(
            band.values.T
        )
        if band_cost < cost:
            return band_cost, [band]

    parts: list[Slots | Band] = []
    first, where = rank < width, (row, matrix.indices)
    if width:
        at = rank[first], row[first]
        values, columns = _filled(
            (width, n), at, matrix.data[first], where[1][first], matrix.shape[1]
        )
        parts.append(Slots(values, None, columns))
    if length:
        owner, other = where[axis][~first], where[1 - axis][~first]
        slots = _segments(
            owner, other, matrix.data[~first], length, matrix.shape[1 - axis]
        )
        parts.append(slots.turned() if axis else slots)
    return cost, parts


def _segments(
    owner: np.ndarray, other: np.ndarray, data: np.ndarray, length: int, end: int
) -> Slots:
    """Cut the entries of each owner into segments of one length."""
    order, counts = np.argsort(owner, kind="stable"), np.bincount(owner)
    owner, needed = owner[order], -(-counts // length)
    rank = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    at = rank % length, (np.cumsum(needed) - needed)[owner] + rank // length
    values, others = _filled((length, needed.sum()), at, data[order], other[order], end)
    return Slots(values, narrow(np.repeat(np.arange(len(counts)), needed)), others)


def _filled(
    shape: tuple[int, int], at: tuple, data: np.ndarray, index: np.ndarray, end: int
) -> tuple[np.ndarray, np.ndarray]:
    """Spare slots hold 1, so that a matrix of indicators needs no values."""
    values, positions = np.ones(shape, data.dtype), np.empty(shape, np.int64)
    # With one slot a row, rows without an entry stay one group for the rules on data.
    positions[:] = end + np.arange(shape[1]) % (SPARE if shape[0] > 1 else 1)
    values[at], positions[at] = data, index
    return values, narrow(positions)


def _band(matrix: Any, row: np.ndarray, may_hold_zeros: bool) -> Band | None:
    (n, k), filled = matrix.shape, np.diff(matrix.indptr) > 0
    starts = np.zeros(n, np.int64)
    starts[filled] = matrix.indices[matrix.indptr[:-1][filled]]
    width = int((matrix.indices - starts[row]).max()) + 1
    if not 1 < width <= MAX_WINDOW or not (may_hold_zeros or matrix.nnz == n * width):
        return None
    starts, values = np.minimum(starts, k - width), np.zeros((n, width), matrix.dtype)
    values[row, matrix.indices - starts[row]] = matrix.data
    return Band(values, narrow(starts))


def narrow(index: np.ndarray) -> np.ndarray:
    """Unsigned, which a kernel need not wrap around, and short."""
    return index.astype(np.promote_types(np.min_scalar_type(index.max()), np.uint16))
