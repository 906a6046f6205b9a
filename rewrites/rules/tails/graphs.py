"""The same forms for `rewrites.grad`, which has no `FunctionGraph` to rewrite."""

from collections.abc import Callable, Container, Sequence

import pytensor.scalar as ps
from pytensor.graph import Variable
from pytensor.graph.traversal import toposort

from rewrites.engine.matching import operands
from rewrites.rules.tails import logs
from rewrites.rules.tails.formula import is_formula, written_out

type Copies = dict[Variable, Variable]


def _copied(
    outputs: Sequence[Variable], change: Callable[[Variable, Variable], Variable | None]
) -> Copies:
    """Copy a graph from the first variable on that `change(original, copy)` replaces."""
    copies: Copies = {}
    for node in toposort(outputs):
        inputs = [copies.get(x, x) for x in node.inputs]
        copy = node if inputs == node.inputs else node.clone_with_new_inputs(inputs)
        for old, y in zip(node.outputs, copy.outputs, strict=True):
            new = change(old, y)
            if new is not None or y is not old:
                copies[old] = y if new is None else y.type.filter_variable(new)
    return copies


def in_log_space(outputs: Sequence[Variable], pinned: Container[Variable]) -> Copies:
    """Leave alone what comes after a computed variable that is `pinned`."""
    after_pinned: set[Variable] = set()

    def change(old: Variable, y: Variable) -> Variable | None:
        if any(
            x in after_pinned or (x.owner and x in pinned) for x in old.owner.inputs
        ):
            after_pinned.add(old)
            return None
        new = None
        if operands(y, (ps.Log, ps.Log1p)):
            new = logs.log_of_cdfs(y)
        elif (
            operands(y, ps.Log1mexp)
            and (new := logs.complement(*y.owner.inputs)) is None
        ):
            new = logs.log_of_ratio_complement(y)
        if new is None or new.type.broadcastable != y.type.broadcastable:
            return None
        return new.astype(y.type.dtype)

    return _copied(outputs, change)


def in_stock_ops(outputs: Sequence[Variable]) -> Copies:
    return _copied(
        outputs, lambda _, y: written_out(y, y.owner.inputs) if is_formula(y) else None
    )
