"""Less work on rows, given constant data: statistics, repeated rows, split rows."""

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Apply, Variable
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.math import All, Any, Dot, Sum
from pytensor.tensor.subtensor import AdvancedSubtensor

from rewrites.algebra.cells import as_rows
from rewrites.algebra.cost import (
    LEAST_SAVING,
    SPECIAL,
    cost_per_entry,
    own_nodes,
    saving,
)
from rewrites.algebra.folding import evaluate
from rewrites.algebra.groups import Groups, equal_rows
from rewrites.algebra.match import (
    FLOATS,
    constant,
    is_in_a_branch,
    made_by,
    number_of,
    precision_of,
    static_size,
)
from rewrites.algebra.missing import fails_only_on_nan, tested_for_nan
from rewrites.algebra.moments import is_quadratic, matching_rows
from rewrites.algebra.rows import MAX_PLACES, Selection, sources, spans_fewer_than
from rewrites.algebra.summation import candidate_sums
from rewrites.algebra.terms import expand, weighted
from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import Stage, rule

MIN_ROWS = 8
REACH = 48  # Row-wise variables that a rule looks at beyond those it could remove.
MAX_MASKS = 4  # Ways to split the rows that are tried at a time.


@rule(Elemwise, CAReduce, Dot, AdvancedSubtensor, stages=[Stage.STABLE])
def fold_data(node: Apply, facts: Evidence) -> Variable | None:
    """Compute a function of broadcast constants once, at compile time."""
    uniform = all(number_of(x) is not None for x in node.inputs)
    if uniform and static_size(node.outputs[0]) != 1:
        return None  # Smaller as it is.
    return evaluate(node)


@rule(Sum, stages=[Stage.STABLE])
def sum_from_statistics(node: Apply, facts: Evidence) -> Variable | None:
    """Sum each term from statistics of the data, or once for each distinct row."""
    [x] = node.inputs
    if (n := _rows_summed(node, facts)) is None or x.type.ndim != 1:
        return None
    return _from_statistics(x, node, n, facts)


@rule(Sum, stages=[Stage.STABLE])
def sum_distinct_rows(node: Apply, facts: Evidence) -> Variable | None:
    """sum(f(data)) -> sum(counts * f(distinct rows of data))."""
    [x] = node.inputs
    if (n := _rows_summed(node, facts)) is None:
        return None
    if (groups := _repeated_rows(x, n, facts)) is None:
        return None
    counts = groups.sum(np.ones(n))
    terms = weighted(counts, Selection(groups.first)(x), precision_of(node))
    return _cheapest([terms.sum(node.op.axis)], node, n, facts)


@rule(Sum, stages=[Stage.STABLE])
def sum_from_moments(node: Apply, facts: Evidence) -> Variable | None:
    """Sum a quadratic in the data over a few rows with the same mean and covariance."""
    [x] = node.inputs
    if (n := _rows_summed(node, facts)) is None or not is_quadratic(x):
        return None
    if (found := matching_rows(sources(x).columns, n)) is None:
        return None
    count, given = found
    few = Selection(np.arange(count), given)(x).sum(node.op.axis)
    return _cheapest([constant(n / count) * few], node, n, facts)


@rule(Sum, stages=[Stage.STABLE])
def sum_table_from_statistics(node: Apply, facts: Evidence) -> Variable | None:
    """Sum a table of terms, such as units by times, as if each cell were a row."""
    [table], dtype = node.inputs, node.out.type.dtype
    while made_by(table, Sum) and table.type.dtype == dtype:
        [table] = table.owner.inputs
    is_total = node.out.type.ndim == 0 and table.type.ndim > 1
    if not (is_total and table.type.dtype == dtype and dtype in FLOATS):
        return None
    if (n := static_size(table)) is None or n < MIN_ROWS:
        return None
    x = as_rows(table)
    return None if x is None else _from_statistics(x, node, n, facts)


@rule(Dot, stages=[Stage.STABLE])
def dot_with_itself(node: Apply, facts: Evidence) -> Variable | None:
    """dot(r, r) -> sum(r ** 2), for a vector of floats that depends on data."""
    row, column = node.inputs
    if (
        not all(made_by(x, DimShuffle) for x in node.inputs)
        or static_size(node.out) != 1
    ):
        return None
    [r] = row.owner.inputs
    if r.type.ndim != 1 or column.owner.inputs != [r] or r.type.dtype not in FLOATS:
        return None
    return pt.sqr(r).sum()[None, None] if sources(r).columns else None


@rule(Sum, stages=[Stage.STABLE])
def split_rows_on_data(node: Apply, facts: Evidence) -> Variable | None:
    """Sum apart the rows on either side of a switch that depends on data alone."""
    [x] = node.inputs
    if (n := _rows_summed(node, facts)) is None:
        return None
    masks = [mask for mask in sources(x).masks if mask.any() and not mask.all()]
    candidates = [
        pt.add(
            *(
                Selection(np.flatnonzero(side))(x).sum(node.op.axis)
                for side in (mask, ~mask)
            )
        )
        for mask in masks[:MAX_MASKS]
    ]
    return _cheapest(candidates, node, n, facts) if candidates else None


@rule(All, Any, stages=[Stage.STABLE])
def check_distinct_rows(node: Apply, facts: Evidence) -> Variable | None:
    """all(f(data)) -> all(f(distinct rows of data)), and the same for any."""
    [x] = node.inputs
    if (n := _rows_reduced(node, facts)) is None:
        return None
    if tested_for_nan(x) is None and fails_only_on_nan(x):
        return None  # A parameter check may need no rows at all for this.
    if (groups := _repeated_rows(x, n, facts)) is None:
        return None
    # The rows are often shared with a sum, which can shrink only once this has.
    facts.require(2 * len(groups) <= n, "at most half of the rows are distinct")
    return node.op(Selection(groups.first)(x))


@rule(Elemwise, stages=[Stage.STABLE])
def tabulate_special_function(node: Apply, facts: Evidence) -> Variable | None:
    """f(data, a) -> f(distinct data, a)[row], for a costly f such as gammaln."""
    x = node.outputs[0]
    if node.nout > 1 or x.type.ndim == 0 or cost_per_entry(node) < SPECIAL:
        return None
    n = facts.shape(x)[0]
    if not isinstance(n, int) or n < MIN_ROWS or not spans_fewer_than(x, REACH):
        return None
    if (groups := _repeated_rows(x, n, facts)) is None:
        return None
    facts.require(
        not is_in_a_branch(node.out, facts.fgraph), "no switch discards its entries"
    )
    facts.require(4 * len(groups) <= n, "at most a quarter of the rows are distinct")
    return _cheapest([Selection(groups.first)(x)[groups.label]], node, n, facts)


def _rows_reduced(node: Apply, facts: Evidence) -> int | None:
    """Return the number of rows, if it is fixed and the node reduces over them."""
    [x], axes = node.inputs, node.op.axis
    if x.type.ndim == 0 or (axes is not None and 0 not in axes):
        return None
    n = facts.shape(x)[0]
    if not isinstance(n, int) or n < MIN_ROWS:
        return None
    # Many sums may share one long graph, which must not be walked again for each.
    reach = REACH + 4 * own_nodes(facts.fgraph, node.out, MAX_PLACES // 4)
    return n if spans_fewer_than(x, reach) else None


def _rows_summed(node: Apply, facts: Evidence) -> int | None:
    """The same, for a sum of floats that depends on data."""
    [x] = node.inputs
    if x.type.dtype not in FLOATS or node.out.type.dtype not in FLOATS:
        return None
    n = _rows_reduced(node, facts)
    return n if n is not None and sources(x).columns else None


def _repeated_rows(x: Variable, n: int, facts: Evidence) -> Groups | None:
    traced = sources(x)
    if not (traced.only_data and traced.columns):
        return None
    groups = equal_rows(traced.columns, np.arange(n))
    facts.require(len(groups) < n, "the data has repeated rows")
    return groups


def _from_statistics(
    x: Variable, node: Apply, n: int, facts: Evidence
) -> Variable | None:
    if (expansion := expand(x, n, for_sum=True)) is None:
        return None
    candidates = candidate_sums(expansion, n, precision_of(node))
    return _cheapest(list(candidates), node, n, facts)


def _cheapest(
    candidates: list[Variable], node: Apply, n: int, facts: Evidence
) -> Variable:
    savings = [saving(facts.fgraph, node.out, new, n) for new in candidates]
    facts.require(max(savings) > LEAST_SAVING, "it saves work")
    return candidates[int(np.argmax(savings))].astype(node.out.type.dtype)
