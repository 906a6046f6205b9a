"""Data that nutpie's `with_data` swaps in, after the model is compiled."""

from typing import Any

import numpy as np
import pytensor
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
    """Lets nutpie's log density be as long as its data, whatever its dims say.

    PyMC broadcasts each term to its dims, and `with_data` leaves those as they were.
    """

    def new_outputs(self, outputs: list[Variable]) -> list[Variable]:
        frame = dict(callers()).get(NUTPIE_COMPILER)
        return _without_dims(frame.f_locals["model"], outputs) if frame else outputs


def _without_dims(model: Any, outputs: list[Variable]) -> list[Variable]:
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


def misfit(compiled: Any, model: Any) -> ShapeError | None:
    """Run the model on the data that nutpie has, and return the error that nutpie hid."""
    data = {x: compiled.shared_data[key] for x, key in compiled.shared_var_keys.items()}
    swapped = {
        x: pytensor.shared(value, x.name, shape=x.type.shape)
        for x, value in data.items()
        if not np.array_equal(value, x.get_value(borrow=True), equal_nan=True)
    }
    if not swapped:
        return None
    heading = f"The data from with_data ({', '.join(map(str, swapped))}) do not fit."
    recorded = [x for x in model.unobserved_value_vars if x.name in compiled.shapes]
    point = {x.name: np.zeros(compiled.shapes[x.name]) for x in model.value_vars}
    try:
        _, *values = model.compile_fn(
            [*_without_dims(model, [model.logp()]), *recorded],
            inputs=model.value_vars,
            givens=swapped,
            mode=pytensor.Mode("py", "fast_compile"),
        )(point)
    except ShapeError as error:
        return type(error)(f"{heading} {error}".partition("\n\nHINT")[0])
    except (ArithmeticError, ValueError):
        return None  # The point is to blame, and the sampler's own error stands.
    for x, value in zip(recorded, values, strict=True):
        if value.shape != compiled.shapes[x.name]:
            return ShapeError(
                f"{heading} {x.name} now has shape {value.shape}, but nutpie records it "
                f"with shape {tuple(map(int, compiled.shapes[x.name]))}.\n"
                "  Fix: leave it out of var_names, or use pm.set_data and sample again."
            )
    return None
