"""The density of a Kronecker product plus noise, from the spectra of its factors."""

import pytensor.tensor as pt
from pytensor.graph import Variable

from rewrites.linalg.densities import Shortcut, StructuredDensity

#: Unlike Cholesky's, an eigenvalue's error goes with the largest variance of all.
MAX_SPREAD = 100


def _each_times(grids: Variable, matrix: Variable) -> Variable:
    """Multiply the last axis of three, in one product, and put it first."""
    a, b, c = grids.shape
    return (matrix.T @ grids.reshape((a * b, c)).T).reshape((c, a, b))


class _Spectrum:
    """The rows as grids in the basis of eigenvectors, with the rows' own axis last."""

    def __init__(
        self, left: Variable, right: Variable, shift: Variable, rows: Variable
    ) -> None:
        self.values, self.vectors = zip(
            *(pt.linalg.eigh(x, driver="evd") for x in (left, right)), strict=True
        )
        values = pt.outer(*self.values) + shift
        variances = pt.outer(pt.diagonal(left), pt.diagonal(right)) + shift
        self.is_accurate = pt.all(values > 0) & (
            variances.max() < MAX_SPREAD * variances.min()
        )
        self.joint = pt.switch(values > 0, values, 1)
        grids = rows.reshape((rows.shape[0], left.shape[0], right.shape[0]))
        self.grids = _each_times(_each_times(grids, self.vectors[1]), self.vectors[0])
        self.solved = self.grids / self.joint[..., None]


class KroneckerDensity(StructuredDensity):
    """Of `kron(left, right) + shift * eye`, where both factors are symmetric."""

    def covariance(self, *parts: Variable) -> Variable:
        left, right, shift = parts
        product = pt.linalg.kron(left, right)
        return product + shift * pt.eye(product.shape[0], dtype=shift.type.dtype)

    def quick_values(self, *inputs: Variable) -> Shortcut:
        spectrum = _Spectrum(*inputs)
        squares = (spectrum.grids * spectrum.solved).sum((0, 1))
        return Shortcut(
            spectrum.is_accurate, [pt.log(spectrum.joint).sum() / 2, squares]
        )

    def quick_slopes(self, *inputs_and_slopes: Variable) -> Shortcut:
        *inputs, of_det, of_rows = inputs_and_slopes
        spectrum = _Spectrum(*inputs)
        solved, (left, right) = spectrum.solved, spectrum.vectors
        weighted, of_joint = solved * of_rows, of_det / 2 / spectrum.joint

        def of_factor(own: int) -> Variable:
            other, vectors = spectrum.values[1 - own], spectrum.vectors[own]
            a, b = (x.swapaxes(0, own) for x in (weighted, solved))
            a, b = (x.reshape((x.shape[0], -1)) for x in (a * other[:, None], b))
            trace = (of_joint.swapaxes(0, own) * other).sum(1)
            return vectors @ (pt.diag(trace) - a @ b.T) @ vectors.T

        back = _each_times(_each_times(weighted.transpose(2, 0, 1), right.T), left.T)
        slopes = [
            of_factor(0),
            of_factor(1),
            of_joint.sum() - (weighted * solved).sum(),
            2 * back.transpose(2, 0, 1).reshape(inputs[-1].shape),
        ]
        return Shortcut(spectrum.is_accurate, slopes)
