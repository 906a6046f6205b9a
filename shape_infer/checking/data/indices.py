"""Indices that are in range, but read the wrong groups."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from pytensor.graph import Apply, Variable
from pytensor.graph.traversal import walk
from pytensor.tensor.subtensor import AdvancedSubtensor, unflatten_index_variables

from shape_infer.checking.data.entries import moved
from shape_infer.checking.data.misread import Flow
from shape_infer.checking.data.origins import first_of
from shape_infer.checking.data.wording import count_text, row_text
from shape_infer.describe import describe
from shape_infer.source_lines import located
from shape_infer.written import as_written, is_draw

#: The name of the dimension along an axis of a variable, if it has one.
type DimOf = Callable[[Variable, int], str | None]


class Lookup(NamedTuple):
    """An array of the user's codes that indexes one axis."""

    node: Apply
    axis: int
    length: int
    index: Variable
    codes: np.ndarray

    @property
    def table(self) -> Variable:
        return self.node.inputs[0]

    @property
    def name(self) -> str:
        return self.index.name or f"an index of shape {self.codes.shape}"


def lookups_of(flow: Flow) -> list[Lookup]:
    lookups = []
    for node in flow.nodes:
        if not isinstance(node.op, AdvancedSubtensor):
            continue
        entries = unflatten_index_variables(node.inputs[1:], node.op.idx_list)
        if any(getattr(entry, "dtype", None) == "bool" for entry in entries):
            continue
        lengths = flow.values.lengths(node.inputs[0])
        for axis, (entry, n) in enumerate(zip(entries, lengths, strict=False)):
            index = None if isinstance(entry, slice) else as_written(entry)[0]
            # Codes that the graph computes, such as t - 1, are the user's own design.
            if index is None or index.owner or not isinstance(n, int):
                continue
            if (x := flow.values(index)).is_known and x.values.size > 1:
                lookups.append(Lookup(node, axis, n, index, x.values.astype(int)))
    return lookups


def missing_labels(flow: Flow, lookups: list[Lookup], dim_of: DimOf) -> Iterator[str]:
    """Warn of -1 among codes that have another code for the last group."""
    told = set()
    for lookup in lookups:
        codes, n = lookup.codes, lookup.length
        # A pandas Categorical has such small codes, and its last label may be unused.
        is_categorical = lookup.index.type.dtype == "int8" and codes.size > 3
        if codes.min() != -1 or lookup.index in told:
            continue
        if codes.max() != n - 1 and not is_categorical:
            continue
        if _are_neighbours(codes, n):
            continue
        factor = flow.reached(lookup.node.outputs[0], _reads_minus_one(lookup, flow))
        if factor is None:
            continue
        told.add(lookup.index)
        missing, dim = codes == -1, dim_of(lookup.table, lookup.axis)
        labels = flow.model.coords.get(dim)
        group = f"the last {dim}, {labels[-1]}," if labels else "the last entry"
        text = (
            f"In {factor.name}, {lookup.name} holds -1 at "
            f"{row_text(flow.model, first_of(missing), lookup.index)}, which reads {group} "
            f"of {describe(lookup.table)}, as {n - 1} does.{count_text(missing)} pandas "
            "codes a missing label as -1: drop those rows, or give them a group of "
            f"their own. If the last is meant, write {n - 1}."
        )
        yield located(text, lookup.node.outputs[0])


def _are_neighbours(codes: np.ndarray, n: int) -> bool:
    """Say whether the codes list each place's predecessor on a ring, among others."""
    if codes.size % n:
        return False
    layouts = (codes.reshape(-1, n), codes.reshape(n, -1).T)
    return (
        any((runs == np.arange(n) - 1).all(axis=1).any() for runs in layouts) and n > 2
    )


def _reads_minus_one(lookup: Lookup, flow: Flow) -> np.ndarray | np.bool_:
    """Return which entries of the result are read through a -1."""
    node, values = lookup.node, flow.values
    others, shape = [values(v) for v in node.inputs[1:]], values.shape(lookup.table)
    if shape == -1 or not all(x.is_known for x in others):
        return np.True_
    # With one more entry on the axis, only -1 reads the last.
    marks = np.zeros([n + (k == lookup.axis) for k, n in enumerate(shape)], bool)
    marks[(slice(None),) * lookup.axis + (-1,)] = True
    return moved(node, [marks], [x.values for x in others])


def wrong_codes(flow: Flow, lookups: list[Lookup], dim_of: DimOf) -> Iterator[str]:
    """Warn of codes that fill another dimension, and little of the one they index."""
    model = flow.model
    dims: dict[int, list[str]] = defaultdict(list)
    for dim, labels in model.coords.items():
        dims[len(labels or ())].append(dim)
    told = set()
    for lookup in lookups:
        codes, count = lookup.codes, int(lookup.codes.max()) + 1
        own = dim_of(lookup.table, lookup.axis)
        if not (2 <= count < lookup.length / 2 and count < codes.size and dims[count]):
            continue
        if codes.min() < 0 or not np.bincount(codes.ravel()).all():
            continue
        if _mentions(lookup.index, own) or not _is_only_reader(lookup, flow, lookups):
            continue
        for dim in dims[count]:
            if lookup.index in told or not _is_of_groups(
                dim, lookup, lookups, flow, dim_of
            ):
                continue
            labels = model.coords[dim]
            is_part = labels == (model.coords.get(own) or ())[:count]
            if is_part and labels != tuple(range(count)):
                continue
            factor = flow.reached(lookup.node.outputs[0], np.True_)
            if factor is not None:
                told.add(lookup.index)
                axis = f"its dimension {own}" if own else f"its axis {lookup.axis}"
                text = (
                    f"In {factor.name}, {lookup.name} runs over exactly the {count} "
                    f"labels of {dim}, but indexes {describe(lookup.table)}, where {axis} "
                    f"has {lookup.length}. {lookup.length - count} of them are never "
                    "read: is it the wrong index?"
                )
                yield located(text, lookup.node.outputs[0])


def _mentions(index: Variable, dim: str | None) -> bool:
    return (
        bool(dim) and str(dim).lower().removesuffix("s") in (index.name or "").lower()
    )


def _is_only_reader(lookup: Lookup, flow: Flow, lookups: list[Lookup]) -> bool:
    """Say whether a parameter is read by these codes alone, and by its own prior."""
    table = lookup.table
    if flow.values(table).is_known:
        return False
    own = {term for term, factor in flow.terms.items() if factor is table}
    others = [term for term in flow.terms if term not in own]
    alike = {x.node for x in lookups if np.array_equal(x.codes, lookup.codes)}

    def inputs(v: Variable) -> list[Variable]:
        if v.owner is None or v.owner in alike or is_draw(v):
            return []
        return [] if "Shape" in type(v.owner.op).__name__[:5] else v.owner.inputs

    return table not in walk(others, inputs)


def _is_of_groups(
    dim: str, lookup: Lookup, lookups: list[Lookup], flow: Flow, dim_of: DimOf
) -> bool:
    """Say whether codes could be those of `dim`. No codes run over predictors, say."""
    if _mentions(lookup.index, dim):
        return True
    on_dim = [x for x in lookups if dim_of(x.table, x.axis) == dim]
    if on_dim:
        # Other codes for its groups show that these are not meant for them.
        return any(np.array_equal(x.codes, lookup.codes) for x in on_dim) or all(
            x.codes.shape != lookup.codes.shape for x in on_dim
        )
    labelled = flow.model.named_vars_to_dims
    effects = [rv for rv in flow.model.free_RVs if dim in labelled.get(rv.name, ())]
    return bool(effects) and not any(
        dim in labelled.get(v.name, ()) for v in flow.readers
    )
