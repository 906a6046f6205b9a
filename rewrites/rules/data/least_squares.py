"""Compress the rows of a weighted sum of squares, by orthogonal transformations.

Row ``i`` of group ``g`` has the residual ``offset[i] + Z[i] @ u[g] + X[i] @ b``: ``u``
is local to the group and ``b`` is common to all. The result is centred on the best fit,
whose residuals are taken in extended precision, so a large mean costs no accuracy.
"""

from dataclasses import dataclass, fields

import numpy as np
import scipy

from shape_infer.facts.groups import Groups

NEGLIGIBLE = 1e-15  # What is left of a column that depends on those before it.
WELL_DETERMINED = 1e-4  # The centre does not move along directions weaker than this.


@dataclass(frozen=True)
class Compressed:
    """With ``du = u - u0`` and ``db = b - b0``, the sum of squares is that of these:

    ``local_offset[j] + sum(triangle[j, k] * du[k] for k) + coupling[j] @ db``, with an
    entry for each group; ``common_offset + common @ db``; and ``remainder``.
    """

    u0: np.ndarray  # (q, groups)
    b0: np.ndarray  # (k,)
    local_offset: np.ndarray  # (q, groups)
    triangle: np.ndarray  # (q, q, groups)
    coupling: np.ndarray  # (q, groups, k)
    common_offset: np.ndarray  # (k,)
    common: np.ndarray  # (k, k)
    remainder: np.ndarray  # (groups,)
    residual: np.ndarray  # (rows,), at u0 and b0


class _LocalBasis:
    """An orthonormal basis of the columns of Z in each group, by Gram-Schmidt."""

    def __init__(self, Z: np.ndarray, groups: Groups) -> None:
        q = Z.shape[1]
        self.groups = groups
        self.vectors: list[np.ndarray] = []
        self.triangle = np.zeros((q, q, len(groups)))
        for j, column in enumerate(Z.T):
            self.triangle[:j, j], rest = self.project(column)
            length = np.sqrt(groups.sum(rest**2))
            length[length <= NEGLIGIBLE * np.sqrt(groups.sum(column**2))] = 0
            self.triangle[j, j] = length
            self.vectors.append(rest / np.where(length, length, np.inf)[groups.label])

    def project(self, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates in each group, and the part outside the basis."""
        coordinates = np.zeros((len(self.vectors), len(self.groups)))
        for _ in range(2):  # The second pass removes the rounding of the first.
            for j, vector in enumerate(self.vectors):
                step = self.groups.sum(vector * column)
                coordinates[j] += step
                column = column - step[self.groups.label] * vector
        return coordinates, column

    def solve(self, target: np.ndarray) -> np.ndarray:
        solution = np.zeros_like(target)
        for j in reversed(range(len(target))):
            pivot, size = self.triangle[j, j], np.abs(self.triangle[:, j]).max(axis=0)
            rest = target[j] - (self.triangle[j] * solution).sum(axis=0)
            solution[j] = rest / np.where(pivot > WELL_DETERMINED * size, pivot, np.inf)
        return solution


def compress(
    offset: np.ndarray,
    Z: np.ndarray,
    X: np.ndarray,
    weight: np.ndarray,
    groups: Groups,
    dtype: str,
) -> Compressed | None:
    """Return None if the data is too large or too small for its squares in `dtype`."""
    most = float(np.finfo(dtype).max) ** (1 / 6)
    magnitudes = (np.abs(data[data != 0]) for data in (offset, weight, *Z.T, *X.T))
    if any(((size < 1 / most**2) | (size > most)).any() for size in magnitudes):
        return None
    root = np.sqrt(weight)
    basis = _LocalBasis(root[:, None] * Z, groups)
    coupling = np.empty((Z.shape[1], len(groups), X.shape[1]))
    outside, lengths = np.empty(X.shape, order="F"), np.empty(X.shape[1])
    for j, column in enumerate(X.T):
        coupling[..., j], outside[:, j] = basis.project(root * column)
        lengths[j] = np.linalg.norm(root * column) or 1
    Q, common = scipy.linalg.qr(outside, overwrite_a=True, mode="economic")

    inside, rest = basis.project(root * offset.astype(float))
    left, strengths, right = np.linalg.svd(common / lengths)
    strengths[strengths < WELL_DETERMINED] = np.inf
    b0 = -(right.T @ (left.T @ (Q.T @ rest) / strengths)) / lengths
    u0 = basis.solve(-inside - coupling @ b0)
    b0, u0 = (centre.astype(dtype).astype(float) for centre in (b0, u0))

    residual = offset.astype(np.longdouble)
    for column, centre in zip(Z.T, u0, strict=True):
        residual += column.astype(np.longdouble) * centre[groups.label]
    for column, centre in zip(X.T, b0, strict=True):
        residual += column.astype(np.longdouble) * centre
    local_offset, rest = basis.project(root * residual.astype(float))
    common_offset = Q.T @ rest
    remainder = np.sqrt(groups.sum((rest - Q @ common_offset) ** 2))
    local = local_offset, basis.triangle, coupling
    result = Compressed(u0, b0, *local, common_offset, common, remainder, residual)
    finite = all(np.isfinite(getattr(result, f.name)).all() for f in fields(result))
    return result if finite else None
