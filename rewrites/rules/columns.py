"""Matrices with a row for each observation and a few columns, without the matrix."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.special import LogSumExp
from pytensor.tensor.subtensor import AdvancedSubtensor

from rewrites.algebra.entries import Entries, is_narrow
from rewrites.algebra.match import FLOATS, data_of, operands, total
from rewrites.algebra.missing import pointwise_nan_source
from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule
from rewrites.rules.alloc import broadcast_like
from shape_infer.facts.ranges import Ranges

MIN_ROWS = 64  # With fewer, the extra nodes cost more than they save.


@rule(AdvancedSubtensor, stages=[Stage.STABLE])
def compute_chosen_entry(node: Apply, facts: Evidence) -> Variable | None:
    """f(x)[arange(n), k] -> f(x[arange(n), k]), for constant k."""
    if node.op.idx_list != (0, 1) or node.inputs[0].type.ndim != 2:
        return None
    x, row, column = node.inputs[0], *map(data_of, node.inputs[1:])
    n, width = facts.shape(x)
    if row is None or column is None or not isinstance(width, int) or width < 2:
        return None
    if row.shape != column.shape or "b" in (row.dtype.kind, column.dtype.kind):
        return None
    if not isinstance(n, int) or not np.array_equal(row.ravel(), np.arange(n)):
        return None
    if n < MIN_ROWS or column.min() < -width or column.max() >= width:
        return None
    facts.require(len(facts.fgraph.clients[x]) == 1, "nothing else needs the matrix")
    entries = Entries()
    chosen = entries(x, column.ravel().astype(np.int64) % width)
    if entries.needs_matrix:
        return None
    chosen = pt.broadcast_to(chosen, (n,)) if chosen.type.shape == (1,) else chosen
    if row.size not in row.shape:
        return chosen.reshape(row.shape)
    return chosen.dimshuffle([0 if length == n else "x" for length in row.shape])


@rule(LogSumExp, stages=[Stage.STABLE])
def logsumexp_by_columns(node: Apply, facts: Evidence) -> Variable | None:
    """A log-sum-exp over a few columns becomes one elementwise expression."""
    [x] = node.inputs
    if node.op.axis != (1,) or not is_narrow(x) or x.type.dtype not in FLOATS:
        return None
    if facts.proves(facts.shape(x)[0] < MIN_ROWS):
        return None
    facts.require(len(facts.fgraph.clients[x]) == 1, "nothing else needs the matrix")
    entries = Entries()
    shift, rest = entries.log_sum_exp(x)
    if entries.needs_matrix:
        return None
    result = shift + rest
    if x.type.shape[1] == 2:
        first, second = entries(x, 0), entries(x, 1)
        for column, other in ((first, second), (second, first)):
            result = _skip_ruled_out_rows(column, other, result)
    return broadcast_like(result, node.out, facts)


def _skip_ruled_out_rows(column: Variable, other: Variable, both: Variable) -> Variable:
    """Take ``other`` alone where data makes ``column`` -inf, as a point mass does."""
    parts = operands(column, (ps.Add, ps.Sub))
    if operands(column, ps.Sub):
        parts[1] = -parts[1].astype(column.type.dtype)
    data = [values for values in map(data_of, parts) if values is not None]
    if (
        len(data) != 1
        or len(parts) < 2
        or not (ruled_out := np.isneginf(data[0])).any()
    ):
        return both
    rest = total([part for part in parts if data_of(part) is None])
    if np.inf in Ranges()(rest):
        return both
    spoiled = pt.switch(pt.isnan(pointwise_nan_source(rest)), np.nan, 0)
    return pt.switch(ruled_out, other + spoiled.astype(other.type.dtype), both)
