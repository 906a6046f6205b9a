"""Rewriting a copy of a graph twice, without the rules and with them."""

from collections.abc import Iterator, Sequence
from typing import Any

import pytensor
from pytensor.compile import SharedVariable, get_mode
from pytensor.graph import FunctionGraph, Variable, clone_replace, rewrite_graph
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs

from rewrites.engine import journal
from rewrites.engine.database import database
from rewrites.engine.inner_graphs import core_op
from rewrites.explain.explanation import Explanation, RunTimeCheck
from rewrites.explain.picture import Sketch
from rewrites.explain.rule_reports import reports_of
from rewrites.guard import Check
from rewrites.pipeline import enabled
from rewrites.samplers.data import with_present_data
from shape_infer import check
from shape_infer.checking.models import ModelInspection, is_model
from shape_infer.describe import describe
from shape_infer.queries import is_compiled, outputs_of, survey_of


def explain(subject: Any, /, *, mode: Any = None, freeze: bool = True) -> Explanation:
    """Say what fires on which proof, what holds back, and what is checked at run time.

    `subject` is a variable, several, a `FunctionGraph` or a PyMC model. Of a model, the
    log density and its gradient are explained, with data and dims frozen as `sample`
    does, unless ``freeze=False``. Nothing is run, and the subject stays as it is.
    """
    mode = get_mode(mode)
    if is_model(subject):
        check(subject)
        model, title, written = subject, "log density and gradient", [subject.logp()]
        written = with_present_data(model, written) if freeze else written

        def rewrite(excluded: Sequence[str]) -> FunctionGraph:
            return _as_samplers_do(model, written[0], mode, excluded)
    else:
        if is_compiled(subject):
            raise TypeError(
                "a compiled function is already rewritten: explain its graph"
            )
        written = outputs_of(subject)
        title = ", ".join(map(describe, written[:3])) + ", .." * (len(written) > 3)

        def rewrite(excluded: Sequence[str]) -> FunctionGraph:
            return _as_functions_do(written, mode.excluding(*excluded))

    with enabled(), journal.recording() as events:
        ours = rewrite([])
    stock = rewrite(["shapeproof"])
    fired, held_back = reports_of(events, database.rules)
    shared = [v for v in graph_inputs(written) if isinstance(v, SharedVariable)]
    return Explanation(
        title,
        fired,
        held_back,
        checks=tuple(dict.fromkeys(_checks(ours))),
        changeable=tuple(describe(v) for v in shared if getattr(v.type, "shape", ())),
        written=Sketch.of(written),
        stock=Sketch.of(stock.outputs),
        rewritten=Sketch.of(ours.outputs),
    )


def _as_functions_do(outputs: Sequence[Variable], mode: Any) -> FunctionGraph:
    inputs = list(explicit_graph_inputs(outputs))
    return pytensor.function(
        inputs, outputs, mode=mode, accept_inplace=True
    ).maker.fgraph


def _as_samplers_do(
    model: Any, logp: Variable, mode: Any, excluded: Sequence[str]
) -> FunctionGraph:
    include = ["canonicalize", "stabilize"]
    include += ["local_remove_check_parameter"] * (not model.check_bounds)
    exclude = [*excluded, *getattr(mode.provided_optimizer, "exclude", ())]
    logp = rewrite_graph(logp, include=include, exclude=exclude, clone=True)
    gradients = pytensor.grad(
        logp, model.continuous_value_vars, disconnected_inputs="ignore"
    )
    # A sampler fixes the shape of its point once the gradient is taken.
    point = {
        value: value.type.clone(
            shape=[n if isinstance(n, int) else None for n in shape]
        )(value.name)
        for value, shape in ModelInspection(model).value_shapes().items()
    }
    function = model.compile_fn(
        clone_replace([logp, *gradients], point),
        inputs=list(point.values()),
        mode=mode.excluding(*excluded),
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
