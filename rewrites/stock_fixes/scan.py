"""Scans that run few steps or none, or whose inputs turn out to have a length of 1."""

from typing import Any

import pytensor.tensor as pt
from pytensor.conditional.op import ifelse
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import GraphRewriter, get_active_mode
from pytensor.graph.traversal import toposort
from pytensor.link.basic import PerformLinker
from pytensor.link.jax.linker import JAXLinker
from pytensor.scan.op import Scan

from rewrites.engine.evidence import Evidence
from rewrites.engine.rule import rule
from rewrites.guard.ops import After, Wait, prepare_for_numba
from rewrites.guard.stretch import Resize
from rewrites.stock_fixes.wrapping import corrects, new_nodes
from shape_infer import facts_of
from shape_infer.probes import Measure
from shape_infer.sizes import SizeLike, select, substitute


def _may_skip(scan: Apply, facts: Evidence) -> bool:
    return not facts.proves(facts.value(scan.inputs[0]) > 0)


def _length_or_zero(length: SizeLike, facts: Evidence) -> Variable:
    sources = facts.sources(length)
    return facts.variable(0 if any(source.owner for source in sources) else length)


@corrects("scan_push_out_non_seq", "scan_push_out_seq")
def push_out_lazily(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """What may be invalid must not run when it is moved out of a scan that runs no step."""
    linker = get_active_mode(facts.fgraph).linker
    # JAX traces the step in any case.
    if isinstance(linker, JAXLinker) or not _may_skip(node, facts):
        return proposed
    moved, inference = new_nodes(proposed, facts), facts_of(facts.fgraph).inference
    lazy = {}
    for new in moved:
        inference.known(new.outputs[0])
        claims = [each.sufficient | each.claim for each in inference.obligations[new]]
        may_raise = isinstance(new.op, Resize) or not all(map(facts.proves, claims))
        if may_raise and not isinstance(new.op, Scan):
            for out in new.outputs:
                if type(linker) is PerformLinker or type(out.type) is not pt.TensorType:
                    return None  # This linker runs both branches of an `ifelse`.
                shape = [_length_or_zero(n, facts) for n in facts.shape(out)]
                unused = out.type.filter_variable(pt.empty(shape, out.type.dtype))
                lazy[out] = ifelse(node.inputs[0] > 0, out, unused)
    for new in moved:
        new.inputs = [lazy.get(variable, variable) for variable in new.inputs]
        inference.forget(new)
    return proposed


@corrects("scan_reduce_nsteps")
def no_fewer_than_no_steps(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """For ``out[:-2]`` it runs two steps fewer, even where that is below 0."""
    for new in new_nodes(proposed, facts):
        if isinstance(new.op, Scan):
            facts.require(facts.value(new.inputs[0]) >= 0)
    return proposed


@corrects("scan_reduce_trace_prealloc", "scan_reduce_trace_no_prealloc")
def keep_no_more_rows_than_steps(node: Apply, proposed: Any, facts: Evidence) -> Any:
    """For ``out[-3:]`` it keeps three rows, even of a scan that runs fewer steps."""
    for new in new_nodes(proposed, facts):
        if isinstance(new.op, Scan):
            if new.op.info.as_while:
                _require_only_last_rows(node, new, facts)
            steps = new.inputs[0]
            for k in new.op.outer_nitsot(range(len(new.inputs))):
                if not facts.proves(facts.value(new.inputs[k]) <= facts.value(steps)):
                    new.inputs[k] = pt.minimum(new.inputs[k], steps)
            facts_of(facts.fgraph).inference.forget(new)
    return proposed


def _require_only_last_rows(old: Apply, new: Apply, facts: Evidence) -> None:
    """A scan that stops early cuts a shortened history of several rows wrongly."""
    op, positions = new.op, range(len(new.inputs))
    for k in op.outer_nitsot(positions):
        if new.inputs[k] is not old.inputs[k]:
            facts.require(facts.value(new.inputs[k]) <= 1)
    states = [*op.outer_mitsot(positions), *op.outer_sitsot(positions)]
    for k, taps in zip(states, op.info.tap_array[op.info.n_mit_mot :], strict=True):
        if new.inputs[k] is not old.inputs[k]:
            facts.require(facts.shape(new.inputs[k])[0] <= 1 - min(taps))


@rule(Scan, tags=["stock_fix"])
def hide_unit_axes_from_scan(node: Apply, facts: Evidence) -> list[Variable] | None:
    """Keeps a length of 1 out of an input's type: the step was built for the old type."""
    op, inputs = node.op, list(node.inputs)
    positions = range(len(inputs))
    for first_axis, group in ((1, op.outer_seqs), (0, op.outer_non_seqs)):
        for k in group(positions):
            x = inputs[k]
            lengths = zip(getattr(x.type, "shape", ()), facts.shape(x), strict=True)
            if (None, 1) in list(lengths)[first_axis:] and not isinstance(
                x.owner_op, After
            ):
                prepare_for_numba()
                inputs[k] = After(Wait.SHAPE)(x)
    return None if inputs == node.inputs else node.clone_with_new_inputs(inputs).outputs


def _row_of_no_steps(out: Variable, facts: Evidence) -> list[SizeLike]:
    """Return the shape of an output's rows, or nothing if only a step can tell it."""
    node, inference = out.owner, facts_of(facts.fgraph).inference
    row = [facts_of(facts.fgraph).in_probes(n) for n in facts.shape(out)[1:]]
    inner, op = inference.inner_graphs[node], node.op
    # A state with no history may change its shape, but the first step sees it as given.
    given = zip(
        op.inner_untraced_sit_sot(inner.fgraph.inputs),
        op.outer_untraced_sit_sot(node.inputs),
        strict=True,
    )
    at_first: dict[Any, SizeLike] = {
        inference.probe(state, Measure.LENGTH, axis): n
        for state, initial in given
        for axis, n in enumerate(inference.shape(initial))
    }
    position = op.outer_nitsot_outs(node.outputs).index(out)
    step = op.inner_nitsot_outs(inner.fgraph.outputs)[position]
    for axis, length in enumerate(inference.shape(step)):
        if out in inference.sources(row[axis]):
            first = substitute(inner.outer(length), at_first)
            if not inner.is_outside(first):
                return []
            row[axis] = select(facts.value(node.inputs[0]) > 0, row[axis], first)
    return row


class RestoreRowShapes(GraphRewriter):
    """Gives the outputs of a scan that ran no step their shape, (0, n) and not (0, 0).

    It runs after the rewrites that would take such a reshape for useless.
    """

    def apply(self, fgraph: FunctionGraph) -> None:
        facts = Evidence(fgraph)
        for node in list(toposort(fgraph.outputs)):
            if not isinstance(node.op, Scan) or not _may_skip(node, facts):
                continue
            for out in node.op.outer_nitsot_outs(node.outputs):
                if not (row := _row_of_no_steps(out, facts)):
                    continue
                uses = list(fgraph.clients[out])
                shape = [out.shape[0], *map(facts.variable, row)]
                # The scan's own type may promise lengths that an empty run lacks.
                restored = out.type.filter_variable(out.reshape(shape))
                for client, position in uses:
                    fgraph.change_node_input(client, position, restored, "restore_rows")
