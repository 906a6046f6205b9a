"""Groups of equal rows in constant data, in O(n log n) time and O(n) memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from pytensor.graph.basic import Constant

Column = tuple[Constant, int]  # A constant, and which of its axes runs over the rows.

_labels: WeakKeyDictionary[Constant, dict[int, np.ndarray]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Groups:
    first: np.ndarray  # One row of each group.
    label: np.ndarray  # The group of each row that was grouped.

    def __len__(self) -> int:
        return len(self.first)

    def sum(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.label, values, len(self))


def equal_rows(columns: Sequence[Column], rows: np.ndarray) -> Groups:
    """Group those of ``rows`` on which all columns agree, bit for bit."""
    label = _joint_labels([_labels_of(*column)[rows] for column in columns], len(rows))
    first = np.empty(label.max(initial=-1) + 1, np.int64)
    first[label[::-1]] = rows[::-1]
    return Groups(first, label)


def _labels_of(column: Constant, axis: int) -> np.ndarray:
    by_axis = _labels.setdefault(column, {})
    if axis not in by_axis:
        data = np.moveaxis(np.asarray(column.data), axis, 0)
        table = data.reshape(len(data), -1)
        if table.dtype.kind == "f":  # Keeps 0.0 and -0.0 apart, and NaNs together.
            table = table.view(f"i{table.itemsize}")
        by_axis[axis] = _joint_labels(table.T, len(table))
    return by_axis[axis]


def _joint_labels(keys: Sequence[np.ndarray] | np.ndarray, n: int) -> np.ndarray:
    """Number the distinct tuples of keys from 0, in their lexical order."""
    label, count = np.zeros(n, np.int64), 1
    for key in keys:
        values, own = np.unique(key, return_inverse=True)
        if count > 1:
            values, own = np.unique(label * len(values) + own, return_inverse=True)
        label, count = own, len(values)
        if count == n:
            break
    return label
