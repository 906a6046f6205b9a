"""Groups of equal rows in constant data, in O(n log n) time and O(n) memory."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from pytensor.graph import Constant

#: A constant, and which of its axes runs over the rows.
type Column = tuple[Constant, int]

#: Integers that span at most this many times their number are counted, not sorted.
_DENSE = 4


@dataclass(frozen=True)
class Groups:
    first: np.ndarray  # One row of each group.
    label: np.ndarray  # The group of each row that was grouped.

    @staticmethod
    def of(keys: Iterable[np.ndarray], rows: np.ndarray) -> "Groups":
        """Group `rows` by keys, each of which has an integer for each of them."""
        label = joint_labels(keys, len(rows))
        first = np.empty(label.max(initial=-1) + 1, np.int64)
        first[label[::-1]] = rows[::-1]
        return Groups(first, label)

    def __len__(self) -> int:
        return len(self.first)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.label, values, len(self))


def distinct(integers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted values, and the position of each entry among them."""
    label, count = _labels(integers.ravel(), must_sort=True)
    values = np.empty(count, integers.dtype)
    values[label] = integers.ravel()
    return values, label.reshape(integers.shape)


def row_labels(data: np.ndarray, axis: int) -> np.ndarray:
    """Number the slices along an axis, alike where they agree bit for bit."""
    data = np.moveaxis(data, axis, 0)
    table = data.reshape(len(data), -1)
    if table.dtype.kind == "f":  # Keeps 0.0 and -0.0 apart, and NaNs together.
        table = table.view(f"i{table.itemsize}")
    return joint_labels(table.T, len(table))


def joint_labels(keys: Iterable[np.ndarray], n: int) -> np.ndarray:
    """Number the distinct tuples of keys from 0, in lexical order if some repeat."""
    label, count = np.zeros(n, np.int64), 1
    for key in keys:
        own, own_count = _labels(key)
        if count > 1 and own_count < n:
            own, own_count = _labels(label * own_count + own)
        label, count = own, own_count
        if count == n:
            break
    return label


def _labels(key: np.ndarray, must_sort: bool = False) -> tuple[np.ndarray, int]:
    if key.size and np.can_cast(key.dtype, np.int64):
        low, high = int(key.min()), int(key.max())
        if high - low <= _DENSE * key.size:
            key = key.astype(np.int64, copy=False) - low
            rank = np.cumsum(np.bincount(key) > 0)
            return (rank - 1)[key], int(rank[-1])
    ordered = np.sort(key)  # Many times quicker than finding where each key goes.
    if not must_sort and (ordered[1:] != ordered[:-1]).all():
        return np.arange(key.size), key.size
    values, label = np.unique(key, return_inverse=True)
    return label, len(values)
