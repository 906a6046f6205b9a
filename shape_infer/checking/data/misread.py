"""Data that a graph reads without complaint, but probably not as they were meant."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import toposort, walk
from pytensor.tensor.elemwise import CAReduce, DimShuffle

from shape_infer.checking.data.entries import moved, moved_inputs
from shape_infer.checking.data.evaluation import FromData
from shape_infer.checking.data.origins import first_of
from shape_infer.checking.data.wording import count_text, row_text
from shape_infer.describe import describe, number
from shape_infer.facts.traits import Trait, has_trait
from shape_infer.source_lines import located, own_line
from shape_infer.written import as_written, class_name, is_draw

#: Fewer entries than this may be as many as those of another axis by chance.
MIN_ROWS = 4


class Flow:
    """The ops between a model's data and parameters and its terms."""

    def __init__(
        self, model: Any, terms: Mapping[Variable, Variable], values: FromData
    ) -> None:
        """`terms` maps each term to the model's variable that it belongs to."""
        self.model, self.terms, self.values = model, terms, values
        draws = [v for v in walk(terms, _inputs) if is_draw(v)]
        self.nodes: list[Apply] = list(toposort(list(terms), blockers=draws))
        self.readers: dict[Variable, list[Apply]] = defaultdict(list)
        for node in self.nodes:
            if not class_name(node).startswith("Shape"):
                for variable in dict.fromkeys(node.inputs):
                    self.readers[variable].append(node)

    def reached(
        self, variable: Variable, mask: Any, stops: tuple[str, ...] = ()
    ) -> Variable | None:
        """Return the first factor that some entries reach, unless data mask them out.

        Nor do they pass the ops in `stops`, where the user wrote those.
        """
        masks: dict[Variable, Any] = {variable: mask}
        for node in self.nodes:
            out, name = node.outputs[-1], class_name(node)
            if masks.keys().isdisjoint(node.inputs) or name.startswith("Shape"):
                continue
            if getattr(out.type, "dtype", None) == "bool" or (
                name in stops and own_line(out)
            ):
                continue
            if np.any(mask := self._passed(node, masks)):
                masks.update(dict.fromkeys(node.outputs, mask))
        return next((self.terms[term] for term in self.terms if term in masks), None)

    def _passed(self, node: Apply, masks: Mapping[Variable, Any]) -> Any:
        out, name, values = node.outputs[-1], class_name(node), self.values
        own = [masks.get(v, np.False_) for v in node.inputs]
        if name == "Switch":
            condition = values(node.inputs[0])
            return (own[1] & ~condition.zero) | (own[2] & ~condition.nonzero)
        if has_trait(out, Trait.ELEMENTWISE):
            mask = np.logical_or.reduce(np.broadcast_arrays(*own))
            for variable in node.inputs if name == "Mul" else ():
                mask = mask & ~values(variable).zero
            return mask
        shapes = [values.shape(v) for v in node.inputs if hasattr(v.type, "shape")]
        if -1 in shapes or values.shape(out) == -1:
            return np.True_
        if isinstance(node.op, CAReduce):
            return np.broadcast_to(own[0], shapes[0]).any(axis=node.op.axis)
        if name == "Dot" and values(node.inputs[0]).is_known:
            is_read = (values(node.inputs[0]).values != 0).any(axis=-2)[..., None]
            return np.any(own[0]) or np.any(own[1] & is_read)
        if count := len(moved_inputs(node)):
            others = [values(v) for v in node.inputs[count:]]
            if has_trait(out, Trait.PASSES_ON) or all(x.is_known for x in others):
                parts = [*map(np.broadcast_to, own[:count], shapes)]
                return moved(node, parts, [x.values for x in others])
        return np.True_


def _inputs(variable: Variable) -> list[Variable]:
    return variable.owner.inputs if variable.owner and not is_draw(variable) else []


def infinite_predictors(flow: Flow) -> Iterator[str]:
    """Warn of an infinite predictor that a link function makes finite."""
    told = set()
    for node in flow.nodes:
        if class_name(node) not in ("Mul", "Dot") or not own_line(node.outputs[0]):
            continue
        result = flow.values(node.outputs[0])
        if result.is_known or not np.any(result.not_finite):
            continue
        for data in (as_written(v)[0] for v in node.inputs):
            x = flow.values(data)
            if data in told or data.owner or x.values.size < 2:
                continue
            if not (infinite := np.isinf(x.values)).any():
                continue
            stops = ("Clip", "Maximum", "Minimum", "Switch")
            factor = flow.reached(node.outputs[0], result.not_finite, stops)
            if factor is not None:
                told.add(data)
                at = first_of(infinite)
                text = (
                    f"In {factor.name}, {describe(data)} is {number(x.values[at])} at "
                    f"{row_text(flow.model, at, data)} and multiplies a parameter. "
                    f"Is that meant?{count_text(infinite)}"
                )
                yield located(text, node.outputs[0])


def accidental_pairs(flow: Flow) -> Iterator[str]:
    """Warn where a column meets a vector, and all pairs are only summed."""
    #: For each array of pairs, the meetings that it comes from.
    pairs: dict[Variable, set[Apply]] = {}
    columns: dict[Apply, Variable] = {}
    meant: set[Apply] = set()
    for node in flow.nodes:
        out = node.outputs[-1]
        meetings = {each for v in node.inputs for each in pairs.get(v, ())}
        if has_trait(out, Trait.ELEMENTWISE) and out.type.ndim == 2:
            if (column := _column_of_meeting(node, flow.values)) is not None:
                columns[node] = column
                meetings.add(node)
            if any(
                v not in pairs and not any(v.type.broadcastable) for v in node.inputs
            ):
                meant |= meetings  # A true matrix has an entry for each pair.
        elif class_name(node).startswith("Shape") or _is_total(node):
            continue
        elif not has_trait(out, Trait.PASSES_ON) and class_name(node) != "Alloc":
            meant |= meetings
        if meetings:
            pairs[out] = meetings
    told = set()
    for node, column in columns.items():
        factor = None if node in meant else flow.reached(node.outputs[0], np.True_)
        if factor is not None and column not in told:
            told.add(column)
            n = flow.values.shape(column)[0]
            is_observed = column is flow.model.rvs_to_values.get(factor)
            name = "the observations" if is_observed else describe(column)
            text = (
                f"In {factor.name}, a column {(n, 1)}, {name}, meets a vector {(n,)}, "
                f"which gives {n * n:,} terms and not {n:,}. Flatten the column with "
                ".ravel(). If all pairs are meant, write the vector as v[None, :]."
            )
            out = node.outputs[0]
            yield located(text, out if own_line(out) else factor)


def _is_total(node: Apply) -> bool:
    return isinstance(node.op, CAReduce) and not node.outputs[0].type.ndim


def _column_of_meeting(node: Apply, values: FromData) -> Variable | None:
    """Return a column that nobody made one, if it meets a vector that is as long."""
    columns = [v for v in node.inputs if v.type.broadcastable == (False, True)]
    rows = [v for v in node.inputs if v.type.broadcastable == (True, False)]
    if not columns or not rows:
        return None
    n, m = values.lengths(node.outputs[0])
    if n != m or not isinstance(n, int) or n < MIN_ROWS:
        return None
    vectors = []
    for row in _origins(rows):
        if (
            not isinstance(row.owner_op, DimShuffle)
            or row.owner.inputs[0].type.ndim != 1
        ):
            return None
        # The graph is the same whether the user or PyTensor added the axis.
        if re.search(
            r"\[\s*(None|\w+\.newaxis)|expand_dims|shape_padleft", own_line(row)
        ):
            return None
        vectors += _origins(row.owner.inputs)
    for column in _origins(columns):
        if has_trait(column, Trait.REARRANGES) and not column.name:
            continue
        x = values(column)
        if not any(
            x.is_known and np.array_equal(x.values.ravel(), values(v).values)
            for v in vectors
        ):
            return column
    return None


def _origins(variables: list[Variable]) -> list[Variable]:
    """Return the operands of elementwise ops that give some variables their shape."""

    def is_step(v: Variable) -> bool:
        return has_trait(v, Trait.ELEMENTWISE) or has_trait(v, Trait.PASSES_ON)

    def inputs(v: Variable) -> list[Variable]:
        found = v.owner.inputs if is_step(v) else []
        return [x for x in found if not all(getattr(x.type, "broadcastable", ()))]

    return [v for v in walk(variables, inputs) if not is_step(v)]
