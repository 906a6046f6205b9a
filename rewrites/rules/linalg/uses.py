"""What a graph does with a Cholesky factor."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.tensor.basic import ExtractDiag
from pytensor.tensor.elemwise import CAReduce, DimShuffle
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import All, Dot, Sum
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape

from rewrites.engine.evidence import Evidence
from rewrites.engine.matching import squared
from shape_infer.facts.matrices.views import are_transposes, operation, unbatched

#: Builds what replaces a variable, from one result of an op.
type Build = Callable[[Variable], Variable]
type Builds = dict[Variable, Build]


class OtherUseError(Exception):
    """The factor has a use that needs the general slope."""


@dataclass
class Uses:
    #: Built from half the log-determinant.
    of_determinant: Builds = field(default_factory=dict)
    #: Rows of any leading shape, and what is built from their quadratic forms.
    of_rows: list[tuple[Variable, Builds]] = field(default_factory=list)
    #: Each product `L @ z` or `z.T @ L.T`, with `z`, and whether it is the second.
    products: list[tuple[Variable, Variable, bool]] = field(default_factory=list)


def uses_of(factor: Variable, is_lower: bool, facts: Evidence) -> Uses:
    """Sort the uses of one matrix, or raise `OtherUseError`."""
    uses, views = Uses(), [(factor, is_lower)]
    for view, is_lower in views:
        for node in _readers(view, facts):
            out = node.outputs[0] if node.outputs else view
            op, position = operation(out), node.inputs.index(view)
            if node.inputs.count(view) > 1 or out is view:
                raise OtherUseError
            if isinstance(op, DimShuffle) and unbatched(out)[0] is unbatched(view)[0]:
                is_turned = unbatched(out)[1] != unbatched(view)[1]
                views.append((out, is_lower != is_turned))
            elif isinstance(op, ExtractDiag) and _is_main_diagonal(node):
                uses.of_determinant |= _of_diagonal(out, facts)
            elif isinstance(op, SolveTriangular) and is_lower and not position:
                if not op.lower or op.unit_diagonal or out.dtype != factor.dtype:
                    raise OtherUseError
                uses.of_rows.append(_of_solve(out, op.b_ndim, facts))
            elif (
                isinstance(op, Dot) and is_lower != position and out.dtype == view.dtype
            ):
                other = node.inputs[1 - position]
                uses.products.append(
                    (out, other.mT if position else other, not is_lower)
                )
            else:
                raise OtherUseError
    return uses


def _readers(x: Variable, facts: Evidence) -> list[Apply]:
    users = dict.fromkeys(facts.users(x))
    return [node for node in users if not isinstance(node.op, Shape | Shape_i)]


def _is_main_diagonal(node: Apply) -> bool:
    op, rank = node.op, node.inputs[0].type.ndim
    is_plain = isinstance(op, ExtractDiag)
    return is_plain and (op.offset, op.axis1, op.axis2) == (0, rank - 2, rank - 1)


def _of_diagonal(diagonal: Variable, facts: Evidence) -> Builds:
    """The diagonal is positive or NaN, so its logarithms' sum tells which."""
    builds: Builds = {}
    places = [(diagonal, diagonal.type.ndim - 1, 1)]
    for x, axis, power in places:
        for node, own in _through_views(x, axis, facts):
            out = node.outputs[0]
            op, rank = operation(out), out.type.ndim
            if isinstance(op, ps.Abs) or squared(out) is not None:
                places.append((out, own, power * (1 if isinstance(op, ps.Abs) else 2)))
            elif isinstance(op, ps.Log):
                builds |= _totals(
                    out, own, Sum, partial(_logarithms, rank, power), facts
                )
            elif (
                isinstance(op, ps.GT) and power == 1 and _is_zero(node.inputs[1], facts)
            ):
                builds |= _totals(
                    out,
                    own,
                    All,
                    partial(_is_positive, rank),
                    facts,
                )
            else:
                raise OtherUseError
    return builds


def _is_zero(x: Variable, facts: Evidence) -> bool:
    return all(x.type.broadcastable) and facts.number(x) == 0


def _logarithms(rank: int, power: int, half_log_det: Variable) -> Variable:
    return (power * half_log_det).dimshuffle(["x"] * rank)


def _is_positive(rank: int, half_log_det: Variable) -> Variable:
    return (half_log_det > -float("inf")).dimshuffle(["x"] * rank)


def _of_solve(white: Variable, b_ndim: int, facts: Evidence) -> tuple[Variable, Builds]:
    axis = white.type.ndim - b_ndim
    builds: Builds = {}
    rows = pt.moveaxis(white.owner.inputs[1], axis, -1).astype(white.type.dtype)

    def viewed(x: Variable) -> Build:
        return lambda forms: _same_view(x, white, pt.expand_dims(forms, axis))

    for node, own in _through_views(white, axis, facts):
        out, first = node.outputs[0], node.inputs[0]
        if (root := squared(out)) is not None and out.type == root.type:
            builds |= _totals(out, own, Sum, viewed(root), facts)
        elif (
            isinstance(operation(out), Dot)
            and out.type.shape[-2:] == (1, 1)
            and are_transposes(*node.inputs)
            and own >= out.type.ndim - 2
        ):
            builds[out] = viewed(first)
        else:
            raise OtherUseError
    return rows, builds


def _same_view(view: Variable, source: Variable, other: Variable) -> Variable:
    """Return the view of `other` that `view` is of `source`."""
    if view is source:
        return other
    inner = _same_view(view.owner.inputs[0], source, other)
    return view.owner.op(inner) if isinstance(view.owner.op, DimShuffle) else inner


def _through_views(
    x: Variable, axis: int, facts: Evidence
) -> Iterator[tuple[Apply, int]]:
    """Yield each reader of `x` or of a view of it, and where it finds this axis."""
    views = [(x, axis)]
    for view, own in views:
        for node in _readers(view, facts):
            if not node.outputs or view.type.shape[own] == 1:
                raise OtherUseError
            if isinstance(node.op, DimShuffle):
                views.append((node.out, node.op.new_order.index(own)))
            elif isinstance(node.op, SpecifyShape):
                views.append((node.out, own))
            else:
                yield node, own


def _totals(
    x: Variable, axis: int, kind: type[CAReduce], build: Build, facts: Evidence
) -> Builds:
    """Rebuild each reduction of `x`, from `x` reduced over one axis that is kept."""
    builds: Builds = {}
    for node, own in _through_views(x, axis, facts):
        if not (isinstance(node.op, kind) or node.op == pt.mul):
            raise OtherUseError
        others = [y for y in node.inputs if y.type.shape[own] != 1]

        def rebuilt(
            result: Variable, node: Apply = node, seen: list = others
        ) -> Variable:
            new = _same_view(seen[0], x, build(result))
            return node.op(*(new if y is seen[0] else y for y in node.inputs))

        if isinstance(node.op, kind) and (node.op.axis is None or own in node.op.axis):
            builds[node.out] = rebuilt
        elif kind is Sum and node.op == pt.mul and len(others) == 1:
            builds |= _totals(node.out, own, kind, rebuilt, facts)
        else:
            raise OtherUseError
    return builds
