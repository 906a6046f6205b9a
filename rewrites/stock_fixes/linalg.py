"""Stock rewrites that take the blocks of a square matrix to be square."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.linalg.summary import Det
from pytensor.tensor.rewriting.linalg.utils import strip_left_expand_dims_and_transpose

from rewrites.engine.evidence import Evidence
from rewrites.engine.inner_graphs import core_op
from rewrites.stock_fixes.wrapping import corrects, new_nodes
from shape_infer.sizes import Claim, all_of, eq


def _blocks(node: Apply) -> list[Variable]:
    return strip_left_expand_dims_and_transpose(node.inputs[0])[0].owner.inputs


def _are_square(node: Apply, facts: Evidence) -> Claim:
    return all_of(eq(*facts.shape(block)[-2:]) for block in _blocks(node))


@corrects("diag_of_blockdiag", "diag_of_kronecker")
def main_diagonal_of_matrix(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """These ignore the diagonal's offset and axes, and any batch."""
    op, rank = node.op, node.inputs[0].type.ndim
    is_main = (op.offset, op.axis1, op.axis2) == (0, rank - 2, rank - 1)
    return (
        proposed if is_main and all(b.type.ndim == 2 for b in _blocks(node)) else None
    )


@corrects("diag_of_blockdiag")
def diagonal_of_square_blocks(node: Apply, proposed: Any, facts: Evidence) -> Any:
    facts.require(_are_square(node, facts))
    return proposed


@corrects("diag_of_kronecker")
def diagonal_of_any_factors(node: Apply, proposed: Any, facts: Evidence) -> Any:
    if facts.proves(_are_square(node, facts)):
        return proposed
    (a, b), [out] = _blocks(node), node.outputs
    k = pt.arange(facts.variable(facts.shape(out)[-1]))
    p, q = (pt.maximum(n, 1) for n in b.shape)
    return [pt.atleast_Nd(a[k // p, k // q] * b[k % p, k % q], n=out.type.ndim)]


@corrects("local_extract_diag_lift")
def diagonal_axis_last(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """It leaves the diagonal where indexing puts it, but a diagonal is the last axis."""
    first, second = node.op.axis1, node.op.axis2
    return [pt.moveaxis(proposed[0], first if second == first + 1 else 0, -1)]


@corrects("det_of_blockdiag", "det_of_kronecker")
def determinant_of_any_blocks(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """A square matrix with a block that is not square is singular, or else empty."""
    if facts.proves(_are_square(node, facts)):
        return proposed
    blocks, [out] = _blocks(node), node.outputs
    for new in new_nodes(proposed, facts):
        if isinstance(core_op(new), Det):
            k = pt.minimum(*tuple(new.inputs[0].shape)[-2:])
            new.inputs[0] = new.inputs[0][..., :k, :k]
    are_square = pt.all([pt.eq(*tuple(block.shape)[-2:]) for block in blocks])
    is_empty = pt.eq(facts.variable(facts.shape(node.inputs[0])[-1]), 0)
    result = pt.switch(are_square & ~is_empty, proposed[0], is_empty)
    return [result.astype(out.type.dtype)]
