"""Copying a graph onto inputs whose static shapes differ."""

from collections.abc import Mapping, Sequence
from copy import copy

from pytensor.compile.builders import SymbolicOp
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort


def rebuilt(
    outputs: Sequence[Variable], replacements: Mapping[Variable, Variable]
) -> list[Variable]:
    """Copy a graph, with the further static shapes that follow from the replacements."""
    copies = dict(replacements)
    for node in toposort(outputs, blockers=replacements):
        made = remade(node, [copies.get(v, v) for v in node.inputs])
        for old, new in zip(node.outputs, made, strict=True):
            copies.setdefault(old, old.type.filter_variable(new))
    return [copies.get(output, output) for output in outputs]


def remade(node: Apply, inputs: list[Variable]) -> list[Variable]:
    """Apply a node's op to inputs whose static shapes may differ from its own."""
    is_retyped = any(a.type != b.type for a, b in zip(node.inputs, inputs, strict=True))
    if is_retyped and isinstance(node.op, SymbolicOp):
        # Only a call builds its inner graph for the new types.
        outputs = SymbolicOp.__call__(node.op, *inputs, return_list=True)
    else:
        outputs = node.clone_with_new_inputs(inputs, strict=False).outputs
    for old, new in zip(node.outputs, outputs, strict=True):
        new.name, new.tag = old.name, copy(old.tag)
    return list(outputs)
