"""Data that nutpie's `with_data` swaps in, after the model is compiled."""

from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs, toposort
from pytensor.tensor.basic import Alloc

from rewrites.reuse.copies import remade
from rewrites.samplers.calls import callers
from rewrites.samplers.first_pass import FirstPass
from shape_infer import ShapeError
from shape_infer.upstream import NUTPIE_COMPILER


class FollowRows(FirstPass):
    """Lets a log density be as long as its data, whatever its dims say.

    PyMC broadcasts each term to its dims, and `with_data` leaves those as they were.
    """

    def new_outputs(self, outputs: list[Variable]) -> list[Variable]:
        if (frame := dict(callers()).get(NUTPIE_COMPILER)) is None:
            return outputs
        model = frame.f_locals["model"]
        dims = {n for n in model.dim_lengths.values() if isinstance(n, SharedVariable)}
        if dims.isdisjoint(graph_inputs(outputs)):
            return outputs
        copies: dict[Variable, Variable] = {}
        for node in toposort(outputs):
            inputs = [copies.get(x, x) for x in node.inputs]
            if isinstance(node.op, Alloc):
                value = inputs[0]
                for axis in range(-value.type.ndim, 0):
                    if inputs[axis] in dims and not value.type.broadcastable[axis]:
                        inputs[axis] = value.shape[axis]
            made = zip(node.outputs, remade(node, inputs), strict=True)
            copies.update((old, old.type.filter_variable(new)) for old, new in made)
        return [copies.get(output, output) for output in outputs]


def misfit(compiled: Any) -> ShapeError | None:
    """Call a compiled model's two functions on its data, and return what nutpie hid."""
    keys = getattr(compiled, "shared_var_keys", {})
    data = {variable: compiled.shared_data[key] for variable, key in keys.items()}
    swapped = [
        f"{variable.name}, of shape {value.shape}"
        for variable, value in data.items()
        if not np.array_equal(value, variable.get_value(borrow=True), equal_nan=True)
    ]
    if not swapped:
        return None
    heading = f"The data from with_data ({'; '.join(swapped)}) do not fit the model."
    point = np.zeros(compiled.n_dim)
    try:
        _, [row] = (
            function.vm.jit_fn(point, *map(data.get, function.get_shared()))
            for function in (compiled.logp_func, compiled.expand_func)
        )
    except ShapeError as error:
        return type(error)(f"{heading} {error}")
    if len(row) == compiled.n_expanded:
        return None
    return ShapeError(
        f"{heading} A draw now has {len(row)} values, but nutpie has made room for "
        f"{compiled.n_expanded}.\n  Fix: leave the deterministics whose length changes "
        "out of var_names, or use pm.set_data and sample again."
    )
