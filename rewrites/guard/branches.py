"""Keeping a check inside its branch of an `ifelse` under numba and JAX."""

from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.traversal import toposort

from rewrites.guard.ops import Check
from shape_infer.decide import eager_nodes


class SeparateBranches(GraphRewriter):
    """Gives each branch that holds a check its own copy of its nodes.

    These backends compute beforehand whatever two branches share, as a function's and
    its gradient's do. A check would then refuse a call that takes neither.
    """

    def apply(self, fgraph: FunctionGraph) -> None:
        regions: list[tuple[list[Variable], set[Apply]]] = [(fgraph.outputs, set())]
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
                    if _separate(fgraph, node, positions, computed):
                        regions.append(([node.inputs[k] for k in positions], outside))


def _separate(
    fgraph: FunctionGraph, choice: Apply, positions: range, computed: list[Variable]
) -> bool:
    nodes = list(toposort([choice.inputs[k] for k in positions], blockers=computed))
    if not any(isinstance(node.op, Check) for node in nodes):
        return False
    copies: dict[Variable, Variable] = {}
    for node in nodes:
        inputs = [copies.get(variable, variable) for variable in node.inputs]
        copy = node.clone_with_new_inputs(inputs)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    for k in positions:
        value = choice.inputs[k]
        fgraph.change_node_input(
            choice, k, copies.get(value, value), "separate_branches"
        )
    return True
