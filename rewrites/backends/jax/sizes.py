"""Lengths that JAX needs as plain integers, computed in Python while it traces.

Under `jax.jit`, even ``maximum(n - 1, 0)`` of a plain `n` is traced, and no array can
have a traced length.
"""

from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any

import pytensor.tensor as pt
from jax.dtypes import canonicalize_dtype
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable
from pytensor.graph.traversal import toposort
from pytensor.link.jax.dispatch import jax_funcify
from pytensor.link.jax.dispatch.shape import JAXShapeTuple
from pytensor.scalar import Cast, ScalarType, get_scalar_type, int64
from pytensor.scan.op import Scan
from pytensor.tensor.basic import Alloc, AllocEmpty, ARange, Eye, Split
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Reshape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import BaseSubtensor

from rewrites.backends.jax.guard import read
from rewrites.guard.ops import Check, readings_of
from rewrites.guard.source import Reading
from rewrites.guard.stretch import Resize
from shape_infer import facts_of
from shape_infer.probes import Measure, Probe
from shape_infer.sizes import SizeLike, evaluate, substitute, symbols_of

_REASON = "shapeproof_jax_sizes"


class ConcreteSize(Op):
    """A size, read off lengths and off scalars that JAX takes as plain integers."""

    __props__ = ("readings", "size", "is_tensor")

    def __init__(
        self, readings: tuple[Reading, ...], size: SizeLike, is_tensor: bool = True
    ) -> None:
        self.readings, self.size, self.is_tensor = readings, size, is_tensor

    def make_node(self, *sources: Variable) -> Apply:
        return Apply(self, sources, [pt.lscalar() if self.is_tensor else int64()])

    def compute(self, *sources: Any) -> Any:
        values = {each.symbol: read(each, sources) for each in self.readings}
        return evaluate(self.size, {symbol: int(n) for symbol, n in values.items()})

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = node.outputs[0].type.filter(self.compute(*inputs))

    def __str__(self) -> str:
        return f"ConcreteSize{{{self.size}}}"


@jax_funcify.register(ConcreteSize)
def _concrete_size(op: ConcreteSize, **kwargs: Any) -> Callable[..., Any]:
    return op.compute


def make_sizes_concrete(fgraph: FunctionGraph) -> None:
    sizes = _Sizes(fgraph)
    # From the outputs back, so that what is inferred of earlier nodes stays in use.
    for node in reversed(list(toposort(fgraph.outputs))):
        if node not in fgraph.apply_nodes:
            continue
        if isinstance(node.op, ARange | Split):
            rebuild = sizes.arange if isinstance(node.op, ARange) else sizes.split
            if outputs := rebuild(node):
                fgraph.replace_all(
                    zip(node.outputs, outputs, strict=True), reason=_REASON
                )
            continue
        changes = {k: sizes.argument(node, node.inputs[k]) for k in _lengths_at(node)}
        for position, new in changes.items():
            if new is not None:
                fgraph.change_node_input(node, position, new, _REASON, check=False)
    sizes.route_other_uses()


def _lengths_at(node: Apply) -> list[int]:
    """Return the positions of the inputs that JAX needs as plain integers."""
    op, positions = node.op, list(range(len(node.inputs)))
    match op:
        case AllocEmpty() | Eye():
            return positions
        case Alloc() | Reshape() | SpecifyShape():
            return positions[1:]
        case RandomVariable() | Resize():
            return [1]
        case Scan():
            return [0, *op.outer_nitsot(positions)]
        case BaseSubtensor():
            index = positions[len(positions) - op.n_index_vars :]
            slices = [entry for entry in op.idx_list if isinstance(entry, slice)]
            bounds = [k for s in slices for k in (s.start, s.stop, s.step)]
            return [index[k] for k in bounds if k is not None]
    return []


def _in_type_of(old: Variable, length: Any) -> Variable:
    """Return a length as a scalar if `old` is one. `ScalarFromTensor` would trace it."""
    if not isinstance(old.type, ScalarType):
        return length
    if isinstance(length, Constant):
        return int64.make_constant(length.data[()])
    op = length.owner.op
    return ConcreteSize(op.readings, op.size, is_tensor=False)(*length.owner.inputs)


class _Sizes:
    def __init__(self, fgraph: FunctionGraph) -> None:
        self._fgraph, self._facts = fgraph, facts_of(fgraph)
        #: The scalar inputs that sizes need, each as the tuple that makes it plain.
        self._plain: dict[Variable, Variable] = {}

    def variable(self, size: SizeLike) -> Variable | None:
        """Return a size as a plain integer, or None if it depends on traced values."""
        size, inference = self._facts.in_probes(size), self._facts.inference
        if isinstance(size, int):
            return pt.constant(size, dtype="int64")
        if not all(self._is_plain(inference.probes[s]) for s in symbols_of(size)):
            return None
        readings, sources = readings_of(symbols_of(size), inference)
        size = substitute(size, {s: reading.symbol for s, reading in readings.items()})
        sources = [x if x.type.ndim else self._as_plain(x) for x in sources]
        return ConcreteSize(tuple(readings.values()), size)(*sources)

    def argument(self, node: Apply, old: Variable) -> Variable | None:
        values = None if isinstance(old, Constant) else self._facts.values(old)
        lengths = [self.variable(value) for value in values or ()]
        if not lengths or None in lengths:
            return None
        if old.type.ndim:
            return JAXShapeTuple()(*lengths)
        return _in_type_of(old, *lengths)

    def arange(self, node: Apply) -> list[Variable] | None:
        [out], (start, _, step) = node.outputs, node.inputs
        [size] = self._facts.shape(out)
        if out in self._facts.inference.sources(self._facts.in_probes(size)):
            return None
        if all(isinstance(x, Constant) for x in node.inputs):
            return None
        if (length := self.variable(size)) is None:
            return None
        # JAX's `arange` takes no other length than a constant or an array's.
        stop = (
            length if isinstance(length, Constant) else Shape_i(0)(pt.empty([length]))
        )
        positions = ARange(canonicalize_dtype(int).name)(
            pt.constant(0), stop, pt.constant(1)
        )
        return [(start + step * positions).astype(out.type.dtype)]

    def split(self, node: Apply) -> list[Variable] | None:
        x, splits = node.inputs
        parts = None if isinstance(splits, Constant) else self._facts.values(splits)
        ends = [self.variable(end) for end in accumulate(parts or ())]
        if not ends or None in ends:
            return None
        before = (slice(None),) * node.op.axis
        bounds = [_in_type_of(int64(), end) for end in ends]
        return [x[(*before, slice(*pair))] for pair in pairwise([0, *bounds])]

    def _is_plain(self, probe: Probe) -> bool:
        x = probe.variable
        is_argument = self._fgraph.update_mapping is not None and x.owner is None
        is_integer = probe.measure is Measure.ENTRY and x.type.dtype != "bool"
        return probe.measure is Measure.LENGTH or (
            is_argument and is_integer and not x.type.ndim
        )

    def _as_plain(self, scalar: Variable) -> Variable:
        return self._plain.setdefault(scalar, JAXShapeTuple()(scalar))

    def route_other_uses(self) -> None:
        """The linker keeps a scalar input plain only if tuples are all that take it."""
        entry = Reading(0, Measure.ENTRY, 0)
        for scalar, plain in self._plain.items():
            value = ConcreteSize((entry,), entry.symbol)(plain)
            # A plain integer is weakly typed, so it is cast even to its own dtype.
            value = Elemwise(Cast(get_scalar_type(scalar.type.dtype)))(value)
            if isinstance(scalar.type, ScalarType):
                value = pt.scalar_from_tensor(value)
            for client, position in list(self._fgraph.clients[scalar]):
                if not isinstance(client.op, JAXShapeTuple):
                    is_check = isinstance(client.op, Check)
                    new = plain if is_check else value
                    self._fgraph.change_node_input(
                        client, position, new, _REASON, check=False
                    )
