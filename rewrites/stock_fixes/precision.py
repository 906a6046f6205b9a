"""Precision that stock's Python code of a fused op loses."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.rewriting.basic import get_active_mode
from pytensor.link.basic import JITLinker

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule


@rule(pt.reciprocal, stages=[Stage.LATE], tags=["stock_fix"])
def reciprocal_in_full_precision(node: Apply, facts: Evidence) -> Variable | None:
    """reciprocal(x) -> 1 / x: fused and run in Python, stock's is only single precision."""
    [x], [out] = node.inputs, node.outputs
    if out.type.dtype != "float64":
        return None
    if isinstance(get_active_mode(facts.fgraph).linker, JITLinker):
        return None
    return np.float64(1) / x
