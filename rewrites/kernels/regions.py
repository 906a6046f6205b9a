"""Cut a graph into the regions that become kernels."""

import math
from collections import defaultdict
from collections.abc import Iterator

from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor

from rewrites.guard.stretch import Stretch
from rewrites.kernels.lowering import can_lower

MAX_INPUTS = 800  # numba takes at most 1,000 arguments.
SMALL = 1024  # Entries that are cheap to copy or to pass from kernel to kernel.


def find_regions(fgraph: FunctionGraph) -> Iterator[list[Apply]]:
    """Yield lists of nodes in an order in which each can be replaced by one node."""
    nodes = fgraph.toposort()
    fusible = _fusible(fgraph, nodes)
    regions = defaultdict(list)
    for node, stage in _stages(nodes, fusible).items():
        if node in fusible:
            regions[stage].append(node)
    for stage in sorted(regions):
        for region in _within_limits(regions[stage]):
            if not all(map(_is_free, region)):
                yield region


def is_large(var: Variable, limit: int = SMALL) -> bool:
    shape = getattr(var.type, "shape", ())
    return None in shape or math.prod(shape) > limit


def _is_free(node: Apply) -> bool:
    """Say whether PyTensor runs a node without touching any entry."""
    measures = Shape | Shape_i | ScalarFromTensor | TensorFromScalar
    return bool(node.op.view_map) or isinstance(node.op, measures)


def _updates_large_tensor(node: Apply) -> bool:
    if not isinstance(node.op, IncSubtensor | AdvancedIncSubtensor):
        return False
    return is_large(node.inputs[0]) and not isinstance(node.inputs[0], Constant)


def _fusible(fgraph: FunctionGraph, nodes: list[Apply]) -> set[Apply]:
    fusible: set[Apply] = set()
    in_place: set[Apply | None] = {None}
    for node in nodes:
        if _updates_large_tensor(node) and node.inputs[0].owner in in_place:
            in_place.add(node)  # PyTensor may spare the copy that a kernel must make.
        elif can_lower(node):
            fusible.add(node)
    for node in reversed(nodes):
        # Outside of a kernel this is a view, which a kernel would have to write out.
        if isinstance(node.op, Stretch) and not all(
            user in fusible for user, _ in fgraph.clients[node.outputs[0]]
        ):
            fusible.discard(node)
    return fusible


def _stages(nodes: list[Apply], fusible: set[Apply]) -> dict[Apply, int]:
    """Number the nodes so that every path through a stock node leaves its stage.

    Work on large tensors starts as late as it can and then goes on as early as it
    can, so that few of them have to pass between kernels.
    """
    latest = dict.fromkeys(nodes, 0)
    for node in reversed(nodes):
        for producer in _producers(node):
            gap = producer not in fusible
            latest[producer] = min(latest[producer], latest[node] - gap)
    first = min((latest[node] for node in nodes if node in fusible), default=0)

    stages: dict[Apply, int] = {}
    under_way: set[Apply] = set()
    for node in nodes:
        producers = _producers(node)
        floor = first if node in fusible else -len(nodes)
        stages[node] = max(
            [floor, *(stages[p] + (p not in fusible) for p in producers)]
        )
        if node in fusible and any(map(is_large, node.outputs)):
            if not under_way.intersection(producers):
                stages[node] = latest[node]
            under_way.add(node)
    return stages


def _producers(node: Apply) -> list[Apply]:
    return [var.owner for var in node.inputs if var.owner]


def _within_limits(nodes: list[Apply]) -> Iterator[list[Apply]]:
    """Cut a region where it would take too many inputs."""
    region: dict[Apply, None] = {}
    inputs: set[Variable] = set()
    for node in nodes:
        own = {var for var in node.inputs if not isinstance(var, Constant)}
        if (
            len(inputs) + sum(var.owner not in region for var in own - inputs)
            > MAX_INPUTS
        ):
            yield list(region)
            region, inputs = {}, set()
            if len(own) > MAX_INPUTS:
                continue
        inputs.update(var for var in own if var.owner not in region)
        region[node] = None
    yield list(region)
