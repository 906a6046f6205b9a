"""Switches and assertions whose outcome is known."""

import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise

from rewrites.evidence import Evidence
from rewrites.rule import rule
from rewrites.rules.alloc import broadcast_like


@rule(pt.switch)
def useless_switch(node: Apply, facts: Evidence) -> Variable | None:
    """switch(c, a, b) -> a or b, where c is always true or false, or a is b."""
    condition, a, b = node.inputs
    if a is b or (isinstance(a, Constant) and a.equals(b)):
        return broadcast_like(a, node.outputs[0], facts)
    for truth, branch in ((True, a), (False, b)):
        claim = facts.known.is_all(condition, truth)
        if facts.proves(claim):
            facts.require(claim, f"the condition is always {str(truth).lower()}")
            return broadcast_like(branch, node.outputs[0], facts)
    return None


@rule(CheckAndRaise)
def useless_assert(node: Apply, facts: Evidence) -> Variable | None:
    """assert(x, c, d) -> assert(x, d), where c is proved; with no d, it is x."""
    value, *conditions = node.inputs
    left = [c for c in conditions if not facts.proves(facts.known.is_all(c, True))]
    if len(left) == len(conditions):
        return None
    return node.op(value, *left) if left else value
