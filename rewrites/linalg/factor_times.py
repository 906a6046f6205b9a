"""A Cholesky factor times a few vectors, whose slope needs no general solve."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.symbolic import TensorSymbolicOp

from rewrites.linalg.triangular import Fold, LowerInverse, TransposeTimes


class FactorTimes(TensorSymbolicOp):
    """`cholesky(K) @ z`, for a fixed number of columns."""

    inline = True

    def build_inner_graph(self, covariance: Variable, z: Variable) -> list[Variable]:
        return [pt.linalg.cholesky(covariance) @ z]

    def pullback(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        cotangents: Sequence[Variable],
    ) -> list[Variable]:
        """The slope in `K` is `M.T @ P @ M`, made symmetric, with `M` the factor's inverse.

        `P` is the lower triangle of `of_z @ z.T` with its diagonal halved. So `P @ M` is
        a running sum of the rows of `M`, and no product of matrices.
        """
        (covariance, z), [slope] = inputs, cotangents
        factor = pt.linalg.cholesky(covariance)
        of_z = factor.T @ slope.astype(factor.type.dtype)
        inverse = LowerInverse()(factor)
        parts = []
        for k in range(z.type.shape[1]):
            rows = z[:, k, None] * inverse
            parts.append(of_z[:, k, None] * (pt.cumsum(rows, axis=0) - rows / 2))
        half = TransposeTimes()(inverse, sum(parts[1:], parts[0]))
        return [Fold()((half + half.T) / 2), of_z]
