"""Work on data that is done once: at compile time, or for each distinct row."""

from itertools import islice

import numpy as np
from pytensor.graph import Apply, Variable
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.math import All, Any, Dot
from pytensor.tensor.subtensor import AdvancedSubtensor

from rewrites.engine.cost import SPECIAL, cost_per_entry, own_nodes
from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import static_size
from rewrites.engine.rows import MAX_PLACES, places_behind, sources
from rewrites.engine.rule import Stage, rule
from rewrites.engine.selection import Selection, folded
from rewrites.rules.checks.nans import fails_only_on_nan, tested_for_nan
from rewrites.rules.data.gather import require_no_branch
from shape_infer.facts.groups import Groups

MIN_ROWS = 8
REACH = 48  # Row-wise variables that a rule looks at beyond those it could remove.


@rule(Elemwise, CAReduce, Dot, AdvancedSubtensor, stages=[Stage.STABLE])
def fold_data(node: Apply, facts: Evidence) -> Variable | None:
    """Compute a function of broadcast constants once, at compile time."""
    is_uniform = all(facts.number(x) is not None for x in node.inputs)
    is_smaller = is_uniform and static_size(node.outputs[0]) != 1
    return None if is_smaller else folded(node, facts)


@rule(All, Any, stages=[Stage.STABLE])
def check_distinct_rows(node: Apply, facts: Evidence) -> Variable | None:
    """all(f(data)) -> all(f(distinct rows of data)), and the same for any."""
    [x], n = node.inputs, rows_reduced(node, facts)
    if not n or (tested_for_nan(x) is None and fails_only_on_nan(x, facts)):
        return None  # A parameter check may need no rows at all for this.
    if not (groups := repeated_rows(x, n, facts)):
        return None
    # The rows are often shared with a sum, which can shrink only once this has.
    facts.worth(2 * len(groups) <= n, "at most half of the rows are distinct")
    return node.op(Selection(facts, groups.first)(x))


@rule(Elemwise, stages=[Stage.STABLE])
def tabulate_special_function(node: Apply, facts: Evidence) -> Variable | None:
    """f(data, a) -> f(distinct data, a)[row], for a costly f such as gammaln."""
    x = node.outputs[0]
    is_costly = node.nout == 1 and x.ndim and cost_per_entry(node) >= SPECIAL
    n = _rows_of(x, REACH, facts) if is_costly else 0
    if not (groups := n and repeated_rows(x, n, facts)):
        return None
    require_no_branch(x, facts)
    facts.worth(4 * len(groups) <= n, "at most a quarter of the rows are distinct")
    return facts.cheapest(x, [Selection(facts, groups.first)(x)[groups.label]], n)


def rows_reduced(node: Apply, facts: Evidence) -> int:
    """Return the number of rows, if it is fixed and the node reduces over them, or 0."""
    [x], axes = node.inputs, node.op.axis
    if x.ndim == 0 or (axes is not None and 0 not in axes):
        return 0
    # Many sums may share one long graph, which must not be walked again for each.
    own = islice(own_nodes(facts.fgraph, node.out, set()), MAX_PLACES // 4)
    return _rows_of(x, REACH + 4 * len(list(own)), facts)


def repeated_rows(x: Variable, n: int, facts: Evidence) -> Groups | None:
    """Return the groups of equal rows, if data alone tells the rows apart."""
    traced = sources([x], facts)
    if not (traced.only_data and traced.columns):
        return None
    groups = facts.groups(traced.columns, np.arange(n))
    facts.worth(len(groups) < n, "the data has repeated rows")
    facts.consulted.append((x, f"has {len(groups):,} distinct rows of {n:,}"))
    return groups


def _rows_of(x: Variable, reach: int, facts: Evidence) -> int:
    n = facts.shape(x)[0]
    is_long = isinstance(n, int) and n >= MIN_ROWS
    return int(n) if is_long and not places_behind(x, limit=reach).is_cut else 0
