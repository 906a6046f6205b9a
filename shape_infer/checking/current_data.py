"""Sizes and claims, given the data that shared variables hold at present."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.scalar import ScalarType
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.random.type import RandomType

from shape_infer.facts.inference import Inference
from shape_infer.probes import Measure
from shape_infer.sizes import SizeLike, Symbol, substitute, symbols_of

#: Labels that are computed from data are not looked at if a step has more entries.
MAX_ENTRIES = 20_000_000


class CurrentData:
    """Puts a number in place of each symbol that the data settle."""

    def __init__(
        self, inference: Inference, shapes: Mapping[Variable, tuple[SizeLike, ...]]
    ) -> None:
        self.inference = inference
        #: Of inputs whose values are not known.
        self._shapes = shapes
        self._numbers: dict[Symbol, SizeLike] = {}
        #: None where only a call can tell.
        self._values: dict[Variable, Any] = {}

    def __call__(self, size: Any) -> Any:
        for symbol in symbols_of(size):
            if symbol not in self._numbers:
                self._numbers[symbol] = self._read(symbol)
        return substitute(size, self._numbers)

    def shape(self, variable: Variable) -> tuple[SizeLike, ...]:
        return tuple(map(self, self.inference.shape(variable)))

    def _read(self, symbol: Symbol) -> SizeLike:
        if symbol not in self.inference.probes:
            return symbol
        variable, measure, at = self.inference.probes[symbol]
        if measure is Measure.LENGTH and variable in self._shapes:
            length = self._shapes[variable][at]
            return length if isinstance(length, int) else symbol
        value = self.value(variable)
        return symbol if value is None else measure.read(value, at)

    def value(self, variable: Variable) -> Any:
        """Return what the data make of a variable, or None if only a call can tell."""
        values, pending = self._values, [variable]
        while pending:
            top = pending[-1]
            node = top.owner
            if top in values:
                pending.pop()
            elif node is None:
                values[top] = held_by(top)
            elif (entries := self._settled_entries(top)) is not None:
                values[top] = entries
            elif not is_plain(node):
                values[top] = None
            elif missing := [v for v in node.inputs if v not in values]:
                pending += missing
            else:
                values.update(zip(node.outputs, self._perform(node), strict=True))
        return values[variable]

    def _settled_entries(self, variable: Variable) -> np.ndarray | None:
        """Return a few integers that follow from lengths, as of a random variable."""
        entries = self.inference.known(variable).entries
        if entries is None or not self._reads_only_inputs(entries.flat):
            return None
        numbers = [self(entry) for entry in entries.flat]
        if not all(isinstance(number, int) for number in numbers):
            return None
        return np.array(numbers).astype(variable.type.dtype).reshape(entries.shape)[()]

    def _reads_only_inputs(self, sizes: Any) -> bool:
        sources = self.inference.sources
        return all(v.owner is None for size in sizes for v in sources(size))

    def _perform(self, node: Apply) -> list[Any]:
        unknown = [None] * len(node.outputs)
        if any(self._values[v] is None and not _is_none(v) for v in node.inputs):
            return unknown
        for shape in map(self.inference.shape, node.outputs):
            if self._reads_only_inputs(shape):
                size = math.prod(map(self, shape))
                if isinstance(size, int) and size > MAX_ENTRIES:
                    return unknown
        try:
            return perform(node, [self._values[v] for v in node.inputs])
        except Exception:
            # The node is invalid, which its obligations report, or has no Python code.
            return unknown


def perform(node: Apply, inputs: Sequence[Any]) -> list[Any]:
    """Run an op's Python code. The results may be views of the inputs."""
    node = node.clone()
    storage: list[list[Any]] = [[None] for _ in node.outputs]
    inputs = [
        x[()] if isinstance(v.type, ScalarType) and isinstance(x, np.ndarray) else x
        for v, x in zip(node.inputs, inputs, strict=True)
    ]
    with np.errstate(all="ignore"):
        node.op.prepare_node(node, None, None, "py")
        node.op.perform(node, inputs, storage)
    return [cell[0] for cell in storage]


def held_by(variable: Variable) -> Any:
    if isinstance(variable, Constant):
        return variable.data
    if isinstance(variable, SharedVariable) and not isinstance(
        variable.type, RandomType
    ):
        return variable.get_value(borrow=True)
    return None


def _is_none(variable: Variable) -> bool:
    return isinstance(variable, Constant) and variable.data is None


def is_plain(node: Apply) -> bool:
    """Say whether running a node compiles nothing and changes nothing."""
    op = node.op
    return isinstance(op, TypeCastingOp) or (
        type(op).__module__.startswith("pytensor.tensor")
        and not isinstance(op, HasInnerGraph | Blockwise)
        and not op.destroy_map
    )
