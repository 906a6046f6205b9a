"""Where the chain rule may meet a factor that is not finite, while the cost is."""

from collections.abc import Container, Sequence
from enum import IntEnum
from math import inf

import numpy as np
import pytensor.scalar as ps
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.tensor.math import Dot, Sum
from pytensor.tensor.special import LogAddExp

from rewrites.slopes.kinds import (
    BROADCASTS,
    STEPS,
    has_slope,
    is_bilinear,
    is_real_tensor,
    kind_of,
    mixed_axes,
    summed_inputs,
)
from shape_infer.facts.data import number_of
from shape_infer.facts.ranges import Interval, Ranges
from shape_infer.facts.traits import Trait, traits_of


class Hazard(IntEnum):
    """Why a value or a slope may not be finite. Each includes those before it."""

    NONE = 0
    NAN = 1
    INFINITY = 2
    #: Even at finite operands, as for the root of 0.
    POLE = 3


#: Their slopes are 0, 1 or -1.
_LINEAR = {
    *(ps.Add, ps.Sub, ps.Neg, ps.Switch, ps.Cast, ps.Identity),
    *(ps.Maximum, ps.Minimum, ps.Clip, ps.Sign, *BROADCASTS, *STEPS),
}
_BOUNDED = {ps.Sign, ps.Sigmoid, ps.Tanh, ps.Erf, ps.Erfc, ps.ArcTan}
_OVERFLOWING = {ps.Exp, ps.Expm1, ps.Exp2, ps.Sinh, ps.Cosh, ps.Erfcx, ps.Pow}
#: Their slopes are finite at finite operands. An op of our own adds itself.
SMOOTH = {
    *(ps.Mul, ps.Sqr, ps.Abs, ps.Sin, ps.Cos, ps.Softplus, ps.ArcSinh, LogAddExp),
    *(_LINEAR | _BOUNDED | _OVERFLOWING - {ps.Pow}),
}
#: Smooth where the first operand is above this.
_DOMAINS = {ps.Log1p: -1} | dict.fromkeys(
    (ps.Log, ps.Log2, ps.Log10, ps.Sqrt, ps.Pow, ps.GammaLn, ps.Psi), 0
)
_LOGARITHMS = {ps.Log, ps.Log2, ps.Log10, ps.Log1p, ps.GammaLn}
#: Finite only if every operand is.
_STRICT = {
    ps.Add,
    ps.Sub,
    ps.Mul,
    ps.Neg,
    ps.Sqr,
    ps.Abs,
    ps.Sqrt,
    ps.Cast,
    *_LOGARITHMS,
}
#: Their slopes are finite at infinite operands too.
SATURATING = {ps.Softplus, ps.Abs, *_BOUNDED}
#: Not finite at their poles.
DIVERGING = {ps.TrueDiv, ps.Reciprocal, ps.Log1mexp, *_LOGARITHMS}
_MODERATE = Interval(1e-30, 1e30)


class Hazards:
    """One sweep each way over a graph, which spares most nodes any further look.

    Outside of branches, parameters are taken to be finite and exponentials moderate.
    `parameters` defaults to the explicit inputs. If a `cost` is not finite, nothing
    is promised.
    """

    def __init__(
        self,
        outputs: Sequence[Variable],
        parameters: Container[Variable],
        fixed: Container[Variable],
        costs: Sequence[Variable],
    ) -> None:
        self.parameters, self.nodes = parameters, list(toposort(outputs))
        #: What may depend on a parameter, and its uses on the way to the outputs.
        self.uses: dict[Variable, list[tuple[Apply, int]]] = {}
        #: What reaches an output by a way that no branch cuts.
        self.unbranched = set(outputs)
        #: What must be finite for a cost to be.
        self.vital = set(costs)
        self.outputs = set(outputs)
        self._values: dict[Variable, Hazard] = {}
        self._poles: set[Apply] = set()

        varying: set[Variable] = set()
        for node in self.nodes:
            varying.update(x for x in node.inputs if x in parameters and has_slope(x))
            if not varying.isdisjoint(node.inputs) and kind_of(node) not in STEPS:
                varying.update(
                    y for y in node.outputs if has_slope(y) and y not in fixed
                )
        self.uses = {y: [] for y in outputs if y in varying}
        for node in reversed(self.nodes):
            self._look_back(node, varying, fixed)
        moderate = (n.outputs[0] for n in self.nodes if kind_of(n) is ps.Exp)
        self.ranges = Ranges({y: _MODERATE for y in moderate if y in self.unbranched})
        for node in self.nodes:
            self._values.update(dict.fromkeys(node.outputs, self._of_result(node)))

    def _look_back(
        self, node: Apply, varying: set[Variable], fixed: Container[Variable]
    ) -> None:
        if any(y in self.uses and y not in fixed for y in node.outputs):
            for position, x in enumerate(node.inputs):
                if x in varying:
                    self.uses.setdefault(x, []).append((node, position))
        if not self.vital.isdisjoint(node.outputs):
            self.vital.update(vital := self._vital_inputs(node))
            self.unbranched.update(vital)
        is_branching = kind_of(node) is ps.Switch or isinstance(node.op, IfElse)
        is_reached = any(y in self.unbranched and has_slope(y) for y in node.outputs)
        if is_reached and not is_branching:
            self.unbranched.update(node.inputs)

    def _vital_inputs(self, node: Apply) -> Sequence[Variable]:
        kind, inputs, traits = kind_of(node), node.inputs, traits_of(node.op)
        if kind in _STRICT or Trait.JOINS in traits or isinstance(node.op, Sum | Dot):
            return inputs
        if kind is ps.Switch:
            _, a, b = inputs
            return [x for x, other in ((a, b), (b, a)) if number_of(other) == -inf]
        if kind is ps.TrueDiv or (kind is ps.Pow and (number_of(inputs[1]) or 0) > 0):
            return inputs[:1]
        if Trait.COVERS in traits:
            return [inputs[y.index] for y in node.outputs if y in self.vital]
        return []

    def of_value(self, x: Variable) -> Hazard:
        if x in self.vital or not has_slope(x):
            return Hazard.NONE
        if x not in self._values:
            is_finite = x in self.parameters and x in self.unbranched
            if isinstance(x, Constant) and is_real_tensor(x):
                is_finite = bool(np.isfinite(x.data).all())
            self._values[x] = Hazard.NONE if is_finite else Hazard.INFINITY
        return self._values[x]

    def _of_result(self, node: Apply) -> Hazard:
        y, kind = node.outputs[0], kind_of(node)
        if not any(map(has_slope, node.outputs)):
            return Hazard.NONE
        inherited = max(map(self.of_value, node.inputs), default=Hazard.NONE)
        if kind is None:
            is_tame = _is_known(node) or y in self.unbranched
            return inherited if is_tame else Hazard.INFINITY
        if not (kind in DIVERGING and y in self.vital) and self._has_pole(node, kind):
            self._poles.add(node)
            return Hazard.INFINITY
        if kind in _OVERFLOWING and y not in self.unbranched and not _is_monomial(node):
            return Hazard.INFINITY if self.ranges(y).unbounded else inherited
        return min(inherited, Hazard.NAN) if kind in _BOUNDED else inherited

    def _has_pole(self, node: Apply, kind: type) -> bool:
        if kind in SMOOTH or _is_monomial(node):
            return False
        if kind in (ps.TrueDiv, ps.Reciprocal):
            return 0 in self.ranges(node.inputs[-1])
        return kind not in _DOMAINS or self.ranges(node.inputs[0]).low <= _DOMAINS[kind]

    def has_pole(self, node: Apply) -> bool:
        return node in self._poles

    def of_slope(self, node: Apply, position: int) -> Hazard:
        """Return why the slope of a node in one of its inputs may not be finite."""
        kind, y, inputs = kind_of(node), node.outputs[0], list(node.inputs)
        if kind in _LINEAR or summed_inputs(node) or isinstance(node.op, IfElse):
            return Hazard.NONE
        if node in self._poles:
            return Hazard.POLE
        if kind is ps.Mul or is_bilinear(node):
            del inputs[position]
        elif kind is ps.TrueDiv and not position:
            return min(self.of_value(inputs[1]), Hazard.NAN)
        elif kind is not None or not _is_known(node):
            inputs.append(y)
        hazard = max(map(self.of_value, inputs), default=Hazard.NONE)
        is_bounded = kind in SATURATING
        is_opaque = kind is None and mixed_axes(node) is None
        return min(hazard, Hazard.NAN) if is_bounded or is_opaque else hazard


def _is_known(node: Apply) -> bool:
    return (
        bool(summed_inputs(node) or is_bilinear(node)) or mixed_axes(node) is not None
    )


def _is_monomial(node: Apply) -> bool:
    power = number_of(node.inputs[1]) if kind_of(node) is ps.Pow else None
    return power is not None and power >= 1 and power.is_integer()
