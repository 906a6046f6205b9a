"""Where PyTensor's Python code is itself wrong, and so cannot serve to judge a rewrite."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.tensor.subtensor import AdvancedIncSubtensor

from rewrites.engine.inner_graphs import replace_op
from shape_infer.upstream import props


class _Scatter(AdvancedIncSubtensor):
    """Broadcasts the value first. Python may refuse to, and ``np.add.at`` misreads it."""

    def perform(self, node: Apply, inputs: list[Any], outputs: Any) -> None:
        x, y, *index = inputs
        if self.idx_list == (0,):
            y = np.broadcast_to(y, x[index[0]].shape).copy()
        super().perform(node, [x, y, *index], outputs)


def as_meant(outputs: Sequence[Variable]) -> list[Variable]:
    """Return a copy of a graph that Python evaluates to what it means."""
    fgraph = FunctionGraph(outputs=outputs, clone=True, copy_inputs=False)
    for node in fgraph.toposort():
        if type(node.op) is AdvancedIncSubtensor:
            replace_op(fgraph, node, _Scatter(**props(node.op)), "verify")
    return fgraph.outputs
