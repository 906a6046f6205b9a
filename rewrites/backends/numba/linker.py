"""numba's linker, changed to put off compiling until that pays.

Most functions are called once, or once for each draw. numba takes seconds over them,
where Python takes some microseconds more for each call.
"""

from collections.abc import Callable
from typing import Any

from pytensor.graph import FunctionGraph
from pytensor.link.numba import NumbaLinker


class StagedLinker(NumbaLinker):
    """A function's nodes are called from Python at first. `vm.jit_fn` is numba's still."""

    def fgraph_convert(self, fgraph: FunctionGraph, **kwargs: Any) -> Any:
        from rewrites.backends.numba.whole import funcify_thinly

        thin = funcify_thinly(fgraph, **kwargs)
        return (thin, None) if thin else super().fgraph_convert(fgraph, **kwargs)

    def jit_compile(self, fn_and_cache: Any) -> Callable:
        from rewrites.backends.numba.stages import staged

        return staged(self.fgraph, super().jit_compile(fn_and_cache))

    def create_jitable_thunk(self, *args: Any) -> tuple[Any, Any, Any]:
        thunks, nodes, function = super().create_jitable_thunk(*args)
        return thunks, nodes, getattr(function, "jit_fn", function)
