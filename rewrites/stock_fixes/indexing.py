"""Index arrays that name an entry twice, where the last write wins, or name none."""

from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    indices_from_subtensor,
)

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from rewrites.guard.indexing import with_indices
from rewrites.stock_fixes.wrapping import corrects, new_nodes
from shape_infer import IndexRangeError, facts_of
from shape_infer.upstream import are_indices_unique, props, sum_grad_over_broadcast


def may_overwrite(node: Apply, fgraph: FunctionGraph | None = None) -> bool:
    """Say whether a node writes values of which some may be lost to later ones."""
    op = node.op
    if not isinstance(op, AdvancedIncSubtensor):
        return False
    index = indices_from_subtensor(node.inputs[2:], op.idx_list)
    is_overwriting = op.set_instead_of_inc or op.ignore_duplicates
    if not is_overwriting:
        return False
    return _mixes_masks(node) or not are_indices_unique(index, fgraph)


def _mixes_masks(node: Apply) -> bool:
    index = node.inputs[len(node.inputs) - node.op.n_index_vars :]
    dtypes = [x.type.dtype for x in index if x.type.ndim]
    return len(dtypes) > 1 and "bool" in dtypes


@rule(AdvancedSubtensor, AdvancedIncSubtensor, stages=[Stage.EARLY], tags=["stock_fix"])
def mask_as_positions(node: Apply, facts: Evidence) -> Variable | None:
    """x[mask, i] -> x[nonzero(mask), i]: stock takes a constant mask for positions."""
    if not _mixes_masks(node):
        return None
    inputs, start = list(node.inputs), len(node.inputs) - node.op.n_index_vars
    inputs[start:] = [
        x.nonzero() if x.type.dtype == "bool" else x for x in inputs[start:]
    ]
    op, inputs = with_indices(node.op, inputs)
    return op(*inputs)


class LastWriteWins(AdvancedIncSubtensor):
    """`AdvancedIncSubtensor` whose gradient is 0 for the values that are overwritten."""

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        gradients = super().pullback(inputs, outputs, cotangents)
        x, y, *index = inputs
        if x.type.dtype[0] != "f":
            return gradients
        read = AdvancedSubtensor(self.idx_list)
        write = AdvancedIncSubtensor(self.idx_list, set_instead_of_inc=True)
        region = read(cotangents[0], *index)
        turn = pt.arange(region.size).reshape(tuple(region.shape))
        turn = pt.specify_shape(turn, region.type.shape)
        last = read(write(pt.zeros_like(x, dtype="int64"), turn, *index), *index)
        gradients[1] = sum_grad_over_broadcast(
            y, pt.switch(pt.eq(last, turn), region, 0)
        )
        return gradients


def with_right_gradient(node: Apply, fgraph: FunctionGraph | None = None) -> Any:
    """Return the op to differentiate in place of a node's, or None if that will do."""
    if type(node.op) is not AdvancedIncSubtensor or not may_overwrite(node, fgraph):
        return None
    return LastWriteWins(**props(node.op))


@rule(AdvancedIncSubtensor, stages=[Stage.STABLE], tags=["stock_fix"])
def differentiable_overwrite(node: Apply, facts: Evidence) -> Variable | None:
    """x[i].set(y) -> the same, with a gradient that is right where `i` repeats."""
    is_final = not facts.may_be_differentiated
    op = None if is_final else with_right_gradient(node, facts.fgraph)
    return op and op(*node.inputs)


@rule(AdvancedIncSubtensor, tags=["stock_fix"])
def increment_of_full_rank(node: Apply, facts: Evidence) -> Variable | None:
    """x[i].inc(y) -> x[i].inc(y[None]): `np.add.at` misreads a vector it broadcasts."""
    x, y, *index = node.inputs
    if node.op.set_instead_of_inc or (x.type.ndim, y.type.ndim, len(index)) != (
        1,
        1,
        1,
    ):
        return None
    rank = index[0].type.ndim
    return node.op(x, pt.atleast_Nd(y, n=rank), *index) if rank > 1 else None


@corrects("local_read_of_write_same_indices")
def read_back_without_repeats(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """``x[i].set(y)[i]`` is `y` only if `i` names no entry twice."""
    return None if may_overwrite(node.inputs[0].owner, facts.fgraph) else proposed


@corrects("local_write_of_write_same_indices")
def merge_writes_without_repeats(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """The merged write would count each repeat, where one of the two ignores them."""
    writes = [node, node.inputs[0].owner]
    ignores = any(getattr(write.op, "ignore_duplicates", False) for write in writes)
    is_lossy = ignores and any(may_overwrite(write, facts.fgraph) for write in writes)
    return None if is_lossy else proposed


@corrects("local_set_to_inc_subtensor")
def increment_by_one_term(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """Of ``x[i].set(x[i] + a + b)`` it keeps `a` alone."""
    return proposed if len(node.inputs[1].owner.inputs) == 2 else None


@corrects(
    "local_advanced_subtensor_of_dot",
    "local_subtensor_of_alloc",
    "local_subtensor_of_batch_dims",
)
def spare_unread_indices(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """An index may be out of range if it is broadcast against an empty one, but not alone."""
    if not isinstance(node.op, AdvancedSubtensor | AdvancedIncSubtensor):
        return proposed
    index = node.inputs[len(node.inputs) - node.op.n_index_vars :]
    arrays = [x for x in index if x.type.ndim]
    if len({x.type.broadcastable for x in arrays}) < 2 or all(
        facts.proves(n > 0) for x in arrays for n in facts.shape(x)
    ):
        return proposed
    inference = facts_of(facts.fgraph).inference
    for new in new_nodes(proposed, facts):
        inference.known(new.outputs[0])
        for each in inference.obligations[new]:
            if each.error is IndexRangeError:
                facts.require(each.sufficient | each.claim)
    return proposed
