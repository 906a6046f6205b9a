"""numba's linker, changed to put off compiling until that pays.

Most functions are called once, or once for each draw. numba takes seconds over them,
where Python takes some microseconds more for each call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pytensor.graph import Constant, FunctionGraph, Variable
from pytensor.link.numba import NumbaLinker

from shape_infer.upstream import NUTPIE_POINT

#: numba copies a constant of up to this size into its code, and reads others in place.
MAX_COPIED_BYTES = 10**6


class StagedLinker(NumbaLinker):
    """A function's nodes are called from Python at first. `vm.jit_fn` is numba's still."""

    def fgraph_convert(self, fgraph: FunctionGraph, **kwargs: Any) -> Any:
        from rewrites.backends.numba.whole import funcify_thinly, is_thin

        constants = _copied_constants(fgraph)
        cells = {var: [data] for var, data in constants.items()}
        kwargs["storage_map"] = kwargs.get("storage_map", {}) | cells
        if is_thin(fgraph):
            function, key = funcify_thinly(fgraph, **kwargs), None
        else:
            function, key = super().fgraph_convert(fgraph, **kwargs)
        function.constants = constants
        return function, key

    def jit_compile(self, fn_and_cache: Any) -> Callable:
        from rewrites.backends.numba.stages import staged
        from rewrites.backends.numba.whole import is_thin

        jit_fn = super().jit_compile(fn_and_cache)
        names = [variable.name for variable in self.fgraph.inputs]
        if names == [NUTPIE_POINT] and is_thin(self.fgraph):
            # Only nutpie's own function calls it, so it need not be compiled apart.
            jit_fn.targetoptions["inline"] = "always"
        return staged(self.fgraph, fn_and_cache[0].constants, jit_fn)

    def create_jitable_thunk(self, *args: Any) -> tuple[Any, Any, Any]:
        thunks, nodes, function = super().create_jitable_thunk(*args)
        return thunks, nodes, getattr(function, "jit_fn", function)


def _copied_constants(fgraph: FunctionGraph) -> dict[Variable, np.ndarray]:
    """Both stages read these, whatever the user does to the arrays afterwards."""
    data = {var: var.data for var in fgraph.variables if isinstance(var, Constant)}
    return {
        var: value.copy("K")
        for var, value in data.items()
        if isinstance(value, np.ndarray) and value.nbytes <= MAX_COPIED_BYTES
    }
