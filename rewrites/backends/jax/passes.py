"""What JAX needs to trace a graph: every length must be a plain integer."""

from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter

from rewrites.backends.jax.windows import gather_moving_windows


class MovingWindows(GraphRewriter):
    """Runs before scan's own rewrites part a window's end from its start."""

    def apply(self, fgraph: FunctionGraph) -> None:
        gather_moving_windows(fgraph)


class ConcreteSizes(GraphRewriter):
    """Runs before fusion hides the arithmetic."""

    def apply(self, fgraph: FunctionGraph) -> None:
        from rewrites.backends.jax.sizes import make_sizes_concrete

        make_sizes_concrete(fgraph)
