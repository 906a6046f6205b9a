"""The cheapest way to store a tall matrix that is mostly zeros.

Costs count the work of a product and its gradient, in entries of a dense matrix. Spare
slots point past the end of an axis, so that no 0 ever meets an infinite coefficient.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

SLOT, WINDOW_SLOT, SEGMENT = 3.0, 1.5, 4.0
MAX_WIDTH, MAX_WINDOW, MAX_BANDS = 32, 8, 8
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
    """`values[i]` lies in row `i`, at the neighbouring columns `windows[starts[i]]`."""

    values: np.ndarray
    windows: np.ndarray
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
    if bands := _bands(matrix, may_hold_zeros):
        band_cost = sum(
            WINDOW_SLOT * band.values.size + SLOT * band.windows.size for band in bands
        )
        if band_cost < cost and max(band.values.shape[1] for band in bands) > 1:
            return band_cost, [*bands]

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
    values, others = _filled(
        (length, int(needed.sum())), at, data[order], other[order], end
    )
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


def _bands(matrix: Any, may_hold_zeros: bool) -> list[Band]:
    """Cut the columns into a few blocks, in each of which a row fills one window."""
    used = np.flatnonzero(np.bincount(matrix.indices))
    by_column, n, k = matrix.tocsc()[:, used], matrix.shape[0], len(used)
    cuts, first = [0], np.full(n, k)
    for j in range(k):
        rows = by_column.indices[by_column.indptr[j] : by_column.indptr[j + 1]]
        if first[rows].min() <= j - MAX_WINDOW:
            if len(cuts) == MAX_BANDS:
                return []
            cuts.append(j)
            first[:] = k
        first[rows] = np.minimum(first[rows], j)
    bands = [
        _band(by_column[:, a:b].tocoo(), used[a:b]) for a, b in pairwise([*cuts, k])
    ]
    is_exact = sum(band.values.size for band in bands) == matrix.nnz
    return bands if may_hold_zeros or is_exact else []


def _band(block: Any, names: np.ndarray) -> Band:
    """`names` gives the column of the whole matrix for each of the block's."""
    (n, k), (rows, columns) = block.shape, (block.row, block.col)
    starts = np.full(n, k)
    np.minimum.at(starts, rows, columns)
    width = int((columns - starts[rows]).max()) + 1
    starts, values = np.minimum(starts, k - width), np.zeros((n, width), block.dtype)
    values[rows, columns - starts[rows]] = block.data
    windows = names[np.arange(k - width + 1)[:, None] + np.arange(width)]
    return Band(values, narrow(windows), narrow(starts))


def narrow(index: np.ndarray) -> np.ndarray:
    """Unsigned, which a kernel need not wrap around, and short."""
    return index.astype(np.promote_types(np.min_scalar_type(index.max()), np.uint16))
