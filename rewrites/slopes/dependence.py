"""Which entries move with the parameters, and which of them the outputs feel.

Both follow from the graph's structure and from values that no parameter can change:
data, and the outcomes of tests. A 0 that a parameter happens to give counts for nothing,
so the slope of ``sqrt(x * x)`` or ``sqrt(x) ** 2`` at 0 stays undefined. A mask may hold
too many entries, and never too few.
"""

from collections.abc import Callable
from math import inf, prod

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.conditional.op import IfElse
from pytensor.graph import Apply, Constant, Variable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.math import Max, Min

from rewrites.slopes.hazards import Hazard, Hazards
from rewrites.slopes.kinds import (
    ABSORBING,
    BROADCASTS,
    is_bilinear,
    is_real_tensor,
    kind_of,
    mixed_axes,
    summed_inputs,
)
from rewrites.slopes.masks import (
    Mask,
    all_of,
    any_along,
    any_of,
    anywhere,
    is_uniform,
    mask_of,
    outside,
    shuffled,
    weights,
)
from shape_infer.facts.traits import Trait, traits_of

#: A question looks this many ops ahead and back. Past that, every entry counts.
DEPTH = 100


class Dependence:
    """Answers on demand. Only a pole needs `exact` masks, which follow zeros too."""

    def __init__(self, hazards: Hazards) -> None:
        self.hazards = hazards
        self._known: dict[tuple[object, Variable, bool], Mask] = {}
        self._depth = 0

    def moving(self, x: Variable, exact: bool) -> Mask:
        """Return the entries that a small change of the parameters may change."""
        if x not in self.hazards.uses:
            return False
        is_source = x in self.hazards.parameters
        return is_source or self._answer(self._moving, x, exact)

    def felt(self, x: Variable, exact: bool) -> Mask:
        """Return the entries whose small change may change an output."""
        if x not in self.hazards.uses:
            return False
        if x in self.hazards.outputs or (x in self.hazards.vital and not exact):
            return True
        return self._answer(self._felt, x, exact)

    def _answer(
        self, derive: Callable[[Variable, bool], Mask], x: Variable, exact: bool
    ) -> Mask:
        if not is_real_tensor(x) or self._depth >= DEPTH:
            return True
        if (key := (derive.__name__, x, exact)) not in self._known:
            self._depth += 1
            self._known[key] = derive(x, exact)
            self._depth -= 1
        return self._known[key]

    def _felt(self, x: Variable, exact: bool) -> Mask:
        stretched = [axis for axis, length in enumerate(x.type.shape) if length == 1]
        return any_of(
            any_along(self.felt_through(node, position, exact), stretched)
            for node, position in self.hazards.uses[x]
        )

    def _moving(self, y: Variable, exact: bool) -> Mask:
        node, x = y.owner, y.owner.inputs[0]
        if kind_of(node) or isinstance(node.op, IfElse):
            exact = exact or self.hazards.has_pole(node)
            positions = range(len(node.inputs))
            return any_of(self.moves(node, k, exact, y.index) for k in positions)
        if not is_real_tensor(x) and not is_bilinear(node):
            return True
        if Trait.PASSES_ON in traits_of(node.op):
            return self.moving(node.inputs[y.index], exact)
        if isinstance(node.op, DimShuffle):
            return shuffled(self.moving(x, exact), node.op.new_order)
        if (axes := mixed_axes(node)) is not None:
            mask = any_along(self.moves(node, 0, exact), axes)
            kept = [axis for axis in range(x.type.ndim) if axis not in axes]
            return mask if y.type.ndim == x.type.ndim else shuffled(mask, kept)
        if count := summed_inputs(node):
            masks = [self.moving(part, exact) for part in node.inputs[:count]]
            return all(mask is True for mask in masks) or _pushed(y, masks)
        if is_bilinear(node) and exact:
            a, b = (self.moving(part, exact) for part in node.inputs[:2])
            return any_of(
                _pushed(y, masks)
                for masks in ([a, self._factor(node, 1)], [self._factor(node, 0), b])
            )
        return True

    def moves(self, node: Apply, position: int, exact: bool, output: int = 0) -> Mask:
        """Return where an input moves the result of an elementwise op or a reduction."""
        if (moving := self.moving(node.inputs[position], exact)) is False:
            return False
        return all_of(
            [
                moving,
                _chosen(node, position, output),
                self._unabsorbed(node, position, exact, zeros=exact),
                _uncancelled(*node.inputs)
                if exact and kind_of(node) is ps.Sub
                else True,
            ]
        )

    def _unabsorbed(self, node: Apply, position: int, exact: bool, zeros: bool) -> Mask:
        """Return where no other operand fixes the result, as 0 does in a product."""
        table, masks = ABSORBING.get(kind_of(node) or object, {}), []
        for k, x in enumerate(node.inputs):
            values = [
                value
                for value in table.get(k, table.get(None, ()))
                if (self.hazards.of_value(x) > Hazard.NAN if value == inf else zeros)
            ]
            if k == position or not values or (moving := self.moving(x, exact)) is True:
                continue
            tests = (
                mask_of(pt.isinf(x) if value == inf else pt.eq(x, value))
                for value in values
                if value == inf or value in self.hazards.ranges(x)
            )
            masks.append(any_of([outside(any_of(tests)), moving]))
        return all_of(masks)

    def _factor(self, node: Apply, position: int) -> Mask:
        """Return where an input of a bilinear op is not a fixed 0."""
        x = node.inputs[position]
        moving = self.moving(x, True)
        return moving is True or any_of([moving, mask_of(x)])

    def felt_through(self, node: Apply, position: int, exact: bool) -> Mask:
        """Return where the outputs feel an input by way of one node."""
        x, y, traits = node.inputs[position], node.outputs[0], traits_of(node.op)
        if kind_of(node):
            chosen = _chosen(node, position)
            if kind_of(node) is ps.Switch and x in self.hazards.vital and position:
                chosen = y in self.hazards.vital or chosen
            free = True
            if exact and kind_of(node) not in (ps.Add, ps.Sub):
                free = self._unabsorbed(
                    node, position, self.hazards.has_pole(node), True
                )
            return all_of([self.felt(y, exact), chosen, or_nan(free, y)])
        masks = [self.felt(output, exact) for output in node.outputs]
        if isinstance(node.op, IfElse):
            k = (position - 1) % len(masks)
            return position > 0 and all_of([masks[k], _chosen(node, position, k)])
        if not all(map(is_real_tensor, node.outputs)):
            return True
        if Trait.PASSES_ON in traits:
            return position < len(masks) and masks[position]
        if isinstance(node.op, DimShuffle):
            order = node.op.new_order
            back = [order.index(k) if k in order else "x" for k in range(x.type.ndim)]
            return shuffled(masks[0], back)
        if (axes := mixed_axes(node)) is not None:
            is_softmax = y.type.ndim == x.type.ndim
            mask = (
                any_along(masks[0], axes) if is_softmax else _expanded(masks[0], node)
            )
            return all_of([mask, _chosen(node, 0)])
        covers = bool(traits & (Trait.COVERS | Trait.JOINS))
        is_plain = all(map(is_uniform, masks))
        if position < summed_inputs(node) and not (covers and is_plain):
            count = summed_inputs(node)
            mask = _pulled(node, position, masks, [False] * count)
            # Each call would pay to find the unpicked entries. Only a pole is worth it.
            if exact or not is_plain or isinstance(mask, bool | Constant):
                return mask
        elif is_bilinear(node) and not is_plain:
            return _pulled(node, position, masks, [True, True])
        if not self.hazards.unbranched.isdisjoint(node.outputs) and not is_plain:
            return True
        return any_of(anywhere(mask, x.type.ndim) for mask in masks)


def or_nan(mask: Mask, y: Variable) -> Mask:
    """Keep the entries at which a result is NaN, so that its slope is NaN too."""
    return mask is True or any_of([mask, pt.isnan(y)])


def _chosen(node: Apply, position: int, output: int = 0) -> Mask:
    """Return where an op that picks among its inputs may pick this one."""
    kind, inputs, x = kind_of(node), node.inputs, node.inputs[position]
    if kind is ps.Switch or isinstance(node.op, IfElse):
        branch, belongs_to = divmod(position - 1, len(node.outputs))
        if not position or belongs_to != output:
            return False
        test = mask_of(inputs[0])
        if kind is None:
            test = anywhere(test, x.type.ndim)
        return outside(test) if branch else test
    if kind in (ps.Maximum, ps.Minimum, ps.Clip):
        y = node.outputs[0]
    elif isinstance(node.op, Max | Min):
        y = _expanded(node.outputs[0], node)
    else:
        return position > 0 or kind not in BROADCASTS
    return pt.eq(x, y) | pt.isnan(y)


def _expanded(mask: Mask, node: Apply) -> Mask:
    """Give the result of a reduction its axes back."""
    axes, ndim = mixed_axes(node) or (), node.inputs[0].type.ndim
    kept = iter(range(ndim))
    order = ["x" if axis in axes else next(kept) for axis in range(ndim)]
    return mask if isinstance(mask, bool) else mask.dimshuffle(order)


def _pushed(y: Variable, masks: list[Mask]) -> Mask:
    """Apply the linear or bilinear op that makes `y` to masks of its first inputs."""
    node = y.owner
    if is_bilinear(node) and any(mask is False for mask in masks):
        return False
    inputs = [*map(weights, masks, node.inputs), *node.inputs[len(masks) :]]
    return mask_of(node.op.make_node(*inputs).outputs[y.index])


def _pulled(node: Apply, position: int, masks: list[Mask], at: list[Mask]) -> Mask:
    """Apply such an op's transpose, `at` these values of its first inputs."""
    inputs = [*map(weights, at, node.inputs), *node.inputs[len(at) :]]
    cotangents = list(map(weights, masks, node.outputs))
    return mask_of(node.op.pullback(inputs, node.outputs, cotangents)[position])


def _uncancelled(a: Variable, b: Variable) -> Mask:
    """Return where two tensors are not copies of one entry, as in a table of distances."""
    ways: list[list[Variable]] = [[a], [b]]
    for way in ways:
        while (node := way[-1].owner) and Trait.SELECTS in traits_of(node.op):
            if not summed_inputs(node) or len(node.outputs) > 1:
                break
            way.append(node.inputs[0])
    source = next((x for x in ways[0] if x in ways[1]), None)
    if source is None or not is_real_tensor(source):
        return True
    shape = source.shape if None in source.type.shape else source.type.shape
    size = source.size if None in source.type.shape else prod(shape)
    labels = []
    for way in ways:
        label = pt.specify_shape(pt.arange(size).reshape(shape), source.type.shape)
        for x in reversed(way[: way.index(source)]):
            label = x.owner.op(label, *x.owner.inputs[1:])
        labels.append(label)
    return mask_of(pt.neq(*labels), DEPTH)
