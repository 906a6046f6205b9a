"""Switches, assertions and checks whose outcome is known."""

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise

from rewrites.engine.evidence import Evidence
from rewrites.engine.replacements import claims_of
from rewrites.engine.rule import rule
from rewrites.guard import After, Check
from rewrites.rules.shape.alloc import broadcast_like


@rule(pattern=pt.switch(*pt.vectors("c", "a", "b")))
def useless_switch(
    c: Variable, a: Variable, b: Variable, node: Apply, facts: Evidence
) -> Variable | None:
    """switch(c, a, b) -> a or b, where c is always true or false, or a is b."""
    if a is b or (isinstance(a, Constant) and a.equals(b)):
        return broadcast_like(a, node.outputs[0], facts)
    for truth, branch in ((True, a), (False, b)):
        claim = facts.is_all(c, truth)
        if facts.proves(claim):
            facts.require(claim, f"the condition is always {str(truth).lower()}")
            return broadcast_like(branch, node.outputs[0], facts)
    return None


@rule(CheckAndRaise)
def useless_assert(node: Apply, facts: Evidence) -> Variable | None:
    """assert(x, c, d) -> assert(x, d), where c is proved; with no d, it is x."""
    value, *conditions = node.inputs
    left = [c for c in conditions if not facts.proves(facts.is_all(c, True))]
    if len(left) == len(conditions):
        return None
    return node.op(value, *left) if left else value


@rule(Check)
def proved_check(node: Apply, facts: Evidence) -> Variable | None:
    """A check of computed values -> true, once other rewrites have made it provable."""
    if node.op.on_entry:
        return None  # The facts rest on it.
    is_proved = all(map(facts.proves, claims_of([node], facts)))
    return ps.constant(True, dtype="bool") if is_proved else None


@rule(After)
def nothing_to_wait_for(node: Apply, facts: Evidence) -> list[Variable] | None:
    """after(x, true) -> x."""
    values, tokens = node.inputs[: node.op.count], node.inputs[node.op.count :]
    is_done = tokens and all(isinstance(token, Constant) for token in tokens)
    return values if is_done else None
