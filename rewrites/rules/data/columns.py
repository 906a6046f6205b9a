"""Matrices with a row for each observation and a few columns, without the matrix."""

from functools import reduce
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.special import LogSumExp

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, constant, operands, total
from rewrites.engine.rule import Stage, rule
from rewrites.rules.checks.nans import pointwise_nan_source
from rewrites.rules.data.narrow import Entries, is_narrow, log_sum_exp
from rewrites.rules.shape.alloc import broadcast_like

MIN_ROWS = 64  # With fewer, the extra nodes cost more than they save.


@rule(pattern=pt.matrix("x")[*pt.lvectors("i", "k")], stages=[Stage.STABLE])
def compute_chosen_entry(
    x: Variable, i: Variable, k: Variable, facts: Evidence
) -> Variable | None:
    """f(x)[arange(n), k] -> f(x[arange(n), k]), for constant k."""
    row, column, (n, width, *others) = facts.data(i), facts.data(k), facts.shape(x)
    if row is None or column is None or others or row.shape != column.shape:
        return None
    if "bool" in (i.dtype, k.dtype) or not (isinstance(width, int) and width > 1):
        return None
    if (
        n != row.size
        or n < MIN_ROWS
        or not np.array_equal(row.ravel(), np.arange(row.size))
    ):
        return None
    if column.min() < -width or column.max() >= width:
        return None
    facts.worth(len(facts.users(x)) == 1, "nothing else needs the matrix")
    entries = Entries(facts)
    chosen = entries.of(x, column.ravel().astype(np.int64) % width)
    if entries.needs_table:
        return None
    chosen = pt.broadcast_to(chosen, (n,)) if chosen.type.shape == (1,) else chosen
    if n not in row.shape:
        return chosen.reshape(row.shape)
    return chosen.dimshuffle([0 if length == n else "x" for length in row.shape])


@rule(LogSumExp, stages=[Stage.STABLE])
def logsumexp_by_columns(node: Apply, facts: Evidence) -> Variable | None:
    """A log-sum-exp over a few columns becomes one elementwise expression."""
    [x], entries = node.inputs, Entries(facts)
    if node.op.axis != (1,) or x.dtype not in FLOATS:
        return None
    if facts.proves(facts.shape(x)[0] < MIN_ROWS) or not is_narrow(x, facts):
        return None
    facts.worth(len(facts.users(x)) == 1, "nothing else needs the matrix")
    columns = entries.columns(x)
    if entries.needs_table:
        return None
    result = total(list(log_sum_exp(columns, x.dtype)))
    return broadcast_like(_skip_lone_terms(columns, result, facts), node.out, facts)


def _skip_lone_terms(columns: list[Variable], whole: Variable, facts: Evidence) -> Any:
    """Take a column as it is in the rows where data makes all the others -inf."""
    absent = [_ruled_out(column, facts) for column in columns]
    for j, column in enumerate(columns):
        others = [each for each in absent[:j] + absent[j + 1 :] if each]
        if len(others) < len(columns) - 1:
            continue
        if (alone := reduce(np.logical_and, (rows for rows, _ in others))).any():
            nans = [pt.isnan(pointwise_nan_source(rest, facts)) for _, rest in others]
            spoiled = pt.switch(reduce(pt.or_, nans), constant(np.nan, whole.dtype), 0)
            whole = pt.switch(alone, column + spoiled, whole)
    return whole


def _ruled_out(column: Variable, facts: Evidence) -> tuple[np.ndarray, Variable] | None:
    """Match ``data + rest``. Return where it is -inf unless it is NaN, and the rest."""
    parts = operands(column, (ps.Add, ps.Sub))
    if operands(column, ps.Sub):
        parts[1] = -parts[1].astype(column.dtype)
    data = [values for values in map(facts.data, parts) if values is not None]
    if len(data) != 1 or len(parts) < 2 or not np.isneginf(data[0]).any():
        return None
    rest = total([part for part in parts if facts.data(part) is None])
    return None if np.inf in facts.ranges(rest) else (np.isneginf(data[0]), rest)
