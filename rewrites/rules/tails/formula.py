"""Scalar ops with a gradient of their own, whose value is written out in stock ops."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Constant, FunctionGraph, Variable
from pytensor.graph.rewriting.basic import GraphRewriter, copy_stack_trace
from pytensor.graph.traversal import toposort
from pytensor.tensor.elemwise import Elemwise

from shape_infer.upstream import props


class Formula(ps.ScalarOp):
    """One elementwise op to the rules and to `grad`. No backend ever sees it.

    Its operands and its result have one floating-point type.
    """

    __props__: tuple[str, ...] = ()
    #: Stock's patterns read this of every scalar op.
    output_types_preference = None

    def define(self, *inputs: Any) -> Variable:
        raise NotImplementedError

    def slopes(self, result: Any, *inputs: Any) -> Sequence[Variable]:
        raise NotImplementedError(f"{self} has no gradient")

    def __init__(self, *values: Any) -> None:
        self.__dict__.update(zip(self.__props__, values, strict=True))

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value}" for name, value in props(self).items())
        return type(self).__name__ + (options and f"{{{options}}}")

    def make_node(self, *inputs: Any) -> Apply:
        operands = list(map(ps.as_scalar, inputs))
        dtype = ps.upcast("float32", *(x.type.dtype for x in operands))
        return Apply(self, operands, [ps.get_scalar_type(dtype)()])

    def resolve_dtypes(self, input_dtypes: Sequence[str]) -> tuple[Any, Any]:
        return tuple(input_dtypes), (ps.upcast("float32", *input_dtypes),)

    def impl(self, *inputs: Any) -> Any:
        with np.errstate(all="ignore"):
            return _composite(self).impl(*map(np.float64, inputs))

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        dtype = outputs[0].type.dtype
        slopes = self.slopes(outputs[0], *(ps.cast(x, dtype) for x in inputs))
        return [
            ps.cast(cotangents[0] * slope, dtype)
            if isinstance(slope.type, ps.ScalarType)
            else slope
            for slope in slopes
        ]


def number(value: float, like: Variable) -> Variable:
    return ps.constant(np.dtype(like.type.dtype).type(value), dtype=like.type.dtype)


def is_not(test: Variable) -> Variable:
    """In a fused op of the Python backend, ``~True`` is -2, which is true."""
    return ps.eq(test, 0)


@cache
def _definition(op: Formula, dtype: str) -> tuple[list[Variable], Variable]:
    """Kept for the process: a small graph for each of our few ops and each dtype."""
    inputs = [ps.get_scalar_type(dtype)() for _ in range(op.nin)]
    return inputs, ps.cast(op.define(*inputs), dtype)


@cache
def _composite(op: Formula) -> ps.Composite:
    inputs, output = _definition(op, "float64")
    return ps.Composite(inputs, [output])


def is_formula(x: Variable) -> bool:
    return isinstance(getattr(x.owner_op, "scalar_op", None), Formula)


def written_out(y: Variable, operands: Sequence[Variable]) -> Variable:
    """Return the formula that makes `y` in stock ops, on these operands."""
    inputs, output = _definition(y.owner.op.scalar_op, y.type.dtype)
    tensors = {
        x: operand.astype(y.type.dtype)
        for x, operand in zip(inputs, operands, strict=True)
    }
    for node in toposort([output]):
        for x in node.inputs:
            if isinstance(x, Constant):
                data = np.full([1] * y.type.ndim, x.data, x.type.dtype)
                tensors[x] = pt.constant(data, dtype=x.type.dtype)
        made = Elemwise(node.op).make_node(*(tensors[x] for x in node.inputs))
        tensors.update(zip(node.outputs, made.outputs, strict=True))
    return y.type.filter_variable(tensors[output])


class WriteOutFormulas(GraphRewriter):
    """Runs once the rules on data are done, and before constants are last folded."""

    def apply(self, fgraph: FunctionGraph) -> None:
        for y in [
            y for node in fgraph.apply_nodes for y in node.outputs if is_formula(y)
        ]:
            new = copy_stack_trace(y, written_out(y, y.owner.inputs))
            fgraph.replace(y, new, "shapeproof_formulas")
