"""A rough cost of graphs, for the rules that trade one kind of work for another.

The unit is a quarter of an exponential, as a kernel computes it. Only ratios matter.
"""

from collections import Counter
from collections.abc import Iterator
from math import prod

import pytensor.scalar as ps
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.linalg.solvers.psd import CholeskySolve
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.special import LogSoftmax, LogSumExp, Softmax
from pytensor.tensor.subtensor import AdvancedIncSubtensor, AdvancedSubtensor

from shape_infer.facts.data import number_of
from shape_infer.facts.traits import Trait, traits_of

CHEAP, DIVISION, GATHER, TRANSCENDENTAL, SPECIAL = 0.25, 1.0, 1.5, 4.0, 12.0
#: A function that kernels do not vectorise, but call for each entry.
SCALAR_CALL = 60.0
#: A write to an indexed place, which must wait for the one before.
SCATTER = 6.0
FUSED_CALL, CALL = 4.0, 40.0  # An op that joins a loop; one that starts its own.

_PRICES: dict[float, tuple[type, ...]] = {
    CHEAP: (
        *(ps.Add, ps.Sub, ps.Mul, ps.Neg, ps.Sqr, ps.Abs, ps.Sign, ps.Cast, ps.Switch),
        *(ps.Second, ps.Identity, ps.Maximum, ps.Minimum, ps.Clip, ps.Floor, ps.Ceil),
        *(ps.Trunc, ps.AND, ps.OR, ps.XOR, ps.Invert),
        *(ps.LogicalComparison, ps.FixedLogicalComparison),
    ),
    DIVISION: (ps.TrueDiv, ps.Reciprocal, ps.Sqrt, ps.IntDiv, ps.Mod),
    TRANSCENDENTAL: (ps.Exp, ps.Expm1, ps.Sigmoid, ps.Tanh, ps.Sin, ps.Cos),
    1.5 * TRANSCENDENTAL: (ps.Log, ps.Log1p, ps.Softplus),
    SPECIAL: (ps.Erf, ps.Erfc, ps.Erfcx),
    2 * SPECIAL: (ps.GammaLn, ps.Psi, ps.Pow, ps.Log1mexp),
}
#: For one entry, by the class of a scalar op. An op of our own adds its line.
SCALAR_COSTS = {kind: price for price, kinds in _PRICES.items() for kind in kinds}


def cost_per_entry(node: Apply) -> float:
    """Return the cost of one entry of an elementwise op."""
    op = node.op.scalar_op
    if isinstance(op, ps.Pow) and number_of(node.inputs[1]) in (2, -1, 0.5, -0.5, -2):
        return DIVISION
    if isinstance(op, ps.Composite):  # Before fusion, only a power by multiplying.
        return CHEAP * len(op.fgraph.apply_nodes)
    kinds = (kind for kind in type(op).__mro__ if kind in SCALAR_COSTS)
    return next(map(SCALAR_COSTS.__getitem__, kinds), SCALAR_CALL)


def node_cost(node: Apply, unknown_size: int = 1000) -> float:
    """Return the cost of a node, in which a tensor of unknown size has so many entries."""

    def size(x: Variable) -> int:
        shape = getattr(x.type, "shape", ())
        known = prod(length for length in shape if length is not None)
        return max(known, unknown_size) if None in shape else known

    op, out, traits = node.op, node.outputs[0], traits_of(node.op)
    if Trait.FREE in traits:
        return 0
    if isinstance(op, Elemwise):
        return FUSED_CALL + cost_per_entry(node) * size(out)
    largest = max(map(size, [out, *node.inputs]))
    if isinstance(op, Dot):
        columns = out.type.shape[1] or 1
        return CALL + CHEAP * (size(node.inputs[0]) * columns + size(out))
    if isinstance(op, Blockwise):
        # Matrix work grows with the side of the matrix, and a factorisation also with
        # its entries. Solving with a factor grows with those of the result alone.
        side = (*node.inputs[0].type.shape[-1:], 1)[0] or 1
        is_product = isinstance(op.core_op, Dot | SolveTriangular | CholeskySolve)
        work = side * (size(out) if is_product else largest)
        return CALL + max(2 * DIVISION * largest, CHEAP * work)
    if isinstance(op, CAReduce):
        return CALL + CHEAP * largest
    if Trait.ELEMENTWISE in traits or isinstance(op, Softmax | LogSoftmax | LogSumExp):
        return CALL + 2 * TRANSCENDENTAL * largest
    if isinstance(op, AdvancedIncSubtensor):
        places = max(map(size, node.inputs[2:]))
        return (
            CALL
            + SCATTER * places
            + 2 * CHEAP * size(node.inputs[1])
            + DIVISION * size(out)
        )
    each = GATHER if isinstance(op, AdvancedSubtensor) else DIVISION
    return CALL + each * size(out)


class Change:
    """The nodes that come and go if `new` takes the place of `old`."""

    def __init__(self, fgraph: FunctionGraph, old: Variable, new: Variable) -> None:
        self.added: dict[Apply, None] = {}
        reused, stack = set(), [new]
        while stack:
            node = stack.pop().owner
            if node in fgraph.apply_nodes:
                reused.add(node)
            elif node is not None and node not in self.added:
                self.added[node] = None
                stack += node.inputs
        self.removed = list(own_nodes(fgraph, old, reused))

    @property
    def keeps_checks(self) -> bool:
        lost, kept = (
            {c for n in nodes if isinstance(n.op, CheckAndRaise) for c in n.inputs[1:]}
            for nodes in (self.removed, self.added)
        )
        return lost <= kept

    def costs(self, unknown_size: int) -> tuple[float, float]:
        """Return the cost of what goes and of what comes."""
        before, after = (
            sum(node_cost(node, unknown_size) for node in nodes)
            for nodes in (self.removed, self.added)
        )
        return before, after


def own_nodes(fgraph: FunctionGraph, x: Variable, kept: set[Apply]) -> Iterator[Apply]:
    """Yield the nodes that only `x` needs, apart from `kept` and what they need."""
    stack, lost_uses = [x.owner], Counter[Apply]()
    while stack:
        yield (node := stack.pop())
        for source in (v.owner for v in node.inputs if v.owner is not None):
            lost_uses[source] += 1
            uses = sum(len(fgraph.clients[out]) for out in source.outputs)
            if lost_uses[source] == uses and source not in kept:
                stack.append(source)
