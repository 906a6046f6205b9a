"""numba's linker, changed to put off compiling until that pays.

Most functions are called once, or once for each draw. numba takes seconds over them,
where Python takes some microseconds more for each call.
"""

from collections.abc import Callable
from typing import Any

from pytensor.graph import FunctionGraph
from pytensor.link.numba import NumbaLinker

from shape_infer import upstream


class StagedLinker(NumbaLinker):
    """A function's nodes are called from Python at first. `vm.jit_fn` is numba's still."""

    def fgraph_convert(self, fgraph: FunctionGraph, **kwargs: Any) -> Any:
        from rewrites.backends.numba.whole import funcify_thinly, is_thin

        if is_thin(fgraph):
            return funcify_thinly(fgraph, **kwargs), None
        return super().fgraph_convert(fgraph, **kwargs)

    def jit_compile(self, fn_and_cache: Any) -> Callable:
        from rewrites.backends.numba.stages import staged
        from rewrites.backends.numba.whole import is_thin

        jit_fn = super().jit_compile(fn_and_cache)
        if [variable.name for variable in self.fgraph.inputs] == [
            upstream.NUTPIE_POINT
        ]:
            # Only nutpie's own function calls it, so it need not be compiled apart.
            jit_fn.targetoptions["inline"] = (
                "always" if is_thin(self.fgraph) else "never"
            )
        return staged(self.fgraph, jit_fn)

    def create_jitable_thunk(self, *args: Any) -> tuple[Any, Any, Any]:
        thunks, nodes, function = super().create_jitable_thunk(*args)
        return thunks, nodes, getattr(function, "jit_fn", function)
