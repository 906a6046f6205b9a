"""The pass that finds nutpie's functions."""

from pytensor.compile.aliasing import alias_root
from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter

from shape_infer.upstream import NUTPIE_POINT


class MarkResults(GraphRewriter):
    """Ends each of nutpie's functions with `AsResults`."""

    def apply(self, fgraph: FunctionGraph) -> None:
        first = [variable.name for variable in fgraph.inputs[:1]]
        if fgraph.update_mapping is None or first != [NUTPIE_POINT]:
            return
        # These load numba.
        from rewrites.kernels.op import copied
        from rewrites.samplers.nutpie_results import AsResults

        results = fgraph.outputs[: len(fgraph.outputs) - len(fgraph.update_mapping)]
        # PyTensor would add these copies after that op, and so undo it.
        results = [v if alias_root(v).owner else copied(v) for v in results]
        for k, new in enumerate(AsResults(len(results)).make_node(*results).outputs):
            client = fgraph.get_output_client(k)
            fgraph.change_node_input(*client, new, "shapeproof_nutpie_results")
