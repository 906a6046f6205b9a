"""Stock rewrites that look through an `Alloc` and lose an axis that broadcasts."""

from typing import Any

from pytensor.graph import Apply
from pytensor.tensor.basic import Alloc

from rewrites.engine.evidence import Evidence
from rewrites.rules.shape.alloc import new_unit_axes
from rewrites.stock_fixes.wrapping import corrects


@corrects(
    "local_blockwise_alloc_inputs",
    "local_elemwise_alloc",
    "local_merge_alloc",
    "local_useless_inc_subtensor_alloc",
)
def keep_static_ones(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """``alloc(x, 1)`` broadcasts, though `x`, of unknown length, does not."""
    for variable in node.inputs:
        if isinstance(variable.owner_op, Alloc):
            facts.require(not new_unit_axes(variable.owner))
    return proposed
