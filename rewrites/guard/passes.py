"""The guard's passes: one before every other rewrite, and one after all of them."""

from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter, get_active_mode
from pytensor.graph.traversal import toposort
from pytensor.link.jax.linker import JAXLinker
from pytensor.link.mlx.linker import MLXLinker
from pytensor.link.numba.linker import NumbaLinker
from pytensor.link.pytorch.linker import PytorchLinker

from rewrites.guard.ops import After, Check, Wait, anchored, prepare_for_numba
from rewrites.guard.placement import place_guard
from shape_infer import facts_of
from shape_infer.decide import eager_nodes
from shape_infer.upstream import has_mode

_REASON = "shapeproof_seal"


class BackendError(NotImplementedError, AssertionError):
    """A backend that cannot run the guard. PyTensor lets out only an `AssertionError`."""


def is_guarded(fgraph: FunctionGraph) -> bool:
    """Say whether every call that reaches the graph's ops is valid."""
    return facts_of(fgraph).is_guarded


class PlaceGuard(GraphRewriter):
    """Infers the graph as it was written, and checks what is not proved."""

    def add_requirements(self, fgraph: FunctionGraph) -> None:
        # Only an inner graph knows its mode before rewriting starts. It was guarded with
        # the graph around it, which knew more than it does.
        if has_mode(fgraph):
            facts_of(fgraph).adopt(None, None)

    def apply(self, fgraph: FunctionGraph) -> None:
        if isinstance(
            linker := get_active_mode(fgraph).linker, MLXLinker | PytorchLinker
        ):
            raise BackendError(
                f"shapeproof cannot guard graphs for {type(linker).__name__}. Use numba, "
                'C, Python or JAX, or compile with mode.excluding("shapeproof").'
            )
        if not is_guarded(fgraph):
            # Only a function is sure to compute all of its outputs together.
            is_function = fgraph.update_mapping is not None
            place_guard(fgraph, on_every_output=not is_function)
            if not is_function:
                prepare_for_numba()  # It may be compiled after `disable`.


class SealGuard(GraphRewriter):
    """Makes every use of an input wait for the check on entry.

    Until now that check hung on an output, out of other rewrites' way. A data
    dependency, unlike an ordering, holds in every linker and in a function's copies.
    """

    def apply(self, fgraph: FunctionGraph) -> None:
        fgraph.remove_feature(facts_of(fgraph))
        linker = get_active_mode(fgraph).linker
        if isinstance(linker, NumbaLinker):
            prepare_for_numba()
        entry = [
            node
            for node in toposort(fgraph.outputs)
            if isinstance(node.op, Check) and node.op.on_entry
        ]
        if not entry:
            return
        # JAX traces a scalar input as a plain int only if nothing else takes it.
        least_rank = int(isinstance(linker, JAXLinker))
        others = fgraph.apply_nodes.difference(entry)
        uses = {
            variable: [use for use in fgraph.clients[variable] if use[0] in others]
            for variable in fgraph.inputs
            if getattr(variable.type, "ndim", -1) >= least_rank
        }
        if waiting := [variable for variable in uses if uses[variable]]:
            tokens = [node.outputs[0] for node in entry]
            gate = After(Wait.SHAPE, len(waiting)).make_node(*waiting, *tokens)
            for variable, gated in zip(waiting, gate.outputs, strict=True):
                for node, position in uses[variable]:
                    fgraph.change_node_input(node, position, gated, _REASON)
            _drop_anchors(fgraph, gate)


def _drop_anchors(fgraph: FunctionGraph, gate: Apply) -> None:
    """Unhook the check on entry from the outputs, if they need the gate in any case."""
    if gate not in eager_nodes(fgraph.outputs):
        return
    for token in gate.inputs[gate.op.count :]:
        for anchor, _ in list(fgraph.clients[token]):
            if anchor is not gate and isinstance(anchor.op, After):
                value, *tokens = anchor.inputs
                left = [other for other in tokens if other is not token]
                fgraph.replace(anchor.outputs[0], anchored(value, left), _REASON)
