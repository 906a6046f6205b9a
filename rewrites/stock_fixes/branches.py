"""The gradient of an `ifelse`, which stock computes for both branches."""

from collections.abc import Collection, Sequence
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse, ifelse
from pytensor.gradient import DisconnectedType, NullType, disconnected_type
from pytensor.graph import Apply, Constant, Variable, clone_replace
from pytensor.graph.traversal import toposort

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from rewrites.guard import Check
from shape_infer.decide import eager_nodes


def _is_real(x: Variable) -> bool:
    return isinstance(x.type, pt.TensorType) and x.type.dtype.startswith("float")


class Branches(OpFromGraph):
    """An `ifelse` with its branches, whose gradient takes the same branch."""

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[_is_real(x)] * len(node.outputs) for x in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        inner = self.fgraph.unfreeze()
        choice = inner.outputs[0].owner
        if not isinstance(choice.op, IfElse):
            return super().pullback(inputs, outputs, cotangents)
        condition, *values = choice.inputs
        real = list(filter(_is_real, inner.inputs))
        given = {g.type(): g for g in cotangents}
        sides = [
            _pulled_back(branch, real, list(given))
            for branch in (values[: len(outputs)], values[len(outputs) :])
        ]
        gradients = {}
        for x, *pair in zip(real, *sides, strict=True):
            undefined = [g for g in pair if isinstance(g.type, NullType)]
            gradients[x] = undefined[0] if undefined else ifelse(condition, *pair)
        return clone_replace(
            [gradients.get(x, disconnected_type()) for x in inner.inputs],
            given | dict(zip(inner.inputs, inputs, strict=True)),
        )


def _pulled_back(
    values: Sequence[Variable], wrt: list[Variable], cotangents: Sequence[Variable]
) -> list[Variable]:
    known = {
        value.copy(): g
        for value, g in zip(values, cotangents, strict=True)
        if not isinstance(g.type, DisconnectedType)
    }
    gradients = pytensor.grad(
        None,
        wrt,
        known_grads=known,
        disconnected_inputs="ignore",
        null_gradients="return",
    )
    return [
        g if isinstance(g.type, NullType) else g.astype(x.type.dtype)
        for x, g in zip(wrt, gradients, strict=True)
    ]


def lazy_part(choice: Apply, eager: Collection[Apply]) -> list[Apply]:
    """Return an `ifelse`, and the nodes behind it that may not be needed."""
    computed = [out for node in eager if node is not choice for out in node.outputs]
    return list(toposort(choice.outputs, blockers=computed))


def with_lazy_gradient(nodes: Sequence[Apply]) -> list[Variable]:
    """Return the outputs of the last node, an `ifelse`, from one op for all the nodes."""
    made = {out for node in nodes for out in node.outputs}
    stand_ins = {
        x: x.type(x.name)
        for node in nodes
        for x in node.inputs
        if x not in made and not isinstance(x, Constant)
    }
    if not any(map(_is_real, stand_ins)):
        return nodes[-1].outputs
    outputs = clone_replace(nodes[-1].outputs, stand_ins)
    op = Branches(list(stand_ins.values()), outputs, inline=True)
    return op(*stand_ins, return_list=True)


@rule(IfElse, stages=[Stage.BEFORE_GRADIENT], tags=["stock_fix"])
def differentiable_branches(node: Apply, facts: Evidence) -> list[Variable] | None:
    """ifelse(c, a, b) -> the same, with a gradient that skips the other branch's checks."""
    nodes = lazy_part(node, eager_nodes(facts.fgraph.outputs))
    is_checked = any(isinstance(each.op, Check | Branches) for each in nodes)
    return with_lazy_gradient(nodes) if is_checked else None
