"""Tails in log space. The rules match special functions, not distributions."""

from math import inf

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable

from rewrites.engine import cost
from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, factors, operands
from rewrites.engine.rule import Stage, rule
from rewrites.rules.shape.alloc import broadcast_like
from rewrites.rules.tails import logs
from rewrites.rules.tails.incomplete import LogBetaInc, LogGammaInc
from rewrites.rules.tails.symmetric import (
    ErfcHazard,
    LogHalfErfc,
    LogSigmoidDifference,
    SigmoidDensityRatio,
)
from rewrites.slopes.hazards import DIVERGING, SATURATING, SMOOTH
from rewrites.slopes.kinds import ABSORBING

cost.SCALAR_COSTS |= dict.fromkeys((LogHalfErfc, ErfcHazard), cost.SPECIAL)
cost.SCALAR_COSTS |= dict.fromkeys(
    (LogSigmoidDifference, SigmoidDensityRatio), cost.SPECIAL
)
ABSORBING |= {LogGammaInc: {1: (0, inf)}, LogBetaInc: {2: (0,), 3: (0,)}}
SMOOTH.add(LogHalfErfc)
SATURATING.add(LogSigmoidDifference)
DIVERGING.add(LogSigmoidDifference)


def _fitted(new: Variable | None, node: Apply, facts: Evidence) -> Variable | None:
    return None if new is None else broadcast_like(new, node.out, facts)


@rule(pt.log, pt.log1p, stages=[Stage.EARLY, Stage.STABLE])
def log_of_cdf(node: Apply, facts: Evidence) -> Variable | None:
    """log(cdf), log(1 - cdf) and log(cdf(b) - cdf(a)) -> the same in log space."""
    if (new := logs.log_of_cdfs(node.out)) is not None:
        ends = [operands(x, ps.Erf) for x in operands(node.inputs[0], ps.Sub)]
        is_split = bool(ends) and all(
            at and any(user.op == pt.erfcx for user in facts.users(at[0]))
            for at in ends
        )
        facts.worth(not is_split, "the graph has no branches of its own for the tails")
    return _fitted(new, node, facts)


@rule(pt.log1mexp, stages=[Stage.STABLE])
def other_tail(node: Apply, facts: Evidence) -> Variable | None:
    """log1mexp(log(cdf)) -> log(1 - cdf) in log space, through switches and checks."""
    return _fitted(logs.complement(node.inputs[0]), node, facts)


@rule(pt.log1mexp, stages=[Stage.EARLY])
def difference_of_upper_tails(node: Apply, facts: Evidence) -> Variable | None:
    """log1mexp(log(cdf(a)) - log(cdf(b))) -> the same from 1 - cdf, past the median."""
    return _fitted(logs.log_of_ratio_complement(node.out), node, facts)


@rule(pt.log, stages=[Stage.STABLE])
def log_of_decay(node: Apply, facts: Evidence) -> Variable | None:
    """log(c * exp(a)[i]) -> log(c) + a[i], whatever the sign of c."""
    [x] = node.inputs
    if x.type.dtype not in FLOATS:
        return None
    parts = [part for part, _ in factors(x)]
    if all(facts.data(part) is not None or operands(part, ps.Exp) for part in parts):
        return None  # That is for `log_of_exponentials` to decide.
    if (new := logs.log_of_product(x, exponentials=True)) is not None:
        is_alone = len(parts) == 1 or len(facts.users(x)) == 1
        facts.worth(is_alone, "nothing else needs the product")
    return _fitted(new, node, facts)
