"""Lower whole graphs."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.fg import AbstractFunctionGraph
from pytensor.scalar import ScalarType
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.type import TensorType
from pytensor.tensor.type_other import NoneTypeT

from rewrites.kernels.ir.domain import long_axes
from rewrites.kernels.ir.expr import INDEX, Expr, literal, make
from rewrites.kernels.ir.schedule import Program, schedule
from rewrites.kernels.ir.statements import Buffer, Need
from rewrites.kernels.ir.tensor import Computed, Strided, Tensor, c_strides, scalar
from rewrites.kernels.ir.tiles import in_tiles
from rewrites.kernels.lowering.constants import constant
from rewrites.kernels.lowering.context import DTYPES, Context, UnsupportedError, lower

# Reading a tensor recurses through those it is made of. This bounds the recursion.
MAX_DEPTH = 48


def lower_program(
    fgraph: AbstractFunctionGraph, layouts: Sequence[str] = ()
) -> Program:
    """Each input's layout is "C", "F" or "A" for any strides. The default is "C"."""
    buffers = _input_buffers(fgraph.inputs)
    layouts = layouts or "C" * len(buffers)
    # A first pass finds the lengths that must agree, so that the second can give
    # loops over them one domain, and know as many of them as possible by value.
    survey, ctx = Context(), Context()
    lower_graph(fgraph, survey, [Strided.of(buffer) for buffer in buffers])
    inputs, parameters = [], {}
    for i, (buffer, layout) in enumerate(zip(buffers, layouts, strict=True)):
        shape = tuple(ctx.same(n, survey.representative(n)) for n in buffer.shape)
        free = tuple(make("stride", INDEX, detail=(i, a)) for a in range(len(shape)))
        strides = {"C": c_strides(shape), "F": c_strides(shape[::-1])[::-1], "A": free}
        inputs.append(Strided(buffer, shape, strides[layout]))
        parameters[buffer] = buffer.shape + free * (layout == "A")

    outputs: dict[Buffer, None] = {}
    for tensor in lower_graph(fgraph, ctx, inputs):
        stored = tensor.stored() if isinstance(tensor, Computed | Strided) else None
        is_own = stored and stored.is_whole and stored.buffer.writers
        if not (stored and is_own) or stored.buffer in outputs:
            stored = tensor.copy()
        outputs[stored.buffer] = None
    result = Need(list(outputs), [n for buffer in outputs for n in buffer.shape])
    return Program(parameters, list(outputs), in_tiles(schedule([*ctx.checks, result])))


def can_lower(node: Apply) -> bool:
    """Try the node on its own."""
    if lower.dispatch(type(node.op)) is lower.dispatch(object):
        return False
    try:
        variables = [var for var in node.inputs if not isinstance(var, Constant)]
        tensors = map(Strided.of, _input_buffers(variables))
        _lower_node(node, Context(), dict(zip(variables, tensors, strict=True)))
    except UnsupportedError:
        return False
    return True


def lower_graph(
    fgraph: AbstractFunctionGraph, ctx: Context, inputs: Sequence[Tensor]
) -> list[Tensor]:
    tensors = {
        var: ctx.specify(tensor, _static_shape(var))
        for var, tensor in zip(fgraph.inputs, inputs, strict=True)
    }
    nodes = fgraph.toposort()
    readers = Counter(fgraph.outputs)
    for node in nodes:
        if not isinstance(node.op, Shape | Shape_i):
            readers.update(node.inputs)
    for node in nodes:
        for var, tensor in zip(
            node.outputs, _lower_node(node, ctx, tensors), strict=True
        ):
            if isinstance(tensor, Computed) and readers[var] > 1:
                tensor.has_one_reader = False
            if not long_axes(tensor.shape):
                tensor = scalar(tensor.item()).broadcast(tensor.shape)
            tensors[var] = tensor.stored() if tensor.depth > MAX_DEPTH else tensor
    return [_tensor_of(var, ctx, tensors) for var in fgraph.outputs]


def _lower_node(
    node: Apply, ctx: Context, tensors: dict[Variable, Tensor]
) -> list[Tensor]:
    shapes = [_static_shape(var) for var in node.outputs]
    inputs = [
        _tensor_of(var, ctx, tensors)
        for var in node.inputs
        if not isinstance(var.type, NoneTypeT)
    ]
    result = lower(node.op, node, ctx, *inputs)
    outputs = result if isinstance(result, list) else [result]
    return [ctx.specify(t, shape) for t, shape in zip(outputs, shapes, strict=True)]


def _tensor_of(var: Variable, ctx: Context, tensors: dict[Variable, Tensor]) -> Tensor:
    if var not in tensors:
        _static_shape(var)
        tensors[var] = constant(np.asarray(var.data, var.type.dtype), ctx)
    return tensors[var]


def _static_shape(var: Variable) -> list[Expr | None]:
    """The known lengths of a variable, if kernels can hold its type at all."""
    if type(var.type) not in (TensorType, ScalarType) or var.type.dtype not in DTYPES:
        raise UnsupportedError(var.type)
    return [n if n is None else literal(n) for n in var.type.shape]


def _input_buffers(variables: Sequence[Variable]) -> list[Buffer]:
    lengths = (make("length", INDEX, detail=i) for i in itertools.count())
    shapes = [tuple(next(lengths) for _ in _static_shape(var)) for var in variables]
    return [Buffer(v.type.dtype, s) for v, s in zip(variables, shapes, strict=True)]


@lower.register(OpFromGraph)
def _inner_graph(
    op: OpFromGraph, node: Apply, ctx: Context, *inputs: Tensor
) -> list[Tensor]:
    if len(inputs) != len(op.fgraph.inputs):
        raise UnsupportedError(op)
    return lower_graph(op.fgraph, ctx, inputs)
