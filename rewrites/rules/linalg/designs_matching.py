"""See a product with a constant matrix, dense or of SciPy's, on either side."""

import sys
from abc import ABC
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Apply, Constant, Op, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.type import DenseTensorType

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import FLOATS, made_by

MADE_DENSE = Limit("entries of a sparse design whose statistics are taken", 2**24)


class SparseProduct(Op, ABC):
    """Stands for the products of `pytensor.sparse`, which takes long to import."""

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        ops = sys.modules.get("pytensor.sparse.math")
        return bool(ops and other in (ops.Dot, ops.StructuredDot)) or NotImplemented


class DesignProduct(NamedTuple):
    """`matrix @ coefficients`, where a single column of coefficients is a vector."""

    matrix: Any
    coefficients: Variable
    is_turned: bool
    ndim: int  # Of the node's result.

    def restored(self, product: Variable) -> Variable:
        product = product[:, None] if product.ndim < self.ndim else product
        return product.T if self.is_turned else product


def design_product(node: Apply, facts: Evidence) -> DesignProduct | None:
    for is_turned in (False, True):
        design, b = node.inputs[:: -1 if is_turned else 1]
        if not isinstance(b.type, DenseTensorType) or design.ndim != 2:
            continue
        is_sparse = isinstance(design, Constant) and not isinstance(
            design.type, DenseTensorType
        )
        if (matrix := design.data if is_sparse else facts.data(design)) is not None:
            matrix, b = (matrix.T, b.T) if is_turned else (matrix, b)
            b = b.squeeze(1) if b.type.shape[1:] == (1,) else b
            return DesignProduct(matrix, b, is_turned, node.out.ndim)
    return None


def narrow_sparse_design(
    x: Variable, facts: Evidence
) -> tuple[np.ndarray, Variable] | None:
    """Return `(X, b)`, with `X` dense, if a vector is `X @ b` for a sparse, finite `X`.

    Only if statistics of all pairs of columns are fewer than the entries.
    """
    product = x.owner.inputs[0] if made_by(x, DimShuffle) else x
    if not (made_by(product, SparseProduct) and x.ndim == 1 and x.dtype in FLOATS):
        return None
    if (found := design_product(product.owner, facts)) is None:
        return None
    (n, k), b = found.matrix.shape, found.coefficients
    if isinstance(found.matrix, np.ndarray) or facts.shape(b) != (k,):
        return None
    if k * k > found.matrix.nnz or not facts.allows(MADE_DENSE, n * k):
        return None
    return (found.matrix.toarray(), b) if np.isfinite(found.matrix.data).all() else None
