"""numba's linker, changed to put off compiling until that pays.

Most functions are called once, or once for each draw. numba takes seconds over them,
where Python takes some microseconds more for each call.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pytensor.compile.mode import NUMBA, predefined_linkers
from pytensor.graph import FunctionGraph
from pytensor.link.numba import NumbaLinker

from shape_infer import upstream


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


@contextmanager
def staged_linking() -> Iterator[None]:
    """Have the name "numba", and the modes that PyTensor keeps, stand for our linker."""
    stock, ours = predefined_linkers["numba"], StagedLinker()
    _exchange(NumbaLinker, ours)
    try:
        yield
    finally:
        _exchange(StagedLinker, stock)


def _exchange(old: type, new: NumbaLinker) -> None:
    if type(predefined_linkers["numba"]) is old:
        predefined_linkers["numba"] = new
    for mode in (NUMBA, *upstream.default_modes()):
        if type(mode.linker) is old:
            mode.linker = new
        if type(mode.provided_linker) is old:
            mode.provided_linker = new
