"""What the analyses of slopes need to know about each op."""

from math import inf

import pytensor.scalar as ps
from pytensor.graph import Apply, Variable
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.signal.conv import AbstractConvolveNd
from pytensor.tensor.sort import SortOp
from pytensor.tensor.special import LogSoftmax, LogSumExp, Softmax, XLog1PY, XLogY
from pytensor.tensor.subtensor import AdvancedIncSubtensor, IncSubtensor
from pytensor.tensor.type import DenseTensorType, discrete_dtypes

from rewrites.slopes.hold import Hold, HoldUnlessFinite
from shape_infer.facts.traits import Trait, traits_of

#: By operand, the values that fix an op's result whatever the others are. `inf` stands
#: for both signs. An op of our own adds its line.
ABSORBING: dict[type, dict[int | None, tuple[float, ...]]] = {
    ps.Add: {None: (inf,)},
    ps.Sub: {None: (inf,)},
    ps.Mul: {None: (0, inf)},
    ps.TrueDiv: {None: (0, inf)},
    ps.Pow: {0: (0, 1, inf), 1: (0,)},
    XLogY: {0: (0,), 1: (0, 1, inf)},
    XLog1PY: {0: (0,), 1: (-1, 0, inf)},
    ps.GammaInc: {1: (0, inf)},
    ps.GammaIncC: {1: (0, inf)},
    ps.BetaInc: {2: (0, 1)},
}
BROADCASTS = {ps.Second, Hold, HoldUnlessFinite}
#: Each of their values holds over a stretch. A sign is 0 at one point only.
STEPS = {
    *(ps.Floor, ps.Ceil, ps.Trunc, ps.IntDiv),
    *(ps.RoundHalfToEven, ps.RoundHalfAwayFromZero),
}


def kind_of(node: Apply) -> type | None:
    """Return the class of an elementwise op, or that of its scalar op."""
    if Trait.ELEMENTWISE not in traits_of(node.op) or len(node.outputs) > 1:
        return None
    return type(getattr(node.op, "scalar_op", node.op))


def has_slope(x: Variable) -> bool:
    return getattr(x.type, "dtype", None) not in discrete_dtypes


def is_real_tensor(x: Variable) -> bool:
    return isinstance(x.type, DenseTensorType) and x.type.dtype.startswith("float")


def summed_inputs(node: Apply) -> int:
    """Return how many of the first inputs a node only copies or adds up, or 0."""
    op, traits = node.op, traits_of(node.op)
    if Trait.JOINS in traits:
        return len(node.inputs)
    if Trait.PASSES_ON in traits:
        return len(node.outputs)
    if isinstance(op, IncSubtensor | AdvancedIncSubtensor):
        return 2
    adds = isinstance(op, Sum) or (isinstance(op, CumOp) and op.mode == "add")
    return int(adds or (Trait.SELECTS in traits and not isinstance(op, SortOp)))


def is_bilinear(node: Apply) -> bool:
    """Say whether a node sums products of the entries of its first two inputs."""
    op = node.op.core_op if isinstance(node.op, Blockwise) else node.op
    return isinstance(op, Dot | AbstractConvolveNd)


def mixed_axes(node: Apply) -> tuple[int, ...] | None:
    """Return the axes along which a reduction or a softmax mixes entries."""
    if not isinstance(node.op, CAReduce | LogSumExp | Softmax | LogSoftmax):
        return None
    axes = range(ndim := node.inputs[0].type.ndim)
    return tuple(axes if node.op.axis is None else (a % ndim for a in node.op.axis))
