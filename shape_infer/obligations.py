"""Obligations: what must hold for an op to be valid, and what to say if it does not."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from string import Formatter
from typing import Any, NamedTuple

from pytensor.graph import Apply, Variable

from shape_infer.declared import declared_shape
from shape_infer.describe import describe, op_name
from shape_infer.errors import ShapeError
from shape_infer.sizes import (
    FALSE,
    Claim,
    ClaimLike,
    Size,
    SizeLike,
    Symbol,
    maximum,
    select,
    symbols_of,
)
from shape_infer.source_lines import source_line
from shape_infer.written import as_written


class Axis(NamedTuple):
    """One axis of a variable, as a message names it."""

    variable: Variable
    axis: int
    length: SizeLike

    def __str__(self) -> str:
        return self.text()

    def text(self, dim: object = None) -> str:
        """Name the axis, and its dimension or else what its length is read off."""
        variable, axis = as_written(self.variable, self.axis)
        text = f"axis {axis} of {describe(variable)}"
        if dim is not None:
            return f"{text} (from {dim})"
        if variable.owner and isinstance(length := unclamped(self.length), Size):
            own = f"{describe(variable)}.shape[{axis}]"
            if str(length) != own and len(symbols_of(length)) < 4:
                text += f" (from {length})"
        return text

    @property
    def declared(self) -> Size | None:
        """The size that the user gave to this axis of an input."""
        variable, axis = as_written(self.variable, self.axis)
        return shape[axis] if (shape := declared_shape(variable)) else None


def unclamped(length: SizeLike) -> SizeLike:
    """Return ``n`` for ``max(n, 0)``, the length that an integer input ``n`` gives."""
    return next((n for n in symbols_of(length) if maximum(n, 0) == length), length)


@dataclass(frozen=True)
class Condition:
    """A claim with its finished message. It refers to no graph, so ops can hold it."""

    claim: ClaimLike
    error: type[ShapeError]
    #: Its numbered fields take `values`.
    template: str
    values: tuple[SizeLike, ...]

    def map(self, function: Callable[[Any], Any]) -> "Condition":
        """Return the condition with `function` applied to its claim and its values."""
        values = tuple(map(function, self.values))
        return Condition(function(self.claim), self.error, self.template, values)

    @property
    def symbols(self) -> tuple[Symbol, ...]:
        parts = (self.claim, *self.values)
        return tuple(dict.fromkeys(s for part in parts for s in symbols_of(part)))

    def failure(self, value_of: Callable[[SizeLike], Any]) -> ShapeError:
        """Return the error to raise, with each of its values given by `value_of`."""
        values = [value_of(value) for value in self.values]
        return self.error(str(self.error(self.template, *values)))


@dataclass(frozen=True, eq=False)
class Obligation:
    """A claim that one node needs. Its message is written only if it stays open."""

    node: Apply | None
    claim: ClaimLike
    #: A template over `fields`, or the finished condition.
    message: str | Condition
    fields: Mapping[str, Any] = field(default_factory=dict)
    error: type[ShapeError] = ShapeError
    #: Proving this proves the claim. It may use bounds that are not worth computing.
    sufficient: ClaimLike = FALSE

    @property
    def sizes(self) -> list[Any]:
        """The claim, and the sizes and claims that the message shows."""
        if isinstance(self.message, Condition):
            return [self.claim, *self.message.values]
        shown = self.fields.values()
        return [self.claim, *(x for x in shown if isinstance(x, Size | Claim))]

    def condition(self) -> Condition:
        """Write the message: names become text, and sizes numbered fields."""
        if isinstance(self.message, Condition):
            return self.message
        pieces: list[str] = []
        values: list[SizeLike] = []
        for text, name, spec, _ in Formatter().parse(self.message):
            pieces.append(_as_text(text))
            if name is None:
                continue
            value = self.fields[name]
            if isinstance(value, Claim | bool):
                value = select(value, 1, 0)
            if isinstance(value, Size | int):
                pieces.append(f"{{{len(values)}{':' if spec else ''}{spec}}}")
                values.append(value)
            else:
                pieces.append(_as_text(self._words(value)))
        template = "".join(pieces)
        if self.node is not None:
            line = source_line(self.node.outputs[-1])
            template = f"{op_name(self.node)}: {template}"
            template += _as_text(f"\n  {line}") if line else ""
        # An error without values is not formatted, so there is always one.
        return Condition(self.claim, self.error, template, tuple(values) or (0,))

    def _words(self, value: Any) -> str:
        if isinstance(value, Variable):
            return describe(value)
        # These messages state the declared sizes themselves.
        is_stated = self.node is None or str(self.message).startswith("{p}")
        if isinstance(value, Axis) and not is_stated:
            return value.text(value.declared)
        return str(value)


def _as_text(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")
