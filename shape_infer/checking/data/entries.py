"""Arrays of which the data settle only some entries, and ops on them.

An unknown entry is taken to be finite. If it is not, a result is no more finite for that.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import Join
from pytensor.tensor.elemwise import CAReduce

from shape_infer.checking.current_data import perform
from shape_infer.facts.traits import Trait, traits_of
from shape_infer.written import class_name, is_number

#: The states of an entry: nothing is known, it is infinite or NaN, or its value is known.
UNKNOWN, NOT_FINITE, KNOWN = np.uint8(0), np.uint8(1), np.uint8(2)
#: PyTensor rewrites these to forms that do not round to 0, 1 or infinity far from 0.
_SATURATING = {"Exp", "Expm1", "Sigmoid", "Softplus", "Log1mexp", "Erf", "Erfc", "Tanh"}
_NEAR = 5
_GATE_DEPTH = 6
_COMPARISONS = {"LT", "LE", "GT", "GE", "EQ", "NEQ"}


class Entries(NamedTuple):
    #: 1 where the state is unknown, and NaN where it is only known not to be finite.
    values: np.ndarray
    #: An array like `values`, or one state for all entries.
    states: Any = KNOWN

    @classmethod
    def unknown(cls, variable: Variable) -> "Entries":
        return cls(np.ones((), getattr(variable.type, "dtype", "int8")), UNKNOWN)

    @classmethod
    def of(cls, values: np.ndarray, states: Any) -> "Entries":
        if not np.any(states):
            return cls(np.ones((), values.dtype), UNKNOWN)
        if np.all(states == KNOWN):
            return cls(values)
        states = np.broadcast_to(states, values.shape)
        values = np.where(states == UNKNOWN, np.ones((), values.dtype), values)
        if values.dtype.kind == "f":
            values[states == NOT_FINITE] = np.nan
        return cls(values, states)

    @property
    def is_unknown(self) -> bool:
        return np.ndim(self.states) == 0 and self.states == UNKNOWN

    @property
    def is_known(self) -> bool:
        return np.ndim(self.states) == 0 and self.states == KNOWN

    @property
    def known(self) -> Any:
        return self.states == KNOWN

    @property
    def not_finite(self) -> Any:
        is_float = np.asarray(self.values).dtype.kind == "f"
        return ~np.isfinite(self.values) if is_float else np.False_

    @property
    def nan(self) -> Any:
        return self.known & (self.values != self.values)

    @property
    def zero(self) -> Any:
        return self.values == 0

    @property
    def nonzero(self) -> Any:
        return self.known & (self.values != 0)


def _either(masks: Any) -> Any:
    return reduce(np.logical_or, masks, np.False_)


def _states(known: Any, not_finite: Any = np.False_) -> Any:
    return np.maximum(known * KNOWN, not_finite * NOT_FINITE)


def can_settle(node: Apply, inputs: Sequence[Entries]) -> bool:
    """Say quickly whether an elementwise op may give any entry that is not unknown."""
    name = class_name(node)
    if name in ("Switch", "Second", "AND", "OR"):
        return True
    if not any(x.is_unknown for x in inputs):
        return True
    if name in ("Mul", "TrueDiv") and any(x.zero.any() for x in inputs):
        return True
    return any(x.not_finite.any() for x in inputs)


def elementwise(node: Apply, inputs: Sequence[Entries], shape: Any) -> Entries:
    name, out = class_name(node), node.outputs[0]
    if name == "Switch":
        return _switch(inputs, shape, out)
    if name in ("Second", "Identity"):
        return _stretched(inputs[-1], shape, out)
    spread = [np.broadcast_to(x.values, shape) for x in inputs]
    values = np.asarray(perform(node, spread)[0])
    known = reduce(np.logical_and, (x.known for x in inputs))
    not_finite = np.False_
    first = inputs[0]
    if name in _SATURATING:
        known = known & (first.not_finite | (np.abs(first.values) <= _NEAR))
    if name in ("Reciprocal", "TrueDiv", "Pow"):
        # A 0 that is a product with a parameter may have either sign.
        not_finite = known & inputs[name == "TrueDiv"].zero & np.isinf(values)
        known = known & ~not_finite
    if all(x.is_known for x in inputs):
        return Entries.of(
            values, _states(known, not_finite) * ~_is_disputed(node, inputs)
        )
    match name:
        case "Add" | "Sub" | "Neg":
            not_finite = _either(x.not_finite for x in inputs)
            signless = _either(x.states == NOT_FINITE for x in inputs)
            known = known | (not_finite & ~signless)
        case "Mul":
            not_finite = _either(x.not_finite for x in inputs)
            known = known | (_either(x.zero for x in inputs) & ~not_finite)
        case "TrueDiv":
            # PyTensor may cancel what would be 0 / 0.
            not_finite = first.not_finite | (inputs[1].zero & ~first.zero)
            known = (known | (first.zero & ~inputs[1].not_finite)) & ~(
                first.zero & inputs[1].zero
            )
        case "Abs" | "Sqr" | "Sqrt" | "Log" | "Log1p":
            not_finite = first.not_finite
        case "Pow":
            not_finite = not_finite | first.not_finite & inputs[1].known & (
                inputs[1].values > 0
            )
        case "AND" if out.type.dtype == "bool":
            known = known | _either(x.zero for x in inputs)
        case "OR" if out.type.dtype == "bool":
            known = known | _either(x.nonzero for x in inputs)
        case "Clip":
            known = known | first.nan
    if name in {"Add", "Sub", "Mul", "TrueDiv", "Maximum", "Minimum", *_COMPARISONS}:
        known = known | _either(x.nan for x in inputs)
    return Entries.of(values, _states(known, not_finite) * ~_is_disputed(node, inputs))


def _is_disputed(node: Apply, inputs: Sequence[Entries]) -> Any:
    """Return where a product is NaN as written, but PyTensor may rewrite it to 0."""
    pairs = zip(_factors(node), inputs, strict=False)
    zero = _either(
        ~x.nonzero & ~x.not_finite
        for v, x in pairs
        if x.zero.all() or _is_gated(v, _GATE_DEPTH)
    )
    if not zero.any():
        return np.False_
    is_ratio = class_name(node) == "TrueDiv"
    return zero & (_either(x.not_finite for x in inputs) | (is_ratio & inputs[-1].zero))


def _factors(node: Apply) -> list[Variable]:
    counts = {"Mul": len(node.inputs), "TrueDiv": 1, "Neg": 1, "DimShuffle": 1}
    return node.inputs[: counts.get(class_name(node), 0)]


def _is_gated(x: Variable, depth: int) -> bool:
    """Say whether a factor is a switch with a branch of 0, which PyTensor moves outwards."""
    if (node := x.owner) is None or not depth:
        return False
    if class_name(node) == "Switch":
        return any(is_number(branch, 0) for branch in node.inputs[1:])
    inputs = (
        node.inputs[:1]
        if class_name(node) in ("ViewOp", "Identity")
        else _factors(node)
    )
    return any(_is_gated(factor, depth - 1) for factor in inputs)


def _stretched(x: Entries, shape: Any, out: Variable) -> Entries:
    if x.is_unknown:
        return Entries.unknown(out)
    values = np.broadcast_to(x.values.astype(out.type.dtype, copy=False), shape)
    return Entries(values, KNOWN if x.is_known else np.broadcast_to(x.states, shape))


def _switch(inputs: Sequence[Entries], shape: Any, out: Variable) -> Entries:
    condition, a, b = inputs
    chosen = condition.values != 0
    if condition.is_known and (chosen.all() or not chosen.any()):
        return _stretched(a if chosen.all() else b, shape, out)
    same = a.known & b.known & (a.values == b.values)
    states = np.where(
        condition.known,
        np.where(chosen, a.states, b.states),
        _states(same, a.not_finite & b.not_finite),
    )
    values = np.where(chosen, a.values, b.values).astype(out.type.dtype, copy=False)
    return Entries.of(np.broadcast_to(values, shape), states)


def reduced(node: Apply, x: Entries) -> Entries:
    """Return a reduction of an array that is known in part."""
    op: CAReduce = node.op
    values = np.asarray(perform(node, [x.values])[0])

    def some(mask: Any) -> Any:
        return np.broadcast_to(mask, x.values.shape).any(axis=op.axis)

    known, not_finite = ~some(~x.known), np.False_
    match class_name(node):
        case "Sum":
            known, not_finite = known | some(x.nan), some(x.not_finite)
        case "Max" | "Min" | "Prod":
            known = known | some(x.nan)
        case "All":
            known = known | some(x.zero)
        case "Any":
            known = known | some(x.nonzero)
    return Entries.of(values, _states(known, not_finite))


def spoilt(node: Apply, inputs: Sequence[Entries], shape: Any) -> Entries:
    """Return what NaNs and infinities settle of a product or a triangular system."""
    nan: Any = np.False_
    not_finite: Any = np.False_
    for k, x in enumerate(inputs):
        if not x.not_finite.any():
            continue
        match class_name(node), k:
            case "Dot", _:
                nan = nan | x.nan.any(axis=-1 - k, keepdims=True)
                not_finite = not_finite | x.not_finite.any(axis=-1 - k, keepdims=True)
            case "Cholesky", _:
                nan = x.nan & np.eye(shape[-1], dtype=bool)
            case "SolveTriangular" | "CholeskySolve" | "Solve", 1:
                not_finite = x.not_finite
    values = np.full(shape, np.nan, node.outputs[0].type.dtype)
    return Entries.of(values, _states(nan, not_finite))


def moved_inputs(node: Apply) -> list[Variable]:
    """Return the inputs whose entries an op only moves, or nothing if it does more."""
    traits, name = traits_of(node.op), type(node.op).__name__
    if Trait.JOINS in traits:
        return node.inputs
    if name.endswith("IncSubtensor") and node.op.set_instead_of_inc:
        return node.inputs[:2]
    is_move = Trait.SELECTS in traits and name != "SortOp" and len(node.outputs) == 1
    return node.inputs[:1] if is_move and not node.op.destroy_map else []


def moved(node: Apply, arrays: Sequence[Any], others: Sequence[Any]) -> np.ndarray:
    """Move any arrays as an op moves its own. `others` are its indices and lengths."""
    traits = traits_of(node.op)
    if Trait.PASSES_ON in traits:
        return arrays[0]
    if isinstance(node.op, Join):
        return np.concatenate(arrays, axis=node.op.axis)
    if Trait.JOINS in traits:
        return np.stack(arrays)
    return np.asarray(perform(node, [*arrays, *others])[0])
