"""The holds are placed right before a gradient, and go when a function is compiled."""

from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter, MergeOptimizer
from pytensor.graph.rewriting.db import RewriteDatabase, RewriteDatabaseQuery

from rewrites.engine.stages import is_last_pass
from rewrites.slopes.hold import is_held, released
from rewrites.slopes.placement import with_holds
from shape_infer.upstream import has_mode


class PlaceHolds(GraphRewriter):
    """Ends `stabilize`. The explicit inputs are the parameters, and the rest is data."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if fgraph.update_mapping is not None or not is_last_pass(fgraph):
            return
        outputs = list(fgraph.outputs)
        data = SharedVariable | Constant
        parameters = {x for x in fgraph.inputs if not isinstance(x, data)}
        is_cost = len(outputs) == 1 and not has_mode(fgraph)
        costs = [y for y in outputs if is_cost and getattr(y.type, "ndim", 1) == 0]
        copies = with_holds(outputs, parameters, costs=costs)
        for position, y in enumerate(outputs):
            if y in copies:
                node = fgraph.get_output_client(position)[0]
                fgraph.change_node_input(node, 0, copies[y], "shapeproof_holds")
        # A further pass would cost time, and could move work out from behind a hold.
        fgraph.change_tracker.reset()


class HoldsDatabase(RewriteDatabase):
    """A query puts databases last, so only as one do the holds follow the rules."""

    def query(self, query: RewriteDatabaseQuery) -> GraphRewriter:
        return PlaceHolds()


class ReleaseHolds(GraphRewriter):
    """By now a gradient has its switches, and the holds only hinder other rewrites."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if not any(
            is_held(node.outputs[0]) for node in fgraph.apply_nodes if node.outputs
        ):
            return
        for held in (node.outputs[0] for node in fgraph.toposort()):
            if is_held(held) and held in fgraph.variables:
                new = released(held, held.owner.inputs[1])
                fgraph.replace(held, new, "shapeproof_release")
        MergeOptimizer().rewrite(fgraph)
