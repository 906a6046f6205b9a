"""A graph's values: as far as the data settle them, or at one point."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Variable, clone_replace
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.shape import Shape, Shape_i

from shape_infer.checking.current_data import MAX_ENTRIES, held_by, is_plain, perform
from shape_infer.checking.data import entries
from shape_infer.checking.data.entries import Entries
from shape_infer.checking.data.parameters import Parameters
from shape_infer.written import class_name, is_draw

_ORDERS = {"LT": np.less, "LE": np.less_equal, "GT": np.greater, "GE": np.greater_equal}


class Evaluation:
    """Computes each variable once, from NumPy arrays, and compiles nothing."""

    def __init__(
        self, aliases: Mapping[Variable, Variable], check_bounds: bool
    ) -> None:
        #: Variables that stand for others, such as an op's output for its inner graph.
        self.aliases = dict(aliases)
        self._check_bounds = check_bounds
        self._entries: dict[Variable, Entries] = {}

    def __call__(self, variable: Variable) -> Entries:
        done, pending = self._entries, [variable]
        while pending:
            top = pending[-1]
            if top in done:
                pending.pop()
            elif missing := [v for v in self._needs(top) if v not in done]:
                pending += missing
            elif top in self.aliases:
                done[top] = done[self.aliases[top]]
            elif top.owner is None:
                value = held_by(top)
                is_dense = isinstance(value, np.ndarray | np.generic)
                done[top] = Entries(np.asarray(value)) if is_dense else self._other(top)
            else:
                with np.errstate(all="ignore"):
                    self._visit(top)
        return done[variable]

    def fails(self, node: Apply) -> Variable | None:
        """Return the false condition of a check that makes the density -inf."""
        if not self._check_bounds or not hasattr(node.op, "can_be_replaced_by_ninf"):
            return None
        return next((v for v in node.inputs[1:] if self(v).zero.all()), None)

    def _needs(self, variable: Variable) -> Sequence[Variable]:
        if variable in self.aliases:
            return [self.aliases[variable]]
        return variable.owner.inputs if variable.owner else ()

    def _visit(self, variable: Variable) -> None:
        node = variable.owner
        inputs = [self._entries[v] for v in node.inputs]
        if isinstance(node.op, OpFromGraph) and self._opens(node, inputs):
            inner = node.op.fgraph.unfreeze()
            outer = dict(zip(inner.inputs, node.inputs, strict=True))
            outputs = clone_replace(inner.outputs, outer)
            self.aliases.update(zip(node.outputs, outputs, strict=True))
        elif isinstance(node.op, CheckAndRaise | TypeCastingOp):
            self._entries[variable] = inputs[0]
            if self.fails(node) is not None and (shape := self.shape(variable)) != -1:
                self._entries[variable] = Entries(np.broadcast_to(-np.inf, shape))
        else:
            self._entries.update(
                zip(node.outputs, self._run(node, inputs), strict=True)
            )

    def _other(self, variable: Variable) -> Entries:
        return Entries.unknown(variable)

    def _opens(self, node: Apply, inputs: Sequence[Entries]) -> bool:
        raise NotImplementedError

    def shape(self, variable: Variable) -> Any:
        """Return the lengths, or -1 if they are not known or too large."""
        raise NotImplementedError

    def _run(self, node: Apply, inputs: Sequence[Entries]) -> list[Entries]:
        raise NotImplementedError


class AtPoint(Evaluation):
    """All values, given those of the inputs."""

    def __init__(self, point: Mapping[Variable, Any], check_bounds: bool) -> None:
        super().__init__({}, check_bounds)
        self._entries.update((v, Entries(np.asarray(x))) for v, x in point.items())
        #: What ops have raised. Their outputs are NaN.
        self.errors: dict[Apply, Exception] = {}

    def _other(self, variable: Variable) -> Entries:
        return Entries(held_by(variable))

    def _opens(self, node: Apply, inputs: Sequence[Entries]) -> bool:
        return True

    def shape(self, variable: Variable) -> Any:
        return self._entries[variable].values.shape

    def _run(self, node: Apply, inputs: Sequence[Entries]) -> list[Entries]:
        try:
            results = perform(node, [x.values for x in inputs])
        except Exception as error:
            self.errors[node] = error
            results = [np.full((1,) * v.type.ndim, np.nan) for v in node.outputs]
        return [Entries(np.asarray(x) if np.isscalar(x) else x) for x in results]


class FromData(Evaluation):
    """What holds for all values of the random variables, but for isolated ones."""

    def __init__(
        self,
        shape_of: Callable[[Variable], tuple[Any, ...]],
        observations: Mapping[Variable, Variable],
        transforms: Mapping[Variable, Any],
        check_bounds: bool = True,
    ) -> None:
        super().__init__(observations, check_bounds)
        #: A variable's lengths: ints where the data settle them.
        self.lengths = shape_of
        self._parameters = Parameters(self, transforms)

    def _needs(self, variable: Variable) -> Sequence[Variable]:
        if variable not in self.aliases and _reads_no_values(variable):
            return ()
        return super()._needs(variable)

    def _visit(self, variable: Variable) -> None:
        if not _reads_no_values(variable):
            return super()._visit(variable)
        self._entries[variable] = Entries.unknown(variable)
        if not is_draw(variable):
            source = variable.owner.inputs[0]
            shape = self.lengths(self.aliases.get(source, source))
            if all(isinstance(n, int) for n in shape):
                lengths = np.array(shape, "int64")[getattr(variable.owner.op, "i", ...)]
                self._entries[variable] = Entries(np.asarray(lengths))

    def _opens(self, node: Apply, inputs: Sequence[Entries]) -> bool:
        return not all(x.is_unknown for x in inputs)

    def shape(self, variable: Variable) -> Any:
        shape = self.lengths(variable)
        is_known = all(isinstance(n, int) for n in shape)
        return shape if is_known and math.prod(shape) <= MAX_ENTRIES else -1

    def _run(self, node: Apply, inputs: Sequence[Entries]) -> list[Entries]:
        result = None
        if len(node.outputs) == 1 and not all(x.is_unknown for x in inputs):
            with suppress(Exception):  # The node is invalid, or has no Python code.
                result = self._settled(node, inputs)
        return [*map(Entries.unknown, node.outputs)] if result is None else [result]

    def _settled(self, node: Apply, inputs: Sequence[Entries]) -> Entries | None:
        op, out, name = node.op, node.outputs[0], class_name(node)
        if isinstance(op, Elemwise):
            is_comparison = name in ("EQ", "NEQ", *_ORDERS)
            if is_comparison and (result := self._compared(node, inputs)) is not None:
                return result
            if entries.can_settle(node, inputs) and (shape := self.shape(out)) != -1:
                return entries.elementwise(node, inputs, shape)
            return None
        is_data = all(x.is_known for x in inputs)
        if is_data and is_plain(node) and name != "Softmax" and self.shape(out) != -1:
            return Entries(np.asarray(perform(node, [x.values for x in inputs])[0]))
        if isinstance(op, CAReduce):
            return entries.reduced(node, inputs[0])
        if moving := entries.moved_inputs(node):
            parts, others = inputs[: len(moving)], inputs[len(moving) :]
            if all(x.is_unknown for x in parts) or not all(x.is_known for x in others):
                return None
            if self.shape(out) == -1:
                return None
            shapes, indices = [*map(self.shape, moving)], [x.values for x in others]
            values, states = (
                entries.moved(node, [*map(np.broadcast_to, arrays, shapes)], indices)
                for arrays in zip(*parts, strict=True)
            )
            return Entries.of(values, states)
        if any(x.not_finite.any() for x in inputs) and self.shape(out) != -1:
            return entries.spoilt(node, inputs, self.shape(out))
        return None

    def _compared(self, node: Apply, inputs: Sequence[Entries]) -> Entries | None:
        """Compare data with what depends on parameters."""
        name, out = class_name(node), node.outputs[0]
        k = int(inputs[1].is_unknown)
        x, other = node.inputs[k], inputs[1 - k]
        if not (inputs[k].is_unknown and other.is_known) or self.shape(out) == -1:
            return None
        if name in ("EQ", "NEQ"):
            # A gamma's density at 0 is finite only where its shape is exactly 1.
            if self._parameters.varying(x):
                return Entries(np.broadcast_to(name == "NEQ", self.shape(out)))
            return None
        bounds = self._parameters.bounds(x)
        if bounds == (-np.inf, np.inf):
            return None
        compare, data = _ORDERS[name], other.values
        low, high = (compare(data, b) if k else compare(b, data) for b in bounds)
        verdicts = np.broadcast_to(low, self.shape(out))
        return Entries.of(verdicts, (low == high) * entries.KNOWN)


def _reads_no_values(variable: Variable) -> bool:
    return is_draw(variable) or isinstance(variable.owner_op, Shape | Shape_i)
