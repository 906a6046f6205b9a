"""A graph that is rewritten once, and then takes the data of one fit after another."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property

import numpy as np
import pytensor
from pytensor.compile import optdb
from pytensor.compile.aliasing import Supervisor
from pytensor.compile.executor import Function
from pytensor.compile.mode import Mode
from pytensor.graph import FunctionGraph, Variable, clone_replace
from pytensor.graph.rewriting.basic import SequentialGraphRewriter
from pytensor.tensor.exceptions import NotScalarConstantError

from rewrites.kernels import FuseKernels, SimplifyInnerGraphs
from rewrites.reuse.hoisting import hoist
from rewrites.reuse.kept import Kept, compiling
from rewrites.reuse.key import graph_key
from rewrites.reuse.lifting import Lifted
from shape_infer.upstream import position_of, query_of

_LINE = 64

#: From the inputs and outputs that were given, to those that are compiled.
type Finish = Callable[
    [Sequence[Variable], Sequence[Variable]], tuple[list[Variable], list[Variable]]
]


class Template:
    """A graph of kernels. It takes some `inputs`, and then the `arrays` of its data."""

    def __init__(
        self,
        inputs: list[Variable],
        slots: list[Variable],
        outputs: list[Variable],
        mode: Mode,
    ) -> None:
        self._mode = mode
        fgraph = FunctionGraph(
            [*inputs, *slots], outputs, update_mapping={}, copy_inputs=False
        )
        fgraph.attach_feature(Supervisor(fgraph.inputs))
        before, after = _passes(mode)
        with pytensor.config.change_flags(mode=mode):
            before.rewrite(fgraph)
            hoisted, checks = hoist(fgraph, slots)
            after.rewrite(fgraph)
        sources = {slot: slot for slot in slots} | hoisted
        used = {new: old for new, old in sources.items() if fgraph.clients.get(new)}
        self.inputs, self.arrays = inputs, list(used)
        self.outputs = list(fgraph.outputs)
        self._prepare = pytensor.function(
            slots,
            [pytensor.Out(x, borrow=True) for x in (*checks, *used.values())],
            mode=Mode("py", None),
            on_unused_input="ignore",
        )

    def prepare(self, values: Sequence[np.ndarray]) -> list[np.ndarray]:
        """Check the values of the slots, and return the arrays. They share no memory."""
        with compiling, np.errstate(all="ignore"):
            results = self._prepare(*values)
        results = results[len(results) - len(self.arrays) :]
        return list(map(_aligned_copy, results))

    def at(
        self, inputs: Sequence[Variable], arrays: Sequence[Variable]
    ) -> list[Variable]:
        """Return a copy of the outputs, for other variables of the same types."""
        pairs = zip([*self.inputs, *self.arrays], [*inputs, *arrays], strict=True)
        return clone_replace(self.outputs, dict(pairs))

    @cached_property
    def function(self) -> Function:
        arrays = [array.type(array.name) for array in self.arrays]
        return pytensor.function(
            [*self.inputs, *arrays],
            self.at(self.inputs, arrays),
            mode=self._mode,
            on_unused_input="ignore",
        )


#: A fit has two. Each holds its machine code and no data: about a megabyte.
templates = Kept[Template](32)


def template_for(
    inputs: Sequence[Variable], outputs: Sequence[Variable], finish: Finish, mode: Mode
) -> tuple[Template, list[np.ndarray]]:
    """Return the template for a graph that holds its data as constants, and its arrays."""
    query = query_of(mode)
    tags = map(frozenset, (query.include, query.require, query.exclude))
    options = finish, *tags, *query.subquery.items(), *query.extra_rewrites

    def bound(
        graph: Sequence[Variable], slots: Mapping[Variable, np.ndarray]
    ) -> tuple[Template, list[np.ndarray]]:
        def build() -> Template:
            new_inputs, new_outputs = finish(inputs, clone_replace(graph))
            return Template(new_inputs, list(slots), new_outputs, mode)

        template = templates.get([*inputs, *slots], graph, build, *options)
        return template, template.prepare(list(slots.values()))

    # An op or its gradient may insist on a constant or on a static length.
    with suppress(TypeError, ValueError, NotScalarConstantError):
        lifted = Lifted(inputs, outputs)
        if graph_key([*inputs, *lifted.slots], lifted.outputs) is not None:
            return bound(lifted.outputs, lifted.slots)
    return bound(outputs, {})


def _passes(mode: Mode) -> tuple[SequentialGraphRewriter, SequentialGraphRewriter]:
    """Return the mode's passes up to the kernels', and those that make the kernels."""
    query = copy(query_of(mode))
    query.position_cutoff = FuseKernels.POSITION + 0.01
    passes = optdb.query(query)
    first = SimplifyInnerGraphs.POSITION
    count = sum(position_of(optdb, each.name) < first for each in passes)
    before, after = (
        SequentialGraphRewriter(part, failure_callback=passes.failure_callback)
        for part in (passes.data[:count], passes.data[count:])
    )
    return before, after


def _aligned_copy(array: np.ndarray) -> np.ndarray:
    """Copy in C order, to where no vector of a kernel straddles two lines of the cache."""
    room = np.empty(array.nbytes + _LINE, np.uint8)
    start = -room.ctypes.data % _LINE
    result = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    result[...] = array
    return result
