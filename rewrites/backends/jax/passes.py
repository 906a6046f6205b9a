"""What JAX needs to trace a graph: every length must be a plain integer."""

from importlib import import_module

from pytensor.graph import FunctionGraph
from pytensor.graph.rewriting.basic import GraphRewriter

from rewrites.backends.jax.windows import gather_moving_windows
from rewrites.guard import is_guarded
from rewrites.guard.stretch import Resize


class MovingWindows(GraphRewriter):
    """Runs before scan's own rewrites part a window's end from its start."""

    def apply(self, fgraph: FunctionGraph) -> None:
        gather_moving_windows(fgraph)


class ConcreteSizes(GraphRewriter):
    """Runs before fusion hides the arithmetic."""

    def apply(self, fgraph: FunctionGraph) -> None:
        from rewrites.backends.jax.sizes import make_sizes_concrete

        make_sizes_concrete(fgraph)


class PrepareFractions(GraphRewriter):
    """Teaches JAX the loop behind the slope of a tail in its shape parameter."""

    def apply(self, fgraph: FunctionGraph) -> None:
        import_module("rewrites.backends.jax.fractions")


class PrepareStretches(GraphRewriter):
    """Lets JAX trace a `Stretch` or a `SumTo`, even in a graph that has no guard."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if any(isinstance(node.op, Resize) for node in fgraph.apply_nodes):
            import_module("rewrites.backends.jax.broadcasting")
            if not is_guarded(fgraph):
                ConcreteSizes().apply(fgraph)
