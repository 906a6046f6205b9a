"""Rows, entries and their causes, in the names and coordinates of a model."""

from itertools import accumulate
from typing import Any

import numpy as np
from pytensor.graph import Constant, Variable

from shape_infer.checking.data.evaluation import AtPoint, Evaluation
from shape_infer.checking.data.origins import (
    Entry,
    Index,
    Trail,
    entry_of,
    is_literal,
    operands_at,
)
from shape_infer.describe import describe, names_behind, number, op_name
from shape_infer.facts.traits import Trait, has_trait
from shape_infer.source_lines import own_line, source_line
from shape_infer.written import as_written, class_name, operands

_OBSERVATION = "the observation"
#: What a comparison says where it is false, and where it is true.
_RELATIONS = {
    "LT": ("is not below", "is below"),
    "LE": ("is above", "is not above"),
    "GT": ("is not above", "is above"),
    "GE": ("is below", "is not below"),
    "EQ": ("is not", "is"),
    "NEQ": ("is", "is not"),
}


def row_text(model: Any, at: Index, *variables: Variable) -> str:
    """Return a position, with the coordinates of the first variable that has any."""
    text = f"row {at[0]}" if len(at) == 1 else f"entry {list(at)}"
    for variable in variables:
        dims = model.named_vars_to_dims.get(variable.name, ())
        labels = [
            f"{dim}={coords[k]}"
            for dim, k in zip(dims, at, strict=False)
            if k < len(coords := model.coords.get(dim) or ())
        ]
        if labels:
            return f"{text} ({', '.join(labels)})"
    return text


def count_text(mask: Any) -> str:
    count, size = np.count_nonzero(mask), np.size(mask)
    if size == 1:
        return ""
    kind = "rows" if np.ndim(mask) == 1 else "entries"
    return f" {count:,} of {size:,} {kind} {'is' if count == 1 else 'are'} like that."


def _bare(text: str) -> str:
    """Drop the brackets around an infix expression."""
    return (
        text[1:-1]
        if text.startswith("(") and text.endswith(")") and _is_closed(text[1:-1])
        else text
    )


def _is_closed(text: str) -> bool:
    return min(accumulate((c == "(") - (c == ")") for c in text), default=0) >= 0


class Wording:
    """Puts into words where one term of a model's log density went wrong."""

    def __init__(
        self, model: Any, factor: Variable, trail: Trail, values: Evaluation
    ) -> None:
        self._model, self._factor = model, factor
        self._trail, self._values = trail, values
        self._observed = None
        if factor in model.observed_RVs:
            self._observed = model.rvs_to_values[factor]
        node = self.origin.variable.owner
        is_whole = node is not None and class_name(node) == "Cholesky"
        rows = [] if is_whole else [*filter(self._is_row, trail.entries)]
        #: The first entry on the trail that is one of many.
        self._row = min(
            rows, key=lambda row: 1 in values(row.variable).values.shape, default=None
        )

    @property
    def origin(self) -> Entry:
        return self._trail.entries[-1]

    def where(self) -> str:
        """Return the row and what was observed there, after "at"; or nothing."""
        if self._row is None:
            return ""
        at, shape = self._row.at, self._values(self._row.variable).values.shape
        at, shape = at[: self._rank()], shape[: self._rank()]
        like = [v for v, _ in self._trail.entries if v.name and self._has(v, shape)]
        observed = ""
        if self._observed is not None and self._has(self._observed, shape):
            like[:0] = [self._factor, as_written(self._observed)[0]]
            if np.size(value := self._values(self._observed).values[at]) <= 6:
                observed = f", where {number(value)} is observed"
            at, whole = self._before_imputing(at)
            like[:0] = whole
        elif self._observed is None and self._factor.type.ndim >= len(at):
            like.insert(0, self._factor)
        return f" at {row_text(self._model, at, *like)}{observed}"

    def count(self) -> str:
        if self._row is None:
            return ""
        x = self._values(self._row.variable)
        alike = x.not_finite
        if x.values.dtype.kind != "f":
            alike = x.known & (x.values == entry_of(self._values, self._row).values)
        rank = self._rank() or alike.ndim
        return count_text(alike.any(axis=tuple(range(rank, alike.ndim))))

    def cause(self) -> str:
        check, text = self._trail.check, self._cause()
        if (
            check is not None
            and check.op.msg
            and self.origin.variable.type.dtype == "bool"
        ):
            return f"{text}, but {op_name(self._factor.owner)} needs {check.op.msg}"
        return text

    def line(self) -> str:
        """Return the user's line nearest to the origin, else that of the factor."""
        lines = (own_line(v) for v, _ in self._trail.entries[::-1] if v.owner)
        return next(filter(None, lines), "") or source_line(self._factor)

    def applied(self, verb: str = "") -> str:
        """Return the origin's op with its operands, a verb, and their values there."""
        variable, node = self.origin.variable, self.origin.variable.owner
        if not has_trait(variable, Trait.ELEMENTWISE):
            return f"{op_name(node)}({_bare(describe(node.inputs[0]))}){verb}"
        parts = [*map(self._operand, operands_at(self.origin, self._values))]
        call = f"{op_name(node)}({', '.join(name for name, _ in parts)}){verb}"
        given = [
            f"{name} = {value}"
            for name, value in parts
            if value and name != _OBSERVATION
        ]
        return f"{call} for {' and '.join(given)}" if given else call

    def _operand(self, entry: Entry) -> tuple[str, str]:
        """Return an entry's name, and its value if that is known and says more."""
        x, variable = entry_of(self._values, entry), as_written(entry.variable)[0]
        name, value = self._name(variable), number(x.values) if x.is_known else ""
        if value and not (variable.name or names_behind(variable) or name[0].isalpha()):
            return value, ""
        return _bare(name), value

    def _cause(self) -> str:
        variable, at = self.origin
        value, node = entry_of(self._values, self.origin), variable.owner
        result = number(value.values) if value.is_known else "not finite"
        if node is None:
            row = f" at {row_text(self._model, at, variable)}" if at else ""
            row = " there" if row and f"{self.where()},".startswith(f"{row},") else row
            if is_literal(variable) and not variable.name:
                return f"a number in it is {result}"
            return f"{self._name(variable)} is {result}{row}"
        name = class_name(node)
        if isinstance(self._values, AtPoint) and node in self._values.errors:
            return f"{op_name(node)} raises {self._values.errors[node]!r}"
        if name in _RELATIONS:
            parts = map(self._operand, operands_at(self.origin, self._values))
            sides = (f"{name} ({value})" if value else name for name, value in parts)
            return f" {_RELATIONS[name][bool(value.values)]} ".join(sides)
        is_factor = name == "Cholesky"
        return self.applied(
            " needs a positive definite matrix" if is_factor else f" is {result}"
        )

    def _name(self, variable: Variable) -> str:
        is_observed = (
            self._observed is not None and variable is as_written(self._observed)[0]
        )
        if is_observed and variable.name in (None, self._factor.name):
            return _OBSERVATION
        if (
            isinstance(variable, Constant)
            and not variable.name
            and not is_literal(variable)
        ):
            return f"an array of shape {variable.data.shape}"
        return describe(variable, depth=3)

    def _has(self, variable: Variable, shape: tuple[int, ...]) -> bool:
        return np.shape(self._values(variable).values)[: len(shape)] == shape

    def _rank(self) -> int | None:
        """Return how many axes of the row are the observations', if it has more."""
        if self._observed is None or self._row is None:
            return None
        shape = np.shape(self._values(self._observed).values)
        return len(shape) if shape and self._has(self._row.variable, shape) else None

    def _is_row(self, entry: Entry) -> bool:
        is_list = operands(entry.variable, "MakeVector")
        return np.size(self._values(entry.variable).values) > 1 and not is_list

    def _before_imputing(self, at: Index) -> tuple[Index, list[Variable]]:
        """Return the position among all rows, of which PyMC took out the missing."""
        whole = self._model.named_vars.get(self._factor.name.removesuffix("_observed"))
        node = None if whole is None else whole.owner
        while node and len(node.inputs) == 1:
            node = node.inputs[0].owner
        if node is None or len(node.inputs) != 3 or node.inputs[1] is not self._factor:
            return at, []
        if isinstance(mask := node.inputs[2], Constant) and len(at) == 1:
            return tuple(map(int, np.argwhere(mask.data)[at[0]])), [whole]
        return at, []
