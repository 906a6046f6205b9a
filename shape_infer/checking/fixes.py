"""The cure for a broken obligation, where one fits."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from pytensor.compile import SharedVariable
from pytensor.graph import Apply, Variable
from pytensor.tensor.elemwise import Elemwise

from shape_infer.checking.current_data import CurrentData
from shape_infer.decide import Decision
from shape_infer.describe import describe
from shape_infer.obligations import Axis
from shape_infer.probes import Measure
from shape_infer.sizes import SizeLike, symbols_of
from shape_infer.written import as_written, class_name, is_draw

RENUMBERING = "number the labels from 0, or add the missing levels."


class Names(Protocol):
    """What a model adds to a graph."""

    def dim_of(self, variable: Variable, axis: int) -> str | None: ...

    def index_for(self, groups: int, rows: int) -> str | None: ...

    def is_observed(self, variable: Variable) -> bool: ...


class Fix(NamedTuple):
    text: str = ""
    #: If the cure is to resize some data, those data.
    resized: tuple[Variable, ...] = ()


class Side(NamedTuple):
    """One of two axes that clash."""

    variable: Variable
    axis: int
    name: str
    shape: tuple[Any, ...]
    size: SizeLike
    dim: str | None

    @property
    def length(self) -> Any:
        return self.shape[self.axis]


def likely_fix(
    decision: Decision,
    current: CurrentData,
    value_of: Callable[[SizeLike], SizeLike],
    names: Names | None,
) -> Fix:
    """Return a sentence of advice, or nothing if the message says all that is known."""
    fields, node = decision.obligation.fields, decision.obligation.node
    if "index" in fields:
        is_above = isinstance(bad := value_of(fields["bad"]), int) and bad >= 0
        return Fix(RENUMBERING * is_above)

    def side(variable: Variable, axis: int, name: str | None = None) -> Side:
        variable, axis = as_written(variable, axis)
        sizes = current.inference.shape(variable)
        dim = names.dim_of(variable, axis) if names else None
        shape, size = tuple(map(value_of, sizes)), decision.outer_size(sizes[axis])
        return Side(variable, axis, name or describe(variable), shape, size, dim)

    axes = [field for field in fields.values() if isinstance(field, Axis)]
    sides = [side(axis.variable, axis.axis) for axis in axes]
    if node and len(axes) == 1 and is_draw(draw := node.outputs[-1]):
        is_observed = names and names.is_observed(draw)
        name = (
            "the observations" if is_observed else f"the shape of {describe(draw, 0)}"
        )
        sides.append(side(draw, axes[0].axis, name))
    if node is None or len(sides) != 2:
        claim = decision.outer_claim(decision.obligation.claim)
        return resizing(current.inference.sources(claim))
    return _of_clash(node, sides[0], sides[1], current, names)


def _of_clash(
    node: Apply, a: Side, b: Side, current: CurrentData, names: Names | None
) -> Fix:
    is_entrywise = isinstance(node.op, Elemwise) or is_draw(node.outputs[-1])
    shapes = f"{a.name} has shape {a.shape} and {b.name} {b.shape}."
    for one, other in ((a, b), (b, a)) if is_entrywise else ():
        n = one.shape[0]
        if one.shape == (n, 1) and other.shape == (n,):
            return Fix(column_fix(one.name, n))
        if one.shape == (n, n) and other.shape == (n, 1):
            return Fix(
                f"{shapes} Does a column {(n, 1)} meet a vector {(n,)} in the first?"
            )
    if is_entrywise and is_transposed(a.shape, b.shape):
        return Fix(f"{shapes} If their axes are swapped, transpose one.")
    for one, other in ((a, b), (b, a)):
        if len(one.shape) == 2 and one.shape[1 - one.axis] == other.length != 1:
            if not is_entrywise:
                return Fix(f"{one.name} has shape {one.shape}: transpose it.")
            if len(other.shape) == 1:
                return Fix(
                    f"{shapes} Axes meet from the right: write {other.name}[:, None], "
                    f"or transpose {one.name}."
                )
    for one in (a, b):
        if one.length == 1 and is_entrywise and not is_draw(node.outputs[-1]):
            return Fix(
                f"to stretch {one.name}, mark its axis with pt.specify_broadcastable, "
                "or take its one entry with [0]."
            )
    is_settled = all(isinstance(x.length, int) for x in (a, b))
    if is_entrywise and is_settled and names and (text := _indexing(a, b, names)):
        return Fix(text)
    if a.dim and b.dim and a.dim != b.dim:
        return Fix()
    if (a.dim and a.dim == b.dim) or all(_counts_rows(x, current) for x in (a, b)):
        return resizing(v for x in (a, b) for v in current.inference.sources(x.size))
    return Fix()


def _indexing(a: Side, b: Side, names: Names) -> str:
    """Advise an index where a value for each group meets one for each row."""
    groups, rows = sorted((a, b), key=lambda side: side.length)
    if rows.axis or (groups.dim and groups.dim == rows.dim):
        return ""
    parameter = _parameter_behind(groups.variable, groups.axis, names)
    if parameter is None and not (groups.dim and rows.dim):
        return ""
    name, group = parameter or groups.name, groups.dim or "group"
    text = (
        f"{name} has one entry for each {group}, and not for each {rows.dim or 'row'}."
    )
    if index := names.index_for(groups.length, rows.length):
        return f"{text} Index it: {name}[{index}]."
    if groups.dim or 2 * groups.length <= rows.length:
        return f"{text} Index it with the {group} of each, as in {name}[{group}_idx]."
    return ""


def _parameter_behind(variable: Variable, axis: int, names: Names) -> str | None:
    """Return the name of the free variable that gives an axis its length."""
    pending = [(variable, axis, variable.name)]
    for variable, axis, name in pending:
        if is_draw(variable):
            if not names.is_observed(variable):
                return name
        elif variable.owner and len(pending) < 40:
            is_entrywise = isinstance(variable.owner.op, Elemwise)
            if is_entrywise or class_name(variable.owner) == "ViewOp":
                for operand in variable.owner.inputs:
                    if not operand.type.broadcastable[axis]:
                        source, at = as_written(operand, axis)
                        pending.append((source, at, name or source.name))
    return None


def _counts_rows(side: Side, current: CurrentData) -> bool:
    """Say whether a length is the first of some data, or is fixed for a first axis."""
    if isinstance(side.size, int):
        return side.axis == 0
    probes = [current.inference.probes[symbol] for symbol in symbols_of(side.size)]
    return all(
        probe.at == 0 and probe.measure is Measure.LENGTH for probe in probes
    ) or (side.dim is not None and side.axis == 0 and is_draw(side.variable))


def column_fix(name: str, n: int) -> str:
    return f"flatten {name} from {(n, 1)} to {(n,)}, as with .ravel()."


def is_transposed(a: Sequence[SizeLike], b: Sequence[SizeLike]) -> bool:
    return list(a) != list(b) and sorted(map(str, a)) == sorted(map(str, b))


def resizing(sources: Iterable[Variable]) -> Fix:
    """Return advice on the shared variables that clashing lengths are read off."""
    values = {
        v: v.get_value(borrow=True) for v in sources if isinstance(v, SharedVariable)
    }
    if not any(v.type.ndim for v in values):
        return Fix()
    facts = [
        f"{describe(v)} has shape {value.shape}"
        if v.type.ndim
        else f"{describe(v)} is {value}"
        for v, value in values.items()
    ]
    text = f"{' and '.join(facts)}. Resize together all that share an axis."
    return Fix(text, tuple(values))
