"""A graph that was rewritten for numba, as a Python function that calls node after node.

Kernels are machine code already. Most other nodes only make views or draw numbers,
which NumPy does as well. numba compiles each of the rest alone.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import config
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.fg import AbstractFunctionGraph
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch import basic as dispatch
from pytensor.raise_op import Assert, CheckAndRaise
from pytensor.scalar import ScalarType
from pytensor.tensor import basic, subtensor
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Argmax
from pytensor.tensor.random.op import RandomVariableWithCoreShape
from pytensor.tensor.random.type import RandomGeneratorType
from pytensor.tensor.shape import Reshape, Shape, Shape_i, SpecifyShape
from pytensor.tensor.sort import SortOp
from pytensor.tensor.type_other import NoneTypeT

from rewrites.backends.numba import draws
from rewrites.guard.ops import After, Check, GuardOp

type Step = Callable[..., Sequence[Any]]

#: With more nodes for numba, it is sooner done with the graph as a whole.
MAX_COMPILED_ALONE = 8
_TYPES = (pt.TensorType, ScalarType, RandomGeneratorType, NoneTypeT)
#: Their `perform` gives the bits that numba would, about as fast at any size.
_PERFORMED = {
    *(DeepCopyOp, ViewOp, DimShuffle, CheckAndRaise, Assert, SortOp),
    *(Shape, Shape_i, SpecifyShape, Reshape),
    *(basic.ScalarFromTensor, basic.TensorFromScalar, basic.MakeVector, basic.Eye),
    *(basic.Alloc, basic.AllocEmpty, basic.Join, basic.Split, basic.Nonzero),
    *(subtensor.Subtensor, subtensor.IncSubtensor, subtensor.AdvancedSubtensor),
    Argmax,
}


def suits(fgraph: AbstractFunctionGraph) -> bool:
    nodes = _all_nodes(fgraph)
    variables = [v for node in nodes for v in (*node.inputs, *node.outputs)]
    is_plain = all(type(v.type) in _TYPES for v in variables)
    alone = sum(_maker(node) is _compiled_alone for node in nodes)
    return is_plain and bool(fgraph.outputs) and alone <= MAX_COMPILED_ALONE


def is_random(fgraph: AbstractFunctionGraph) -> bool:
    return any(isinstance(v.type, RandomGeneratorType) for v in fgraph.variables)


def function_of(
    fgraph: AbstractFunctionGraph, constants: Mapping[Variable, Any] | None = None
) -> Step:
    """The result keeps nothing between calls, so threads may share it."""
    nodes = fgraph.toposort()
    last_reader = {var: node for node in nodes for var in node.inputs}
    names: dict[Variable, str] = {}
    scope: dict[str, Any] = {}

    def listed(variables: Sequence[Variable]) -> str:
        for var in variables:
            names.setdefault(var, f"v{len(names)}")
            if isinstance(var, Constant):
                scope[names[var]] = (constants or {}).get(var, var.data)
        return "".join(f"{names[var]}, " for var in variables)

    lines = [f"def graph({listed(fgraph.inputs)}):"]
    for var in fgraph.inputs:
        scope[f"as_{names[var]}"] = _converter(var)
        lines.append(f"{names[var]} = as_{names[var]}({names[var]})")
    for k, node in enumerate(nodes):
        scope[f"step{k}"] = _maker(node)(node)
        lines.append(f"{listed(node.outputs)} = step{k}({listed(node.inputs)})")
        spent = [v for v in dict.fromkeys(node.inputs) if last_reader[v] is node]
        lines += [
            f"del {names[v]}" for v in spent if v.owner and v not in fgraph.outputs
        ]
    lines.append(f"return {listed(fgraph.outputs)}")
    exec("\n    ".join(lines), scope)
    return scope.pop("graph")


def _all_nodes(fgraph: AbstractFunctionGraph) -> list[Apply]:
    nodes = list(fgraph.apply_nodes)
    for node in nodes:
        if _maker(node) is _inner_graph:
            nodes += node.op.fgraph.apply_nodes
    return nodes


def _maker(node: Apply) -> Callable[[Apply], Step]:
    op, kind = node.op, type(node.op)
    if hasattr(kind, "step"):
        return lambda node: op.step()
    if kind is Check:
        return lambda node: partial(_checked, op.function)
    if kind is After:
        return lambda node: lambda *values: values[: op.count]
    if kind is RandomVariableWithCoreShape:
        return _drawn if draws.is_known(op.core_op) else _compiled_alone
    for_numba = dispatch.numba_funcify.dispatch
    if for_numba(kind) is for_numba(OpFromGraph):
        return _inner_graph
    if kind in _PERFORMED or isinstance(op, GuardOp) or _has_only_perform(kind):
        return _performed
    return _compiled_alone


def _has_only_perform(kind: type) -> bool:
    registries = dispatch.numba_funcify, dispatch.numba_funcify_and_cache_key
    return all(each.dispatch(kind) is each.dispatch(object) for each in registries)


def _checked(check: Callable[..., bool], *values: Any) -> tuple[np.bool_]:
    return (np.bool_(check(*values)),)


def _inner_graph(node: Apply) -> Step:
    return function_of(node.op.fgraph)


def _drawn(node: Apply) -> Step:
    return draws.step(node, otherwise=partial(_compiled_alone, node))


def _performed(node: Apply) -> Step:
    perform, converters = node.op.perform, list(map(_converter, node.outputs))

    def step(*values: Any) -> list[Any]:
        storage: list[list[Any]] = [[None] for _ in converters]
        perform(node, list(values), storage)
        return [convert(cell[0]) for convert, cell in zip(converters, storage)]  # noqa: B905

    return step


def _compiled_alone(node: Apply) -> Step:
    inner, key = dispatch.numba_funcify_ensure_cache(node.op, node=node, storage_map={})
    names = ", ".join(f"x{k}" for k in range(len(node.inputs)))
    results = f"inner({names})" + "," * (len(node.outputs) == 1)
    # PyTensor silences numba's "Cannot cache" for functions whose name begins like this.
    name = "numba_funcified_fgraph_node"
    outer = compile_numba_function_src(
        f"def {name}({names}): return {results}",
        name,
        {"inner": inner, "__name__": __name__},
        cache_key=key and f"{key}_fastmath{int(config.numba__fastmath)}",
    )
    compiled = dispatch.numba_njit(outer, final_function=True, cache=key is not None)
    converters = list(map(_converter, node.outputs))
    return lambda *values: list(map(operator.call, converters, compiled(*values)))


def _converter(var: Variable) -> Callable[[Any], Any]:
    """numba gives Python's numbers, and under `trust_input` so may a caller."""
    if isinstance(var.type, pt.TensorType):
        return partial(np.asarray, dtype=np.dtype(var.type.dtype))
    if isinstance(var.type, ScalarType):
        return np.dtype(var.type.dtype).type
    return lambda value: value
