"""`Hold`: an identity whose gradient is 0 outside a mask."""

from typing import Any

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Variable
from pytensor.tensor.elemwise import Elemwise


class Hold(ps.Second):
    """``hold(mask, x)`` is `x`. As a `Second`, it runs on every backend."""

    name = "hold"

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        [slope] = cotangents
        zero = ps.constant(0, dtype=slope.type.dtype)
        return [
            disconnected_type(),
            ps.switch(self.keeps(inputs[0], slope), slope, zero),
        ]

    def keeps(self, mask: Variable, slope: Variable) -> Variable:
        return mask


class HoldUnlessFinite(Hold):
    """For a mask that takes data to be fixed: a slope in that data stays right."""

    name = "hold_unless_finite"

    def keeps(self, mask: Variable, slope: Variable) -> Variable:
        return mask | ps.eq(ps.isnan(slope) | ps.isinf(slope), 0)


hold, hold_unless_finite = Elemwise(Hold()), Elemwise(HoldUnlessFinite())


def is_held(x: Variable) -> bool:
    return isinstance(getattr(x.owner_op, "scalar_op", None), Hold)


def released(held: Variable, x: Variable) -> Variable:
    """Return `x`, broadcast as its hold is."""
    if x.type.broadcastable != held.type.broadcastable:
        x = pt.second(held.owner.inputs[0], x)
    return held.type.filter_variable(x)
