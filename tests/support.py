"""What the tests of inference, the guard and the rules share."""

import numpy as np
import pytensor
from pytensor.graph import FunctionGraph
from pytensor.link.vm import VMLinker

import rewrites
from rewrites.engine.journal import recording
from rewrites.guard.placement import place_guard
from shape_infer.decide import Status
from shape_infer.queries import survey_of
from shape_infer.sizes import evaluate, symbols_of

#: Runs each op's Python code and, unlike "py", only one branch of an `ifelse`.
PYTHON = VMLinker(use_cloop=False, c_thunks=False)


def ramp(*shape):
    return np.arange(1.0, np.prod(shape, dtype=int) + 1).reshape(shape)


def scan(step, **arguments):
    return pytensor.scan(step, return_updates=False, **arguments)


def compiled(inputs, outputs, linker=PYTHON, optimizer="fast_run", **options):
    """Compile with the guard and the rules on."""
    mode = pytensor.Mode(linker, optimizer)
    with rewrites.enabled(), pytensor.config.change_flags(on_opt_error="raise"):
        return pytensor.function(
            inputs, outputs, mode=mode, on_unused_input="ignore", **options
        )


def unrewritten(inputs, outputs):
    mode = pytensor.Mode(PYTHON, None)
    return pytensor.function(inputs, outputs, mode=mode, on_unused_input="ignore")


def op_names(graph):
    """Return the names of the ops of a function or a graph, scalar ops for `Elemwise`."""
    fgraph = graph.maker.fgraph if hasattr(graph, "maker") else graph
    return [type(getattr(n.op, "scalar_op", n.op)).__name__ for n in fgraph.toposort()]


def with_rule(name, inputs, output, **options):
    """Apply one rule under a guard. Return the graph and whether the rule fired."""
    fgraph = FunctionGraph(inputs, [output], copy_inputs=False, **options)
    with recording() as events, pytensor.config.change_flags(on_opt_error="raise"):
        place_guard(fgraph, on_every_output=True)
        rewrites.database.query(f"+{name}").rewrite(fgraph)
    return fgraph, any(event.unproved is None for event in events)


def predicted(inputs, output, arguments):
    """Return the inferred shape for these arguments, or None if an obligation fails."""
    survey, [output] = survey_of([output])
    if survey.refuted:
        return None
    values = dict(zip(inputs, arguments, strict=True))

    def at_call(size):
        probes = survey.inference.probes
        readings = {}
        for symbol in symbols_of(size):
            variable, measure, at = probes[symbol]
            if variable not in values:
                values[variable] = unrewritten(inputs, variable)(*arguments)
            readings[symbol] = measure.read(values[variable], at)
        return evaluate(size, readings)

    for decision in survey.decisions:
        is_inside = decision.path and decision.status is Status.IN_PLACE
        is_open = decision.status is not Status.PROVED and not is_inside
        if is_open and not at_call(decision.outer_claim(decision.obligation.claim)):
            return None
    return tuple(map(at_call, survey.inference.shape(output)))
