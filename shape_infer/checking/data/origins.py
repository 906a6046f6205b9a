"""Following an entry that is not finite back to where it first went wrong."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.elemwise import CAReduce, Elemwise

from shape_infer.checking.data.entries import Entries, moved, moved_inputs
from shape_infer.checking.data.evaluation import Evaluation
from shape_infer.written import as_written, class_name, is_draw

type Index = tuple[int, ...]
_LOGIC = ("AND", "OR", "Invert", "All", "Any", "Cast", "Identity")


class Entry(NamedTuple):
    variable: Variable
    at: Index


@dataclass
class Trail:
    """Entries that each follow from the next. The last is the origin."""

    entries: list[Entry] = field(default_factory=list)
    #: The check of parameters that failed on the way, if any.
    check: Apply | None = None


def first_of(mask: Any) -> Index:
    return tuple(map(int, np.unravel_index(np.argmax(mask), np.shape(mask))))


def entry_of(values: Evaluation, entry: Entry) -> Entries:
    """Return one entry's value and state."""
    x = values(entry.variable)
    at = _within(entry.at, np.shape(x.values))
    return Entries(
        np.asarray(x.values[at]), x.states[at] if np.ndim(x.states) else x.states
    )


def operands_at(entry: Entry, values: Evaluation) -> list[Entry]:
    """Return the entries that an elementwise op reads."""
    inputs = entry.variable.owner.inputs
    return [Entry(v, _within(entry.at, np.shape(values(v).values))) for v in inputs]


def trail_of(variable: Variable, values: Evaluation) -> Trail:
    """Follow the first entry of a variable that is not finite."""
    trail = Trail()
    entry: Entry | None = Entry(variable, first_of(values(variable).not_finite))
    while entry is not None:
        trail.entries.append(entry)
        variable, node = entry.variable, entry.variable.owner
        if variable in values.aliases:
            entry = Entry(values.aliases[variable], entry.at)
        elif node is None or is_draw(variable):
            break
        elif isinstance(node.op, CheckAndRaise) and (
            (condition := values.fails(node)) is not None
        ):
            # One bad row fails the check for all, so the search starts again.
            trail.entries.clear()
            trail.check, entry = node, Entry(condition, ())
        elif isinstance(node.op, CheckAndRaise | TypeCastingOp):
            entry = Entry(node.inputs[0], entry.at)
        elif moved_inputs(node):
            entry = _source(entry, values)
        else:
            entry = _cause(entry, values)
    return trail


def is_literal(variable: Variable) -> bool:
    constant = as_written(variable)[0]
    return isinstance(constant, Constant) and np.size(constant.data) == 1


def _within(at: Index, shape: tuple[int, ...]) -> Index:
    """Return the position in an array that was broadcast."""
    return tuple(k * (n > 1) for k, n in zip(at, shape, strict=False))


def _source(entry: Entry, values: Evaluation) -> Entry | None:
    node = entry.variable.owner
    moving = moved_inputs(node)
    shapes = [values.shape(v) for v in moving]
    ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
    starts = [0, *ends[:-1]]
    labels = [
        np.arange(*ab).reshape(s) for *ab, s in zip(starts, ends, shapes, strict=True)
    ]
    others = [values(v).values for v in node.inputs[len(moving) :]]
    label = moved(node, labels, others)[entry.at]
    k = int(np.searchsorted(ends, label, side="right"))
    return Entry(
        moving[k], tuple(map(int, np.unravel_index(label - starts[k], shapes[k])))
    )


def _cause(entry: Entry, values: Evaluation) -> Entry | None:
    name = class_name(entry.variable.owner)
    if name == "Switch":
        condition, *branches = operands_at(entry, values)
        if (truth := entry_of(values, condition)).is_known:
            branch = branches[not truth.values]
            return condition if is_literal(branch.variable) else branch
        return min(branches, key=lambda branch: _is_verdict(branch.variable))
    if name == "Second":
        return operands_at(entry, values)[1]
    tests: list[Callable[[Entries], Any]] = [lambda x: x.nan, lambda x: x.not_finite]
    if name in _LOGIC and entry.variable.type.dtype == "bool":
        is_true = bool(entry_of(values, entry).values) != (name == "Invert")
        tests = [lambda x: x.nonzero if is_true else x.zero]
    for test in tests:
        for variable, region in _regions(entry, values):
            x = values(variable)
            is_bound = is_literal(variable) and not x.nan.any()
            if is_bound and entry.variable.type.dtype == "bool" and name not in _LOGIC:
                continue
            mask = np.broadcast_to(test(x), x.values.shape)[region]
            if mask.any():
                if name == "Max":  # A mixture's first component may be a mere spike.
                    mask = mask & (mask.cumsum() == mask.sum()).reshape(mask.shape)
                offsets = (part.start or 0 for part in region)
                return Entry(variable, tuple(map(int.__add__, first_of(mask), offsets)))
    return None


def _is_verdict(variable: Variable) -> bool:
    """Say whether a branch only states a result, and computes none."""
    is_switch = variable.owner is not None and class_name(variable.owner) == "Switch"
    return all(map(is_literal, variable.owner.inputs[1:] if is_switch else [variable]))


def _regions(entry: Entry, values: Evaluation) -> Iterator[tuple[Variable, Any]]:
    """Yield each input, and the part of it that an entry depends on."""
    node = entry.variable.owner
    for k, variable in enumerate(node.inputs):
        x = values(variable)
        if x.is_unknown or not isinstance(x.values, np.ndarray):
            continue
        shape = x.values.shape
        at: list[int | None] = [None] * len(shape)
        if isinstance(node.op, Elemwise):
            at = [*_within(entry.at, shape)]
        elif isinstance(node.op, CAReduce) and node.op.axis is not None:
            kept = iter(entry.at)
            at = [
                None if axis in node.op.axis else next(kept) for axis in range(len(at))
            ]
        elif class_name(node) == "Dot":
            at = [*_within(entry.at, shape)]
            at[-1 - k] = None
        yield variable, tuple(slice(None) if i is None else slice(i, i + 1) for i in at)
