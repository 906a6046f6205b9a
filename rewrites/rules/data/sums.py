"""Strategies to sum rows of constant data with less work. The cheapest one fires."""

from functools import partial
from typing import Any

import numpy as np
from pytensor.graph import Apply, Variable
from pytensor.tensor.math import Sum

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import FLOATS, constant, made_by, static_size
from rewrites.engine.rows import sources
from rewrites.engine.rule import Stage, rule
from rewrites.engine.selection import Selection
from rewrites.rules.data.cells import as_rows
from rewrites.rules.data.moments import is_quadratic, matching_rows
from rewrites.rules.data.repeats import MIN_ROWS, repeated_rows, rows_reduced
from rewrites.rules.data.summation import candidate_sums
from rewrites.rules.data.weights import precision_of, weighted

MAX_MASKS = 4  # Ways to split the rows that are tried at a time.

strategy = partial(rule, Sum, stages=[Stage.STABLE], strategy_of="sum_of_rows")


@strategy()
def sum_from_statistics(node: Apply, facts: Evidence) -> Variable | None:
    """Sum each term from statistics of the data, or once for each distinct row."""
    [x] = node.inputs
    if x.ndim != 1 or not (n := _rows_summed(node, facts)):
        return None
    return _cheapest(candidate_sums(x, n, precision_of(node), facts), node, n, facts)


@strategy()
def sum_table_from_statistics(node: Apply, facts: Evidence) -> Variable | None:
    """Sum a table of terms, such as units by times, as if each cell were a row."""
    [table], dtype = node.inputs, node.out.dtype
    while made_by(table, Sum) and table.dtype == dtype:
        [table] = table.owner.inputs
    is_total = node.out.ndim == 0 and table.ndim > 1 and table.dtype == dtype in FLOATS
    n = static_size(table) or 0
    if not is_total or n < MIN_ROWS or (x := as_rows(table, n, facts)) is None:
        return None
    return _cheapest(candidate_sums(x, n, precision_of(node), facts), node, n, facts)


@strategy()
def sum_distinct_rows(node: Apply, facts: Evidence) -> Variable | None:
    """sum(f(data)) -> sum(counts * f(distinct rows of data))."""
    [x], n = node.inputs, _rows_summed(node, facts)
    if not (groups := n and repeated_rows(x, n, facts)):
        return None
    few = Selection(facts, groups.first)(x)
    terms = weighted(np.bincount(groups.label), few, precision_of(node))
    return _cheapest([terms.sum(node.op.axis)], node, n, facts)


@strategy()
def sum_from_moments(node: Apply, facts: Evidence) -> Variable | None:
    """Sum a quadratic in the data over a few rows with the same mean and covariance."""
    [x], n = node.inputs, _rows_summed(node, facts)
    if not (found := n and is_quadratic(x) and matching_rows(x, n, facts)):
        return None
    count, given = found
    few = Selection(facts, np.arange(count), given)(x).sum(node.op.axis)
    return _cheapest([constant(n / count) * few], node, n, facts)


@strategy()
def split_rows_on_data(node: Apply, facts: Evidence) -> Variable | None:
    """Sum apart the rows on either side of a switch that depends on data alone."""
    [x], n = node.inputs, _rows_summed(node, facts)
    masks = (
        [m for m in sources([x], facts).masks if m.any() and not m.all()] if n else []
    )

    def summed(rows: np.ndarray) -> Variable:
        return Selection(facts, np.flatnonzero(rows))(x).sum(node.op.axis)

    halves = [summed(mask) + summed(~mask) for mask in masks[:MAX_MASKS]]
    return _cheapest(halves, node, n, facts)


def _rows_summed(node: Apply, facts: Evidence) -> int:
    """Return the number of rows in a sum of floats that depends on data, or else 0."""
    [x] = node.inputs
    n = x.dtype in FLOATS and node.out.dtype in FLOATS and rows_reduced(node, facts)
    return n if n and sources([x], facts).columns else 0


def _cheapest(sums: list[Variable], node: Apply, n: int, facts: Evidence) -> Any:
    return facts.cheapest(node.out, sums, n).astype(node.out.dtype) if sums else None
