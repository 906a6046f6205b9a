"""The passes that prepare inner graphs, make the kernels, and tidy up after them."""

from copy import copy
from typing import Any

from pytensor.compile import optdb
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.compile.rewriting import rewrite_inner_graph
from pytensor.graph import FunctionGraph, Op
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.scan.op import Scan
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.symbolic import FusibleSymbolicOp, FusibleSymbolicOpDerivative

from rewrites.guard import is_guarded
from rewrites.linalg.triangular import TriangularOp
from shape_infer import upstream


class SimplifyInnerGraphs(GraphRewriter):
    """Gives inner graphs the rewrites that the graph around them has had so far.

    PyTensor rewrites them last. One that had become part of a kernel by then would
    miss out, on the rewrites for numerical stability among others.
    """

    POSITION = 48.92

    def apply(self, fgraph: FunctionGraph) -> None:
        if _can_fuse(fgraph):
            rewrite_inner_graph(fgraph, self._applies_to, self._simplify)

    @staticmethod
    def _applies_to(op: Op) -> bool:
        is_simple = isinstance(op, FusibleSymbolicOp | FusibleSymbolicOpDerivative)
        if is_simple or isinstance(op, TriangularOp):
            return False
        if not isinstance(op, Scan | OpFromGraph):
            return False
        return not any(isinstance(var.type, RandomType) for var in op.inner_inputs)

    def _simplify(
        self, linker: Any, op: Op, node: Any, inner: FunctionGraph, *, mode: Mode
    ) -> None:
        query = copy(upstream.query_of(mode))
        query.position_cutoff = (
            self.POSITION + 0.01
        )  # This pass too, for nested graphs.
        mode.optdb.query(query).rewrite(inner)


class FuseKernels(GraphRewriter):
    """Replaces regions of a graph with kernels."""

    # Once lazy branches have left the graph, and before PyTensor's own fusion.
    POSITION = 48.95

    def apply(self, fgraph: FunctionGraph) -> None:
        # The compiler is loaded by the first graph that needs it.
        from rewrites.kernels.regions import find_regions
        from rewrites.kernels.replace import replace_region

        if _can_fuse(fgraph):
            for region in find_regions(fgraph):
                replace_region(fgraph, region)


class ReleaseKernels(GraphRewriter):
    """Takes kernels, and so their data, out of the caches of stock's later passes."""

    POSITION = 202

    def apply(self, fgraph: FunctionGraph) -> None:
        upstream.forget_ops(optdb)


def _can_fuse(fgraph: FunctionGraph) -> bool:
    """Kernels trust index arrays, and know nothing of the order of in-place ops."""
    in_place = any(node.op.destroy_map for node in fgraph.apply_nodes)
    return is_guarded(fgraph) and not in_place
