"""The rewrite that replaces regions of a graph with kernels."""

from pytensor.graph import Apply, Constant, FunctionGraph
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter, copy_stack_trace

from rewrites.guard import is_guarded
from rewrites.kernels.lowering import UnsupportedError
from rewrites.kernels.op import Kernel
from rewrites.kernels.regions import find_regions


class FuseKernels(GraphRewriter):
    """Kernels do not check the range of index arrays, so the graph must be guarded."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if is_guarded(fgraph):
            for region in find_regions(fgraph):
                _replace(fgraph, region)


def _replace(fgraph: FunctionGraph, region: list[Apply]) -> None:
    inside = set(region)
    used = dict.fromkeys(var for node in region for var in node.inputs)
    inputs = [v for v in used if v.owner not in inside and not isinstance(v, Constant)]
    outputs = [
        var
        for node in region
        for var in node.outputs
        if any(client not in inside for client, _ in fgraph.clients[var])
    ]
    try:
        kernel = Kernel(FrozenFunctionGraph.from_toposort(inputs, outputs, region))
    except UnsupportedError:
        return  # Each node could be lowered alone, but not beside the others.
    # From the last, so that no replacement has to edit a node of the region.
    pairs = list(zip(outputs, kernel.make_node(*inputs).outputs, strict=True))
    for old, new in reversed(pairs):
        copy_stack_trace(old, new)
        fgraph.replace(old, new, reason="shapeproof_kernels")
