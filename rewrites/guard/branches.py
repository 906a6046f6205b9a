"""Keeping a check inside its branch of an `ifelse`."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import pytensor.scalar as ps
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.graph.features import Feature
from pytensor.graph.rewriting.basic import GraphRewriter, get_active_mode
from pytensor.graph.traversal import toposort
from pytensor.graph.utils import InconsistencyError
from pytensor.link.basic import JITLinker
from pytensor.tensor.elemwise import Elemwise

from rewrites.guard.ops import After, Check, Wait
from shape_infer.decide import eager_nodes
from shape_infer.upstream import feature_of


class SeparateBranches(GraphRewriter):
    """Gives each branch that holds a check its own copy of its nodes.

    numba and JAX compute beforehand whatever two branches share, as a function's and
    its gradient's do, and fusion joins the nodes that share an input. A check would
    then refuse a call that does not take its branch.
    """

    def apply(self, fgraph: FunctionGraph) -> None:
        regions: list[tuple[list[Variable], set[Apply]]] = [(fgraph.outputs, set())]
        marks = map(ps.constant, count())
        while regions:
            values, outside = regions.pop()
            eager = eager_nodes(values, stop=outside)
            choices = [node for node in eager if isinstance(node.op, IfElse)]
            outside = outside | eager.keys() if choices else outside
            computed = (
                [out for node in outside for out in node.outputs] if choices else []
            )
            for node in choices:
                for start in (1, 1 + node.op.n_outs):
                    positions = range(start, start + node.op.n_outs)
                    if _separate(fgraph, node, positions, computed, next(marks)):
                        regions.append(([node.inputs[k] for k in positions], outside))


class _NothingInPlace(Feature):
    """Python and C run all readers of a value, lazy or not, before an op overwrites it."""

    def __init__(self, nodes: Iterable[Apply] = ()) -> None:
        self._allowed = {node.op for node in nodes if node.op.destroy_map}
        self._writers: set[Apply] = set()

    def clone(self) -> "_NothingInPlace":
        return _NothingInPlace()

    def on_import(self, fgraph: FunctionGraph, node: Apply, reason: Any) -> None:
        if node.op.destroy_map and node.op not in self._allowed:
            self._writers.add(node)

    def on_validate(self, fgraph: FunctionGraph) -> None:
        self._writers &= fgraph.apply_nodes
        if self._writers:
            raise InconsistencyError("a branch with a check must stay lazy")


def _separate(
    fgraph: FunctionGraph,
    choice: Apply,
    positions: range,
    computed: list[Variable],
    mark: Variable,
) -> bool:
    """Copy a branch if it holds a check. `mark` keeps its inputs apart from others'."""
    nodes = list(toposort([choice.inputs[k] for k in positions], blockers=computed))
    if not any(isinstance(node.op, Check) for node in nodes):
        return False
    copies: dict[Variable, Variable] = {}
    is_stepwise = not isinstance(get_active_mode(fgraph).linker, JITLinker)
    if is_stepwise and not feature_of(fgraph, _NothingInPlace):
        fgraph.attach_feature(_NothingInPlace(fgraph.apply_nodes))
    for node in nodes:
        inputs = [copies.get(variable, variable) for variable in node.inputs]
        for k, variable in enumerate(node.inputs if _is_fusable(node) else ()):
            is_apart = variable in copies and _is_fusable(inputs[k].owner)
            if not is_apart and not isinstance(variable, Constant):
                inputs[k] = After(Wait.VALUES)(inputs[k], mark)
        copy = node.clone_with_new_inputs(inputs)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    for k in positions:
        value = choice.inputs[k]
        fgraph.change_node_input(
            choice, k, copies.get(value, value), "separate_branches"
        )
    return True


def _is_fusable(node: Apply) -> bool:
    return isinstance(node.op, Elemwise)
