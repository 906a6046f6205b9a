"""`Stretch` repeats an axis if its length is 1, and `SumTo` is its transpose."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, Constant, Variable
from pytensor.link.c.type import Generic
from pytensor.tensor.blockwise import vectorize_node_fallback
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Shape_i

import shape_infer
from rewrites.guard.ops import GuardOp, prepare_for_numba
from shape_infer import ShapeError
from shape_infer.facts.traits import Trait, declare
from shape_infer.registry import Shapes
from shape_infer.scope import Scope
from shape_infer.upstream import register_vectorize

MISFIT = "an axis of length {0} does not broadcast to length {1}"
MAX_LOOK_BACK = 8


class AxisLength(Shape_i):
    """``x.shape[i]``, except that it stays one scalar when `x` gets batch axes."""

    def pushforward(self, inputs: Any, outputs: Any, tangents: Any) -> list[Variable]:
        return [disconnected_type()]


def length_of(x: Variable, axis: int) -> Variable:
    if (static := x.type.shape[axis]) is not None:
        return pt.constant(static, dtype="int64")
    # Building on the last stretch's length keeps a long sum's shape arithmetic linear.
    source = x
    for _ in range(MAX_LOOK_BACK):
        op = source.owner_op
        if isinstance(op, Stretch) and op.axis == axis:
            return source.owner.inputs[1]
        if not isinstance(op, Stretch | Elemwise):
            break
        operands = source.owner.inputs[: 1 if isinstance(op, Stretch) else None]
        source = next((v for v in operands if v.type.shape[axis] != 1), source)
    return AxisLength(axis)(x)


class Resize(GuardOp):
    """``op(x, length, *tokens)`` gives one axis of `x` that length.

    If the axis has it already, the result is `x` itself. The tokens are those of the
    checks that the lengths fit, which hold the obligations and name the culprits.
    """

    __props__: tuple[str, ...] = ("axis",)
    backends = (
        *GuardOp.backends,
        *(f"rewrites.backends.{name}.broadcasting" for name in ("numba", "jax")),
    )
    params_type = Generic()
    #: Set by the pipeline. A graph with this op needs some passes, enabled or not.
    on_use: ClassVar[Callable[[], None]]

    def __init__(self, axis: int) -> None:
        self.axis = axis
        self.view_map = {0: [0]}
        prepare_for_numba()
        import_module("rewrites.backends.numba.broadcasting")
        Resize.on_use()

    def make_node(self, x: Variable, length: Any, *tokens: Variable) -> Apply:
        length = pt.as_tensor(length, dtype="int64")
        known = max(int(length.data), 0) if isinstance(length, Constant) else None
        output = x.type.clone(shape=self.resized(x.type.shape, known))()
        return Apply(self, [x, length, *tokens], [output])

    def resized(self, shape: Any, length: Any) -> tuple[Any, ...]:
        return (*shape[: self.axis], length, *shape[self.axis + 1 :])

    def compute(self, x: Any, length: Any) -> Any:
        """Return the result, for a NumPy or a JAX array."""
        m, n = x.shape[self.axis], int(length)
        return x if m == n else self.resize(x, m, n)

    def resize(self, x: Any, m: int, n: int) -> Any:
        raise NotImplementedError

    def transposed(self) -> "Resize":
        raise NotImplementedError

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = self.compute(*inputs[:2])

    def get_params(self, node: Apply) -> "Resize":
        return self

    def c_code(
        self, node: Apply, name: str, inputs: list[str], outputs: list[str], sub: Any
    ) -> str:
        return f"""
        Py_XDECREF({outputs[0]});
        {outputs[0]} = (PyArrayObject*)PyObject_CallMethod(
            {sub["params"]}, "compute", "(OO)", {inputs[0]}, {inputs[1]});
        if (!{outputs[0]}) {{ {sub["fail"]} }}
        """

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        return [self.resized(shapes[0], node.inputs[1])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k == 0] for k in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        x, _, *tokens = inputs
        length = length_of(x, self.axis)
        gradient = self.transposed()(cotangents[0], length, *tokens)
        return [gradient, *(disconnected_type() for _ in inputs[1:])]

    def pushforward(self, inputs: Any, outputs: Any, tangents: Any) -> list[Variable]:
        is_tensor = isinstance(tangents[0].type, pt.TensorType)
        return [self(tangents[0], *inputs[1:]) if is_tensor else tangents[0]]


class Stretch(Resize):
    """Repeats an axis of length 1: as a copy, or with `is_view` by a stride of 0."""

    __props__ = ("axis", "is_view")

    def __init__(self, axis: int, is_view: bool = False) -> None:
        super().__init__(axis)
        self.is_view = is_view

    def make_node(self, x: Variable, length: Any, *tokens: Variable) -> Apply:
        node = super().make_node(x, length, *tokens)
        # PyTensor then writes in place neither to it nor to any view of it.
        node.outputs[0].tag.indestructible = self.is_view
        return node

    def resize(self, x: Any, m: int, n: int) -> Any:
        if m != 1 or n < 0:
            raise ShapeError(MISFIT, m, n)
        view = x.__array_namespace__().broadcast_to(x, self.resized(x.shape, n))
        return view if self.is_view else view.copy()

    def transposed(self) -> Resize:
        return SumTo(self.axis)


class SumTo(Resize):
    """Sums over an axis if the length asked for is 1."""

    def resize(self, x: Any, m: int, n: int) -> Any:
        if n != 1:
            raise ShapeError(MISFIT, n, m)
        # JAX may have no float64.
        is_widened = isinstance(x, np.ndarray) and x.dtype.kind in "fc"
        wide = np.promote_types(x.dtype, "float64") if is_widened else None
        return x.sum(self.axis, dtype=wide, keepdims=True).astype(x.dtype, copy=False)

    def transposed(self) -> Resize:
        return Stretch(self.axis)


declare(Trait.SELECTS, Stretch)


@shape_infer.register(Resize)
def _shape(op: Resize, node: Apply, scope: Scope) -> Shapes:
    x, length = node.inputs[:2]
    return [op.resized(scope.shape(x), *scope.lengths([length]))]


@register_vectorize(Resize)
def _vectorize(
    op: Resize, node: Apply, x: Variable, length: Variable, *tokens: Variable
) -> Apply:
    if not all(length.type.broadcastable):
        return vectorize_node_fallback(op, op.make_node(*node.inputs[:2]), x, length)
    added = x.type.ndim - node.inputs[0].type.ndim
    return type(op)(op.axis + added).make_node(x, length.squeeze(), *tokens)


@register_vectorize(AxisLength)
def _vectorize_length(op: AxisLength, node: Apply, x: Variable) -> Apply:
    return AxisLength(op.i + x.type.ndim - node.inputs[0].type.ndim).make_node(x)
