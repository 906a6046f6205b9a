"""Rewriting a copy of a graph twice, without the rules and with them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pytensor
from pytensor.compile import SharedVariable, get_mode
from pytensor.graph import FunctionGraph, Variable, clone_replace
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs
from pytensor.tensor.math import variadic_add

from rewrites.engine import journal
from rewrites.engine.database import database
from rewrites.engine.inner_graphs import core_op
from rewrites.explain.advice import (
    LEAST_GAIN,
    Advice,
    Terms,
    on_limits,
    on_opaque_work,
    on_predictors,
)
from rewrites.explain.by_term import (
    ByTerm,
    gradients_of,
    rewrite_before_gradient,
    terms_of,
)
from rewrites.explain.costs import Costs
from rewrites.explain.explanation import Explanation, RunTimeCheck
from rewrites.explain.picture import Sketch
from rewrites.explain.rule_reports import reports_of
from rewrites.guard import Check
from rewrites.pipeline import enabled
from rewrites.samplers.data import with_present_data
from shape_infer import check
from shape_infer.checking.models import ModelInspection, is_model
from shape_infer.describe import brief, describe
from shape_infer.queries import is_compiled, outputs_of, survey_of


def explain(subject: Any, /, *, mode: Any = None, freeze: bool = True) -> Explanation:
    """Say where the time goes, what would save some, and what each rule did and why.

    `subject` is a variable, several, a `FunctionGraph` or a PyMC model. Of a model, the
    log density and its gradient are explained, with its data as constants, as in a fit,
    unless ``freeze=False``. Nothing is run, and the subject stays as it is.
    """
    mode = get_mode(mode)
    if is_model(subject):
        return _of_model(subject, mode, freeze)
    if is_compiled(subject):
        raise TypeError("a compiled function is already rewritten: explain its graph")
    written = outputs_of(subject)
    title = ", ".join(map(brief, written[:3])) + ", .." * (len(written) > 3)
    with enabled(), journal.recording() as events:
        ours = _as_functions_do(written, mode)
    stock = _as_functions_do(written, mode.excluding("shapeproof"))
    return _explanation(title, events, written, stock, ours)


def _of_model(model: Any, mode: Any, freeze: bool) -> Explanation:
    check(model)
    shapes = ModelInspection(model).value_shapes()
    shared = terms_of(model)
    frozen = dict(
        zip(shared, with_present_data(model, [*shared.values()]), strict=True)
    )
    terms = frozen if freeze else shared
    logp = variadic_add(*terms.values())

    def estimate(changed: Terms) -> float:
        return Costs(ByTerm(model, changed, mode), shapes).total

    with enabled():
        ours = _as_samplers_do(model, logp, shapes, mode)
        graph = ByTerm(model, terms, mode)
        costs = Costs(graph, shapes)
        advice = [
            *on_limits(graph.events, terms, costs.total, estimate),
            *on_opaque_work(costs),
        ]
        if freeze and terms:
            advice += on_predictors(model, terms, costs, estimate)
        elif names := _changeable([logp]):
            change = f"Fit with rewrites.sample, which makes constants of {', '.join(names)}."
            advice.append(Advice(change, costs.total / estimate(frozen)))
    stock = _as_samplers_do(model, logp, shapes, mode.excluding("shapeproof"))
    advice = sorted((x for x in advice if x.gain >= LEAST_GAIN), key=lambda x: -x.gain)
    found = _explanation("log density and gradient", graph.events, [logp], stock, ours)
    return replace(found, costs=costs.shares(), advice=tuple(advice))


def _explanation(
    title: str,
    events: list[journal.Event],
    written: Sequence[Variable],
    stock: FunctionGraph,
    ours: FunctionGraph,
) -> Explanation:
    return Explanation(
        title,
        *reports_of(events, database.rules),
        checks=tuple(dict.fromkeys(_checks(ours))),
        changeable=_changeable(written),
        written=Sketch.of(written),
        stock=Sketch.of(stock.outputs),
        rewritten=Sketch.of(ours.outputs),
    )


def _changeable(outputs: Sequence[Variable]) -> tuple[str, ...]:
    shared = [v for v in graph_inputs(outputs) if isinstance(v, SharedVariable)]
    return tuple(describe(v) for v in shared if getattr(v.type, "shape", ()))


def _as_functions_do(outputs: Sequence[Variable], mode: Any) -> FunctionGraph:
    inputs = list(explicit_graph_inputs(outputs))
    function = pytensor.function(inputs, outputs, mode=mode, accept_inplace=True)
    return function.maker.fgraph


def _as_samplers_do(
    model: Any, logp: Variable, shapes: Mapping[Variable, Any], mode: Any
) -> FunctionGraph:
    copy = FunctionGraph(outputs=[logp], copy_inputs=False)
    rewrite_before_gradient(model, copy, mode)
    [logp] = copy.outputs
    # A sampler fixes the shape of its point once the gradient is taken.
    point = {
        value: value.type.clone(
            shape=[n if isinstance(n, int) else None for n in shape]
        )(value.name)
        for value, shape in shapes.items()
    }
    function = model.compile_fn(
        clone_replace([logp, *gradients_of(model, logp)], point),
        inputs=list(point.values()),
        mode=mode,
        point_fn=False,
        on_unused_input="ignore",
        random_seed=False,
    )
    return function.maker.fgraph


def _checks(fgraph: FunctionGraph) -> Iterator[RunTimeCheck]:
    """Yield the conditions of the graph's `Check` nodes, and of those inside others."""
    graphs = [fgraph]
    for graph in graphs:
        inference = survey_of(graph.outputs)[0].inference
        for node in graph.toposort():
            if isinstance(node.op, Check):
                when = "on entry" if node.op.on_entry else "before its op"
                for obligation in inference.obligations[node]:
                    message = str(obligation.condition().failure(lambda size: size))
                    line = message.partition("\n  ")[2]
                    yield RunTimeCheck(str(obligation.claim), when, line)
            elif isinstance(op := core_op(node), HasInnerGraph):
                graphs.append(op.fgraph.unfreeze())
