"""PyMC's initial points, from a function that later fits reuse."""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pytensor.compile import SharedVariable
from pytensor.compile.executor import Function
from pytensor.compile.mode import FAST_COMPILE
from pytensor.graph import Variable, clone_replace
from pytensor.graph.traversal import graph_inputs
from pytensor.tensor.random.type import RandomType

from rewrites.reuse.kept import Kept

type Start = Callable[[Any], dict[str, np.ndarray]]

#: Each is a small graph that runs in Python.
_functions = Kept[Callable](32)


def jittered_start(model: Any, initvals: Mapping | None = None) -> Start:
    """Return what nutpie gets from `make_initial_point_fn`, for the present data."""
    from pymc.initial_point import convert_str_to_rv_dict, make_initial_point_expression

    strategies = convert_str_to_rv_dict(model, initvals or {})
    outputs = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=model.rvs_to_transforms,
        initval_strategies={**model.rvs_to_initial_values, **strategies},
        jitter_rvs=set(model.free_RVs),
        return_transformed=True,
    )
    shared = [x for x in graph_inputs(outputs) if isinstance(x, SharedVariable)]
    inputs = [x.type(x.name) for x in shared]
    outputs = clone_replace(outputs, dict(zip(shared, inputs, strict=True)))
    draw = _functions.get(inputs, outputs, lambda: _Seeded(inputs, outputs))
    data = [None if _is_random(x) else x.get_value() for x in shared]
    names = [value.name for value in model.value_vars]
    return lambda seed: dict(zip(names, draw(seed, data), strict=True))


class _Seeded:
    """A compiled graph, whose generators are seeded in the order that PyMC uses."""

    def __init__(self, inputs: list[Variable], outputs: list[Variable]) -> None:
        from pymc.pytensorf import compile

        self._function: Function = compile(
            inputs, outputs, mode=FAST_COMPILE, on_unused_input="ignore"
        )
        fgraph = self._function.maker.fgraph
        used = filter(_is_random, graph_inputs(fgraph.outputs))
        self._generators = [fgraph.inputs.index(x) for x in used]
        self._lock = threading.Lock()

    def __call__(self, seed: Any, data: list[Any]) -> list[np.ndarray]:
        unused = np.random.default_rng(0)
        values = [unused if value is None else value for value in data]
        seeds = np.random.SeedSequence(seed).spawn(len(self._generators))
        for k, each in zip(self._generators, seeds, strict=True):
            values[k] = np.random.default_rng(each)
        with self._lock:
            return self._function(*values)


def _is_random(x: Variable) -> bool:
    return isinstance(x.type, RandomType)
