"""What is known of a value that depends on parameters: its bounds, and that it varies."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor import as_tensor
from pytensor.tensor.random.op import RandomVariable

from shape_infer.checking.current_data import held_by
from shape_infer.checking.data.entries import Entries, moved_inputs
from shape_infer.written import class_name, is_draw

#: Each takes a given value only for isolated values of an operand, if no other is 0.
_SMOOTH = {"Add", "Sub", "Neg", "Abs", "Exp", "Log", "Log1p", "Sigmoid", "Softplus"}
_SMOOTH |= {"Sqr", "Sqrt", "Reciprocal", "Identity", "Mul", "TrueDiv", "Pow", "Dot"}
_BOUNDS = {"Exp": (0, np.inf), "log": (0, np.inf), "Sigmoid": (0, 1), "logodds": (0, 1)}
#: How many ops back a question is followed.
MAX_DEPTH = 40


class Parameters:
    def __init__(
        self, values: Callable[[Variable], Entries], transforms: Mapping[Variable, Any]
    ) -> None:
        self._values, self._transforms = values, transforms
        self._varying: dict[Variable, set[Variable]] = {}

    def bounds(self, x: Variable) -> tuple[float, float]:
        """Return bounds on every entry, as a transform or a link function sets them."""
        while (source := _source(x)) is not None:
            x = source
        transform = self._transforms.get(x)
        name = getattr(transform, "name", x.owner and class_name(x.owner))
        if name != "interval":
            return _BOUNDS.get(name, (-np.inf, np.inf))
        ends = [-np.inf, np.inf]
        for k, end in enumerate(transform.args_fn(*x.owner.inputs)):  # type: ignore[union-attr]
            if end is not None and (bound := self._values(as_tensor(end))).is_known:
                ends[k] = float((np.min, np.max)[k](bound.values))
        return ends[0], ends[1]

    def varying(self, x: Variable, depth: int = MAX_DEPTH) -> set[Variable]:
        """Return parameters, of which only isolated values give an entry any one value."""
        if x not in self._varying:
            is_open = depth and self._values(x).is_unknown
            self._varying[x] = self._find_varying(x, depth - 1) if is_open else set()
        return self._varying[x]

    def _find_varying(self, x: Variable, depth: int) -> set[Variable]:
        node = x.owner
        if _is_parameter(x):
            is_plain = node is None or isinstance(node.op, RandomVariable)
            return {x} if is_plain and x.type.dtype.startswith("float") else set()
        if (source := _source(x)) is not None:
            return self.varying(source, depth)
        if node is None or (name := class_name(node)) not in _SMOOTH:
            return set()
        found: set[Variable] = set()
        for k, operand in enumerate(node.inputs[: 1 if name == "Pow" else None]):
            others = [*node.inputs[:k], *node.inputs[k + 1 :]]
            axis = k - 2 if name == "Dot" else None
            if (own := self.varying(operand, depth)) and (
                name in ("Add", "Sub")
                or all(self._is_nonzero(v, depth, axis) for v in others)
            ):
                found |= own.difference(ancestors(others))
        return found

    def _is_nonzero(self, x: Variable, depth: int, axis: int | None) -> bool:
        """Say so of every entry, or of some entry along an axis that is summed."""
        nonzero = self._values(x).nonzero
        if np.ndim(nonzero) and axis is not None:
            nonzero = nonzero.any(axis)
        if np.all(nonzero):
            return True
        while x.owner and class_name(x.owner) in ("Sign", "DimShuffle"):
            x = x.owner.inputs[0]
        return bool(self.varying(x, depth))


def _is_parameter(x: Variable) -> bool:
    return is_draw(x) or (x.owner is None and held_by(x) is None)


def _source(x: Variable) -> Variable | None:
    """Return the one input whose entries a variable holds."""
    node = x.owner
    if node and (isinstance(node.op, TypeCastingOp) or len(moved_inputs(node)) == 1):
        return node.inputs[0]
    return None
