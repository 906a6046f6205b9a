"""Products with a constant matrix that is mostly zeros, as gathers and scatters."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.math import Dot

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, constant, total
from rewrites.engine.rule import Stage, rule
from rewrites.rules.linalg.designs_matching import SparseProduct, design_product
from rewrites.rules.linalg.designs_storage import (
    SPARE,
    Band,
    Slots,
    cheapest_storage,
    narrow,
)
from shape_infer.sizes import eq

LEAST_ENTRIES = 2048
DENSE_COLUMN = 0.25  # A column that is fuller than this stays in a dense block.
NARROW = 32  # So few dense columns cost a quarter as much, and JAX gathers more slowly.


@rule(Dot, SparseProduct, stages=[Stage.STABLE])
def indicators_as_index(node: Apply, facts: Evidence) -> Variable | None:
    """X @ b -> b[index] + a few dense columns, which the rules on data can group."""
    return _by_parts(node, facts, only_indicators=True)


@rule(Dot, SparseProduct, stages=[Stage.BEFORE_GRADIENT])
def skip_zeros_of_design(node: Apply, facts: Evidence) -> Variable | None:
    """X @ b from the entries of X that are not 0, in one loop with its gradient."""
    return _by_parts(node, facts)


@rule(Dot, SparseProduct, stages=[Stage.LATE], tags=["numba"], opt_in=True)
def skip_zeros_in_kernels(node: Apply, facts: Evidence) -> Variable | None:
    """The same in any graph for numba. Other backends gather too slowly for it."""
    return _by_parts(node, facts)


def _by_parts(
    node: Apply, facts: Evidence, only_indicators: bool = False
) -> Variable | None:
    if node.out.dtype not in FLOATS or (found := design_product(node, facts)) is None:
        return None
    matrix, b = found.matrix, found.coefficients
    is_dense, is_wide = (
        isinstance(matrix, np.ndarray),
        matrix.shape[0] < matrix.shape[1],
    )
    tall, dtype = matrix.T if is_wide else matrix, node.out.dtype
    (n, k), width = tall.shape, 1 if b.ndim == 1 else facts.shape(b)[1]
    if not isinstance(width, int) or (
        is_dense and _is_plainly_dense(tall, only_indicators)
    ):
        return None
    if not (n and k) or (only_indicators and is_wide):
        return None
    facts.require(eq(facts.shape(b)[0], matrix.shape[1]))

    from scipy.sparse import csr_array

    sparse = csr_array(tall, dtype=dtype, copy=True)
    sparse.sum_duplicates()
    # Only a dense matrix multiplies its zeros by coefficients that may be infinite.
    least = DENSE_COLUMN * n if is_dense else n - 1
    is_full = np.bincount(sparse.indices, minlength=k) > least
    block = sparse[:, is_full].toarray(order="F")
    rest = _without(sparse, is_full)
    if not rest.nnz or (only_indicators and np.diff(rest.indptr).max() > 1):
        return None
    cost, parts = cheapest_storage(rest, may_hold_zeros=is_dense)
    if is_dense:
        saved = n * (k - is_full.sum()) * max(width / 3, 1) / (4 if k <= NARROW else 1)
        facts.worth(cost * width < 0.7 * saved, "few enough entries are not 0")

    b = pt.specify_shape(b.astype(dtype), (matrix.shape[1], width)[: b.ndim])
    columns = narrow(np.flatnonzero(is_full)) if block.size else None
    terms = [_times(part, b, len_out=matrix.shape[0], turned=is_wide) for part in parts]
    if columns is not None and is_wide:
        terms.append(_scattered(constant(block.T) @ b, columns, k))
    elif columns is not None:
        terms.append(constant(block) @ b[columns])
    return found.restored(total(terms))


def _is_plainly_dense(tall: np.ndarray, only_indicators: bool) -> bool:
    """From a few rows, since this is asked of every constant matrix."""
    if tall.size < LEAST_ENTRIES:
        return True
    filled = tall[:: len(tall) // 64 + 1] != 0
    share = filled.mean(axis=0)
    in_rare_columns = filled[:, share < DENSE_COLUMN / 2].sum(axis=1).max()
    return share.min() > 2 * DENSE_COLUMN or (only_indicators and in_rare_columns > 1)


def _without(sparse: Any, columns: np.ndarray) -> Any:
    """The same shape, with no entries in these columns. Stored zeros stay."""
    kept = ~columns[sparse.indices]
    starts = np.r_[0, np.cumsum(kept)][sparse.indptr]
    return type(sparse)((sparse.data[kept], sparse.indices[kept], starts), sparse.shape)


def _times(part: Slots | Band, b: Variable, len_out: int, turned: bool) -> Variable:
    if isinstance(part, Band):
        return _band_times(part, b, len_out, turned)
    values, rows, columns = part.turned() if turned else part
    if len(values) == 1:
        values = values.ravel()
        rows, columns = (None if x is None else x.ravel() for x in (rows, columns))
    terms = _scaled(values, b if columns is None else _gathered(b, columns), b.ndim)
    if values.ndim == 2 and (rows is None or rows.ndim == 1):
        terms = terms.sum(axis=0)
    return terms if rows is None else _scattered(terms, rows, len_out)


def _band_times(band: Band, b: Variable, len_out: int, turned: bool) -> Variable:
    """Through a small table of all windows, whose rows a kernel moves as vectors."""
    values, windows, starts = band
    if not turned:
        return _scaled(values, b[windows][starts], b.ndim).sum(axis=1)
    terms = _scaled(values, b[:, None], b.ndim)
    return _scattered(_scattered(terms, starts, len(windows)), windows, len_out)


def _scaled(values: np.ndarray, x: Variable, ndim: int) -> Variable:
    shape = values.shape + (1,) * (ndim - 1)
    if (values == 1).all():
        return pt.broadcast_to(x, values.shape + x.type.shape[x.ndim - ndim + 1 :])
    return constant(values.reshape(shape)) * x


def _gathered(b: Variable, index: np.ndarray) -> Variable:
    if index.max() >= b.type.shape[0]:
        b = pt.concatenate([b, pt.zeros((SPARE, *b.type.shape[1:]), b.dtype)])
    return b[index]


def _scattered(terms: Variable, index: np.ndarray, length: int) -> Variable:
    room = pt.zeros(
        (max(length, int(index.max()) + 1), *terms.type.shape[index.ndim :]),
        terms.dtype,
    )
    return room[index].inc(terms)[:length]
