"""What a user could change, and the gain that the cost model expects of it.

Each change is tried on a copy of the graph, so none is advised that frees nothing.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Constant, Variable, clone_replace
from pytensor.graph.traversal import graph_inputs

from rewrites.engine.journal import Event
from rewrites.engine.limits import Limit
from rewrites.explain.costs import Costs
from shape_infer.written import as_written

#: A smaller gain is within the error of the estimate.
LEAST_GAIN = 1.5
#: A limit is not tried without if it is passed by more than this factor: it guards memory.
MAX_EXCESS = 3
#: Predictors are tried at this many levels each, if they have many more rows.
LEVELS, MIN_ROWS = 32, 1000
#: Smaller matrices are not worth approximating.
MIN_SIDE = 100

type Terms = Mapping[str, Variable]
type Estimate = Callable[[Terms], float]


class Advice(NamedTuple):
    change: str
    #: How many times faster the gradient should be.
    gain: float
    #: Whether that is only a bound: what is left if the costly part were free.
    is_bound: bool = False


def on_limits(
    events: list[Event], terms: Terms, cost: float, estimate: Estimate
) -> Iterator[Advice]:
    met: dict[Any, tuple[int, Event]] = {}
    for event in events:
        for limit in event.limits:
            met.setdefault(limit.about, (limit.amount or 0, event))
    for limit, (amount, event) in met.items():
        if isinstance(limit, Limit) and amount <= MAX_EXCESS * limit.most:
            with limit.lifted(to=amount):
                gain = cost / estimate(terms)
            place = event.target.partition(" in ")[2]
            yield Advice(
                f"Give {place} {limit}, not {amount:,}. That frees {event.rule}.", gain
            )


def on_predictors(
    model: Any, terms: Terms, costs: Costs, estimate: Estimate
) -> Iterator[Advice]:
    """Rows with the same data are summed at once, which a continuous predictor prevents."""
    name = costs.shares()[0].variable
    if costs.dominant(name).size < MIN_ROWS or costs.dominant(name).kind == "matrix":
        return
    observed = {
        as_written(model.rvs_to_values[rv])[0].name for rv in model.observed_RVs
    }
    rounded = {
        x: x.type.constant_type(x.type, _rounded(x.data), x.name)
        for x in graph_inputs([terms[name]])
        if _is_continuous(x) and (x.name is None or x.name not in observed)
    }
    if 0 < len(rounded) <= 2:
        gain = costs.total / estimate(
            {**terms, name: clone_replace(terms[name], rounded)}
        )
        which = " and ".join(x.name or f"the predictor of {name}" for x in rounded)
        yield Advice(
            f"If the model allows it, round {which} to {LEVELS} levels. Rows of {name} "
            "then repeat, and are summed once each.",
            gain,
        )


def on_opaque_work(costs: Costs) -> Iterator[Advice]:
    """No rule removes these, but a user may."""
    for name, works in costs.terms.items():
        work = costs.dominant(name)
        alike = [
            x
            for x in works
            if x is work or (work.kind == "matrix" and x.size == work.size**2)
        ]
        gain = costs.total / max(costs.total - sum(works[x] for x in alike), 1)
        if work.kind == "matrix" and work.size >= MIN_SIDE:
            # Basis functions as many as a tenth of the rows still cost that much.
            yield Advice(
                f"In {name}, {work.text} grows with the cube of the side. For a Gaussian "
                "process, pm.gp.HSGP needs none, and inducing points a smaller one.",
                min(gain, work.size / 10),
                is_bound=True,
            )
        elif work.kind == "python":
            op = work.text.partition(",")[0]
            change = f"In {name}, write {op} in PyTensor's own ops, which compile."
            yield Advice(change, gain, is_bound=True)


def _is_continuous(x: Variable) -> bool:
    if not isinstance(x, Constant) or not isinstance(x.data, np.ndarray):
        return False
    if (
        x.data.dtype.kind != "f"
        or x.data.size < MIN_ROWS
        or not np.isfinite(x.data).all()
    ):
        return False
    return len(np.unique(x.data.flat[: 100 * MIN_ROWS])) > 4 * LEVELS


def _rounded(data: np.ndarray) -> np.ndarray:
    """Put each column on an even grid between its extremes."""
    axis = int(np.argmax(data.shape))
    low, high = data.min(axis, keepdims=True), data.max(axis, keepdims=True)
    step = np.where(high > low, (high - low) / (LEVELS - 1), 1)
    return (low + np.round((data - low) / step) * step).astype(data.dtype)
