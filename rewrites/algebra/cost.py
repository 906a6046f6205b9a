"""A rough cost of graphs, for the rules that trade one kind of work for another.

The unit is about a nanosecond of compiled code. Only ratios matter.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from math import prod

import pytensor.scalar as ps
from pytensor.gradient import DisconnectedGrad
from pytensor.graph.basic import Apply, Variable
from pytensor.graph.fg import FunctionGraph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, ScalarFromTensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.special import (
    LogAddExp,
    LogSoftmax,
    LogSumExp,
    Softmax,
    XLog1PY,
    XLogY,
)
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor

from rewrites.algebra.match import number_of

CHEAP, DIVISION, GATHER, TRANSCENDENTAL, SPECIAL = 0.25, 1.0, 1.5, 4.0, 30.0
FUSED_CALL, CALL = 4.0, 40.0  # An op that joins a loop; one that starts its own.
# A replacement must save this share, which also makes rewriting end.
LEAST_SAVING = 0.05
FREE = (Alloc, CheckAndRaise, DimShuffle, DisconnectedGrad, ScalarFromTensor, Subtensor)

_SCALAR_COSTS: list[tuple[tuple[type, ...], float]] = [
    ((ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Sqr, ps.Abs, ps.Sign, ps.Cast), CHEAP),
    ((ps.Switch, ps.Second, ps.Identity, ps.Maximum, ps.Minimum, ps.Clip), CHEAP),
    ((ps.LogicalComparison, ps.FixedLogicalComparison), CHEAP),
    ((ps.AND, ps.OR, ps.XOR, ps.Invert, ps.Floor, ps.Ceil, ps.Trunc), CHEAP),
    ((ps.TrueDiv, ps.Reciprocal, ps.Sqrt, ps.IntDiv, ps.Mod), DIVISION),
    ((ps.Exp, ps.Expm1, ps.Log, ps.Log1p, ps.Sigmoid, ps.Softplus), TRANSCENDENTAL),
]


def cost_per_entry(node: Apply) -> float:
    """Return the cost of one entry of an elementwise op."""
    op = node.op.scalar_op
    if isinstance(op, ps.Pow) and number_of(node.inputs[1]) in (2, -1, 0.5, -0.5, -2):
        return DIVISION
    return next((c for kinds, c in _SCALAR_COSTS if isinstance(op, kinds)), SPECIAL)


def _cost(node: Apply, unknown_size: int) -> float:
    def size(x: Variable) -> int:
        shape = getattr(x.type, "shape", ())
        known = prod(length for length in shape if length is not None)
        return max(known, unknown_size) if None in shape else known

    op, out = node.op, node.outputs[0]
    if isinstance(op, FREE):
        return 0
    if isinstance(op, Elemwise):
        return FUSED_CALL + cost_per_entry(node) * size(out)
    if isinstance(op, Dot):
        columns = out.type.shape[1] or 1
        return CALL + CHEAP * (size(node.inputs[0]) * columns + size(out))
    if isinstance(op, Blockwise):
        return CALL + 2 * DIVISION * max(map(size, [out, *node.inputs]))
    if isinstance(op, CAReduce):
        return CALL + CHEAP * size(node.inputs[0])
    if isinstance(op, Softmax | LogSoftmax | LogSumExp | LogAddExp | XLogY | XLog1PY):
        return CALL + 2 * TRANSCENDENTAL * max(map(size, node.inputs))
    return CALL + (GATHER if isinstance(op, AdvancedSubtensor) else DIVISION) * size(
        out
    )


def saving(
    fgraph: FunctionGraph, old: Variable, new: Variable, rows: int = 1000
) -> float:
    """Return the share of work saved by putting ``new`` in the place of ``old``.

    Work that something else still needs is not saved. Nor is anything saved by losing a
    check. A tensor of unknown size counts as ``rows`` entries.
    """
    if not keeps_checks(fgraph, old, new):
        return 0
    added, removed = _changes(fgraph, old, new)
    before = sum(_cost(node, rows) for node in removed)
    return 1 - sum(_cost(node, rows) for node in added) / max(before, 1)


def keeps_checks(fgraph: FunctionGraph, old: Variable, new: Variable) -> bool:
    """Say whether every assertion survives putting ``new`` in the place of ``old``."""
    added, removed = _changes(fgraph, old, new)
    return _conditions(removed) <= _conditions(added)


def _changes(
    fgraph: FunctionGraph, old: Variable, new: Variable
) -> tuple[list[Apply], list[Apply]]:
    added, reused = _added_nodes(fgraph, new)
    return added, list(_removed_nodes(fgraph, old, reused))


def _conditions(nodes: list[Apply]) -> set[Variable]:
    checks = (node for node in nodes if isinstance(node.op, CheckAndRaise))
    return {condition for node in checks for condition in node.inputs[1:]}


def _added_nodes(
    fgraph: FunctionGraph, new: Variable
) -> tuple[list[Apply], set[Apply]]:
    """Return the nodes of ``new`` that are not in the graph yet, and those they use."""
    added: dict[Apply, None] = {}
    reused, stack = set(), [new]
    while stack:
        node = stack.pop().owner
        if node in fgraph.apply_nodes:
            reused.add(node)
        elif node is not None and node not in added:
            added[node] = None
            stack += node.inputs
    return list(added), reused


def own_nodes(fgraph: FunctionGraph, x: Variable, at_most: int) -> int:
    """Count the nodes that only ``x`` needs."""
    return sum(1 for _ in islice(_removed_nodes(fgraph, x, set()), at_most))


def _removed_nodes(
    fgraph: FunctionGraph, old: Variable, reused: set[Apply]
) -> Iterator[Apply]:
    stack, lost_uses = [old.owner], Counter[Apply]()
    while stack:
        yield (node := stack.pop())
        for source in (x.owner for x in node.inputs if x.owner is not None):
            lost_uses[source] += 1
            uses = sum(len(fgraph.clients[out]) for out in source.outputs)
            if lost_uses[source] == uses and source not in reused:
                stack.append(source)
