"""The density of a covariance of low rank plus a diagonal, by Woodbury's identity."""

import pytensor.tensor as pt
from pytensor.graph import Variable

from rewrites.linalg.densities import Shortcut, StructuredDensity
from rewrites.linalg.triangular import LowerInverse

#: By how much the identity may magnify a rounding error that Cholesky would not.
MAX_LOSS = 100


class _Regression:
    """Each row is fitted by the columns, with a unit Gaussian prior on their weights.

    The quadratic form is then a sum of squares, in which nothing cancels.
    """

    def __init__(
        self, columns: Variable, scales: Variable, diagonal: Variable, rows: Variable
    ) -> None:
        # Ones keep NaN out of a derivative of the branch that is not taken.
        self.noise = pt.switch(diagonal > 0, diagonal, 1)
        self.roots = pt.sqrt(pt.switch(scales > 0, scales, 1))
        design = columns * self.roots
        weighted = design / self.noise[:, None]
        inner = design.T @ weighted + pt.eye(design.shape[1], dtype=design.type.dtype)
        self.factor = pt.linalg.cholesky(inner)
        inverse = LowerInverse()(self.factor)
        basis = weighted @ inverse.T
        self.solved_design = basis @ inverse
        self.weights = rows @ self.solved_design
        self.residuals = rows - self.weights @ design.T
        self.solved_rows = self.residuals * pt.reciprocal(self.noise)
        #: One less the leverage of each entry. It cancels where a diagonal is nearly 0.
        self.rest = 1 - self.noise * pt.sqr(basis).sum(1)
        collinearity = pt.diagonal(inner) * pt.sqr(inverse).sum(0)
        self.is_accurate = pt.all((diagonal > 0) & (MAX_LOSS * self.rest > 1)) & pt.all(
            (scales > 0) & (collinearity < MAX_LOSS)
        )


class LowRankDensity(StructuredDensity):
    """Of `(columns * scales) @ columns.T + diag(diagonal)`."""

    def covariance(self, *parts: Variable) -> Variable:
        columns, scales, diagonal = parts
        return (columns * scales) @ columns.T + pt.diag(diagonal)

    def quick_values(self, *inputs: Variable) -> Shortcut:
        fit = _Regression(*inputs)
        half_log_det = (
            pt.log(pt.diagonal(fit.factor)).sum() + pt.log(fit.noise).sum() / 2
        )
        squares = (fit.residuals * fit.solved_rows).sum(1) + pt.sqr(fit.weights).sum(1)
        return Shortcut(fit.is_accurate, [half_log_det, squares])

    def quick_slopes(self, *inputs_and_slopes: Variable) -> Shortcut:
        *inputs, of_det, of_rows = inputs_and_slopes
        fit = _Regression(*inputs)
        weighted = of_rows[:, None] * fit.solved_rows
        fitted = fit.solved_rows.T @ (of_rows[:, None] * fit.weights)
        of_design = of_det * fit.solved_design - 2 * fitted
        slopes = [
            of_design * fit.roots,
            (of_design * inputs[0]).sum(0) / (2 * fit.roots),
            of_det / 2 * fit.rest / fit.noise - (weighted * fit.solved_rows).sum(0),
            2 * weighted,
        ]
        return Shortcut(fit.is_accurate, slopes)
