"""Put a kernel in the place of a region."""

from pytensor.graph import Apply, Constant, FunctionGraph
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.graph.rewriting.basic import copy_stack_trace

from rewrites.kernels.lowering import UnsupportedError
from rewrites.kernels.op import Kernel


def replace_region(fgraph: FunctionGraph, region: list[Apply]) -> None:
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
    # PyTensor drops the region from its end, and searches lists of users from their start.
    for var in used:
        fgraph.clients[var].reverse()
    # From the last, so that no replacement has to edit a node of the region.
    pairs = list(zip(outputs, kernel.make_node(*inputs).outputs, strict=True))
    for old, new in reversed(pairs):
        copy_stack_trace(old, new)
        fgraph.replace(old, new, reason="shapeproof_kernels")
