"""Logs of differences of powers, which underflow or cancel as they are written."""

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, constant, operands
from rewrites.engine.rule import Stage, rule

#: The base in the branch that is not taken, where it keeps the slope finite.
STAND_IN = 0.5

q, a, b = pt.vectors("q", "a", "b")


@rule(
    pattern=[pt.log(q**a - q**b), pt.log(1 - q**b), pt.log1p(-(q**b))],
    stages=[Stage.EARLY],
)
def log_of_power_difference(
    q: Variable, a: Variable | None, b: Variable, node: Apply, facts: Evidence
) -> Variable | None:
    """log(q ** a - q ** b) -> a * log(q) + log1mexp((b - a) * log(q)), for 0 < q < 1."""
    is_done = operands(q, ps.Switch) and facts.number(q.owner.inputs[1]) == STAND_IN
    is_float = q.dtype == node.out.dtype in FLOATS
    if is_done or not is_float or facts.number(b) is not None:
        return None
    inside, half = (q > 0) & (q < 1), constant(STAND_IN, q.dtype)
    # Any other base stays as it was written.
    rate, other = pt.log(pt.switch(inside, q, half)), pt.switch(inside, half, q)
    end = pt.switch(inside, b.astype(q.dtype), 1)
    low = other ** pt.switch(inside, 1, b)
    if a is None:
        return pt.switch(inside, pt.log1mexp(end * rate), pt.log1p(-low))
    start = pt.switch(inside, a.astype(q.dtype), 0)
    in_logs = start * rate + pt.log1mexp((end - start) * rate)
    return pt.switch(inside, in_logs, pt.log(other ** pt.switch(inside, 0, a) - low))
