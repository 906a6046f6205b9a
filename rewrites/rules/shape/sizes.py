"""Shape arithmetic, reshapes and static types."""

from copy import copy

import pytensor.tensor as pt
from pytensor.compile.builders import SymbolicOp
from pytensor.graph import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import Subtensor
from pytensor.tensor.type_other import NoneTypeT

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from rewrites.rules.shape.alloc import same_shape
from shape_infer.sizes import eq


@rule(Shape, Shape_i)
def simplest_shape(node: Apply, facts: Evidence) -> Variable | None:
    """x.shape -> its simplest expression, which does not compute x."""
    [x], is_whole = node.inputs, isinstance(node.op, Shape)
    lengths = facts.shape(x) if is_whole else [facts.shape(x)[node.op.i]]
    if not is_whole and x in facts.sources(lengths[0]):
        return None
    variables = [facts.variable(n) for n in lengths]
    return pt.as_tensor(variables, dtype="int64") if is_whole else variables[0]


@rule(Elemwise, CAReduce, Subtensor)
def known_integer(node: Apply, facts: Evidence) -> Variable | None:
    """Integer arithmetic or a test on lengths -> a constant, or one length."""
    out = node.outputs[0]
    if len(node.outputs) > 1 or out.type.ndim or (value := facts.value(out)) is None:
        return None
    if isinstance(value, int):
        return pt.constant(value, dtype=out.type.dtype)
    return facts.length_called(value) if out.type.dtype == "int64" else None


@rule(Reshape)
def useless_reshape(node: Apply, facts: Evidence) -> Variable | None:
    """reshape(x, shape) -> x, where x has that shape, other reshapes between or not."""
    [out], x = node.outputs, node.inputs[0]
    candidates = [x, *x.owner.inputs[:1]] if isinstance(x.owner_op, Reshape) else [x]
    candidates = [x for x in candidates if x.type.ndim == out.type.ndim]
    if not candidates:
        return None
    proved = (x for x in candidates if facts.proves(same_shape(x, out, facts)))
    x = next(proved, candidates[0])
    facts.require(same_shape(x, out, facts))
    return x


@rule(SpecifyShape)
def useless_specify_shape(node: Apply, facts: Evidence) -> Variable | None:
    """specify_shape(x, shape) -> x, where that is proved and tells the type nothing."""
    x, *stated = node.inputs
    if not node.outputs[0].type.is_super(x.type):
        return None
    for length, wanted in zip(facts.shape(x), stated, strict=True):
        if not isinstance(wanted.type, NoneTypeT):
            facts.require(eq(length, facts.value(wanted)))
    return x


@rule(stages=[Stage.LATE])
def known_lengths(node: Apply, facts: Evidence) -> list[Variable] | None:
    """A length that is proved to be a constant enters the static type."""
    types = [_most_static(out, facts) for out in node.outputs]
    if types == [out.type for out in node.outputs]:
        return None
    clients = [
        client for out in node.outputs for client, _ in facts.fgraph.clients[out]
    ]
    is_last = facts.fgraph.apply_nodes.isdisjoint(clients)
    if isinstance(node.op, SymbolicOp) or (
        isinstance(node.op, Elemwise) and not is_last
    ):
        # Fusion builds these again from their inputs, so it must find the lengths there.
        rebuilt = node.op(*node.inputs, return_list=True)
        pairs = list(zip(node.outputs, rebuilt, strict=True))
        is_better = any(old.type != new.type for old, new in pairs)
        is_valid = all(old.type.is_super(new.type) for old, new in pairs)
        return rebuilt if is_better and is_valid else None
    if isinstance(node.op, HasInnerGraph):
        return None
    outputs = [kind(out.name) for kind, out in zip(types, node.outputs, strict=True)]
    for old, new in zip(node.outputs, outputs, strict=True):
        new.tag = copy(old.tag)
    return Apply(node.op, node.inputs, outputs).outputs


def _most_static(variable: Variable, facts: Evidence) -> pt.TensorType:
    kind = variable.type
    if type(kind) is not pt.TensorType or None not in kind.shape:
        return kind
    lengths = zip(kind.shape, facts.shape(variable), strict=True)
    return kind.clone(
        shape=[n if m is None and isinstance(n, int) else m for m, n in lengths]
    )
