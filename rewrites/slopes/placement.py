"""Put a hold on each input whose slope may be ``0 * inf`` or ``0 * NaN``."""

from collections.abc import Container, Iterator, Sequence

from pytensor.graph import Apply, Op, Variable, graph_replace
from pytensor.graph.traversal import ancestors

from rewrites.slopes.dependence import Dependence, or_nan
from rewrites.slopes.hazards import Hazard, Hazards
from rewrites.slopes.hold import hold, hold_unless_finite, is_held, released
from rewrites.slopes.kinds import is_bilinear, is_real_tensor, kind_of, mixed_axes
from rewrites.slopes.masks import Mask, all_of, any_along, as_tensor, is_uniform


def with_holds(
    outputs: Sequence[Variable],
    parameters: Container[Variable],
    fixed: Container[Variable] = (),
    costs: Sequence[Variable] = (),
) -> dict[Variable, Variable]:
    """Copy the graph from each hold on, and map its variables to their copies.

    The masks read the original: a test may well depend on the input that it masks.
    """
    hazards = Hazards(outputs, parameters, fixed, costs)
    holds = {(node, k): (op, mask) for node, k, op, mask in _holds(hazards)}
    copies: dict[Variable, Variable] = {}
    for node in hazards.nodes if holds else ():
        inputs = [copies.get(x, x) for x in node.inputs]
        for position, x in enumerate(inputs):
            if (node, position) in holds:
                op, mask = holds[node, position]
                inputs[position] = op(as_tensor(mask), x)
        if inputs != node.inputs:
            copy = Apply(node.op, inputs, [y.clone() for y in node.outputs])
            if any(a.type != b.type for a, b in zip(inputs, node.inputs, strict=True)):
                copy = node.op.make_node(*inputs)
            for y, new in zip(node.outputs, copy.outputs, strict=True):
                copies[y] = y.type.filter_variable(new)
    return copies


def without_holds(gradient: Variable, copies: dict[Variable, Variable]) -> Variable:
    """Make the gradient of a copy read the original graph."""
    originals = {copy: original for original, copy in copies.items()}
    for x in ancestors([gradient], blockers=originals):
        if is_held(x):
            source = x.owner.inputs[1]
            originals[x] = released(x, originals.get(source, source))
    return graph_replace(gradient, originals, strict=False)


def _holds(hazards: Hazards) -> Iterator[tuple[Apply, int, Op, Mask]]:
    dependence = Dependence(hazards)
    #: What may get a NaN slope where it is not felt, and leaves the hold to its input.
    deferred: dict[Variable, Hazard] = {}
    for node in reversed(hazards.nodes):
        y = node.outputs[0]
        for position, x in enumerate(node.inputs):
            if (node, position) not in hazards.uses.get(x, ()) or not is_real_tensor(x):
                continue
            own = hazards.of_slope(node, position)
            hazard = max(own, deferred.get(y, Hazard.NONE))
            if not hazard or is_held(x):
                continue
            if is_bilinear(node) and not is_uniform(dependence.felt(y, False)):
                continue  # Its NaN would come from the other input, into every entry.
            exact, moves = hazard is Hazard.POLE, True
            if own > Hazard.NAN:
                moves = dependence.moves(node, position, own is Hazard.POLE)
            if moves is True and _can_wait(x, y, hazards):
                deferred[x] = hazard
                continue
            if kind_of(node) and moves is not True:
                felt, moves = dependence.felt(y, exact), or_nan(moves, y)
            elif moves is not True:
                felt = dependence.felt_through(node, position, exact)
                # Within a reduction's lane, one entry's slope spoils no other's.
                moves = or_nan(any_along(moves, mixed_axes(node) or ()), x)
            else:
                felt = dependence.felt_through(node, position, exact)
            if (mask := all_of([felt, moves])) is not True:
                yield (
                    node,
                    position,
                    hold if moves is True else hold_unless_finite,
                    mask,
                )


def _can_wait(x: Variable, y: Variable, hazards: Hazards) -> bool:
    """Say whether the slope of `x` goes on, entry by entry, to one input alone."""
    if x in hazards.parameters or x in hazards.outputs or len(hazards.uses[x]) > 1:
        return False
    if not (kind_of(x.owner) and kind_of(y.owner)):
        return False
    varying = [source for source in x.owner.inputs if source in hazards.uses]
    patterns = {each.type.broadcastable for each in (x, y, *varying)}
    return len(varying) == len(patterns) == 1 and is_real_tensor(varying[0])
