"""The dispatch from an op to the function that infers its shapes."""

from collections.abc import Sequence
from functools import singledispatch

import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable

from shape_infer.scope import Scope
from shape_infer.sizes import SizeLike, symbols_of

#: One shape for each output. None, for a shape or a length, stands for "not known".
Shapes = Sequence[Sequence[SizeLike | None] | None]


@singledispatch
def infer_shape(op: Op, node: Apply, scope: Scope) -> Shapes:
    """Return the shapes of a node's outputs, and state its obligations in `scope`.

    An op without a rule keeps its own checks. It gets the lengths that its own
    ``infer_shape`` derives from its inputs, and fresh sizes for the rest.
    """
    unknown: Shapes = [None] * len(node.outputs)
    if all(None not in getattr(out.type, "shape", ()) for out in node.outputs):
        return unknown
    # Its `infer_shape` may read the node's outputs, whose shapes are not there yet.
    twin = node.clone()
    for output in twin.outputs:
        scope.stand_in(output)
    lengths = [
        tuple(map(scope.scalar, scope.shape(v))) if hasattr(v.type, "shape") else None
        for v in node.inputs
    ]
    try:
        shapes = op.infer_shape(twin, lengths)
    except Exception:
        # Ops decline in many ways, and fresh sizes are right for all of them.
        return unknown
    if shapes is None or len(shapes) != len(node.outputs):
        return unknown
    allowed = scope.symbols_of_inputs()

    def size(length: Variable | int | None) -> SizeLike | None:
        if length is None:
            return None
        value = scope.value(pt.as_tensor(length))
        usable = value is not None and allowed.issuperset(symbols_of(value))
        return value if usable else None

    return [
        [size(length) for length in shape]
        if isinstance(shape, tuple | list)
        and len(shape) == len(getattr(output.type, "shape", ()))
        else None
        for shape, output in zip(shapes, node.outputs, strict=True)
    ]


register = infer_shape.register
