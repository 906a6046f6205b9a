"""The op that stands for a region of the graph."""

from functools import cached_property
from importlib import import_module
from typing import Any

from pytensor.compile.inner_function import HasInnerFunction
from pytensor.compile.ops import deep_copy_op
from pytensor.graph import Apply, Op, Variable
from pytensor.graph.fg import FrozenFunctionGraph

from rewrites.backends.numba.compiled import CompiledKernel
from rewrites.kernels.lowering import lower_program


class Kernel(HasInnerFunction, Op):
    """An inner graph that numba runs as a single function. It writes to no input."""

    __props__ = ("fgraph",)
    is_numba_intrinsic = True

    def __init__(self, fgraph: FrozenFunctionGraph):
        # Here, so that unpickling registers the op with numba too.
        import_module("rewrites.backends.numba.kernels")
        self.fgraph = fgraph
        self.program = lower_program(fgraph)

    @cached_property
    def compiled(self) -> CompiledKernel:
        return CompiledKernel(self.fgraph, self.program)

    def step(self) -> CompiledKernel:
        """Return what a function calls for this op until numba has compiled it."""
        return self.compiled

    def __reduce__(self) -> tuple:
        return Kernel, (self.fgraph,)

    def __str__(self) -> str:
        return f"Kernel{{{len(self.fgraph.apply_nodes)} ops}}"

    def clone(self) -> "Kernel":
        return self

    def make_node(self, *inputs: Variable) -> Apply:
        pairs = zip(self.fgraph.inputs, inputs, strict=True)
        checked = [inner.type.filter_variable(outer) for inner, outer in pairs]
        return Apply(self, checked, [output.type() for output in self.fgraph.outputs])

    def perform(self, node: Apply, inputs: list, outputs: list[list[Any]]) -> None:
        for storage, value in zip(outputs, self.fn(*inputs), strict=True):
            storage[0] = value.copy()


def copied(x: Variable) -> Variable:
    """Return a copy by a kernel, which compiles in a tenth of numba's time for one."""
    if x.type.dtype != "float64":
        return deep_copy_op(x)
    inner = x.type()
    return Kernel(FrozenFunctionGraph.from_io([inner], [inner])).make_node(x).out
