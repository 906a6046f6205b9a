"""A pass that changes a copy, since a sampler's model may still hold the nodes."""

from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.features import Feature
from pytensor.graph.rewriting.basic import GraphRewriter

from rewrites.guard import is_guarded
from shape_infer.upstream import feature_of


class _Done(Feature):
    def __init__(self) -> None:
        self.passes: set[type] = set()


class FirstPass(GraphRewriter):
    """Replaces the outputs before the guard, once, even from within an equilibrium."""

    def new_outputs(self, outputs: list[Variable]) -> list[Variable]:
        raise NotImplementedError

    def apply(self, fgraph: FunctionGraph) -> None:
        if (done := feature_of(fgraph, _Done)) is None:
            fgraph.attach_feature(done := _Done())
        if type(self) in done.passes or is_guarded(fgraph):
            return
        done.passes.add(type(self))
        for k, new in enumerate(self.new_outputs(list(fgraph.outputs))):
            client = fgraph.get_output_client(k)
            fgraph.change_node_input(*client, new, type(self).__name__)
