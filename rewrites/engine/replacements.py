"""What every replacement must meet, whichever rule gives it."""

from collections.abc import Iterable
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.rewriting.basic import copy_stack_trace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scan.op import Scan

from rewrites.engine.evidence import Evidence
from shape_infer import facts_of
from shape_infer.describe import describe
from shape_infer.sizes import ne

type Replacements = dict[Variable, Variable]


class RuleError(TypeError, AssertionError):
    """A rule gave a replacement that cannot be right.

    It is an ``AssertionError`` because PyTensor only logs a rewrite's other errors.
    """


def replacements_from(
    rule: str, node: Apply, result: Any, facts: Evidence
) -> Replacements:
    """Return what a rule's result replaces, once it is seen to fit there."""

    def refuse(old: Variable, problem: str) -> None:
        raise RuleError(f"the rule {rule} replaces {describe(old)} with {problem}")

    if not isinstance(result, dict):
        results = list(result) if isinstance(result, list | tuple) else [result]
        if len(results) != node.nout:
            refuse(node.outputs[0], f"{len(results)} outputs, not {node.nout}")
        result = dict(zip(node.outputs, results, strict=True))
    changed = {old: new for old, new in result.items() if new is not old}
    for old, new in changed.items():
        if not isinstance(new, Variable):
            refuse(old, f"{new!r}, which is no PyTensor variable")
        dtypes = [getattr(each.type, "dtype", None) for each in (new, old)]
        if dtypes[0] != dtypes[1]:
            refuse(old, "dtype {}, not {}".format(*dtypes))
        got, wanted = facts.shape(new), facts.shape(old)
        if len(got) != len(wanted) or any(
            m != n and facts.proves(ne(m, n)) for m, n in zip(got, wanted, strict=True)
        ):
            # In a branch that is never taken, a node may have no valid shape.
            is_invalid = any(
                facts.proves(~c) for c in claims_of(toposort([old]), facts)
            )
            facts.require(not is_invalid, "the node can be valid")
            refuse(old, f"shape {got}, not {wanted}")
        _require_same_broadcasting(old, new, facts)
    if changed and not facts_of(facts.fgraph).is_guarded:
        # Without a guard, each op checks itself. So it may go only if it cannot fail.
        lost = toposort(changed, blockers=set(ancestors(result.values())))
        for claim in claims_of(lost, facts):
            facts.require(claim)
    return {old: _fitted(old, new) for old, new in changed.items()}


def claims_of(nodes: Iterable[Apply], facts: Evidence) -> list[Any]:
    """Return claims under which some nodes, and those within them, cannot fail."""
    inference = facts_of(facts.fgraph).inference
    claims = []
    for node in nodes:
        inference.known(node.outputs[0])
        claims += [(o.sufficient | o.claim) for o in inference.obligations[node]]
        if inner := inference.inner_graphs.get(node):
            inside = claims_of(toposort(inner.fgraph.outputs), facts)
            claims += [inner.skipped | inner.outer(claim) for claim in inside]
    return claims


def _require_same_broadcasting(old: Variable, new: Variable, facts: Evidence) -> None:
    """An axis that becomes statically 1 starts to broadcast, and its type to differ."""
    shapes = (getattr(each.type, "shape", ()) for each in (old, new))
    if not any(n == 1 != m for m, n in zip(*shapes, strict=True)):
        return
    users = [user for user in facts.users(old) if user in facts.fgraph.apply_nodes]
    if users and not facts_of(facts.fgraph).is_guarded:
        facts.require(False, "a guard keeps a new static 1 from broadcasting")
    if any(isinstance(user.op, Scan) for user in users):
        facts.require(False, "no scan takes it, whose step was built for the old type")


def _fitted(old: Variable, new: Variable) -> Variable:
    if not old.type.is_super(new.type) and isinstance(old.type, pt.TensorType):
        new = pt.specify_shape(new, old.type.shape)
    return copy_stack_trace(old, new) if not getattr(new.tag, "trace", None) else new
