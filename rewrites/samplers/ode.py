"""`pm.ode` with SciPy's solver as before, and a right-hand side of one compiled call."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pytensor
import pytensor.tensor as pt
import scipy
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.basic import equal_computations
from pytensor.graph.rewriting.basic import GraphRewriter

from rewrites.guard import is_guarded
from shape_infer.upstream import ode_parts


class _Rates(NamedTuple):
    #: Takes the states with their sensitivities, the time, the parameters and the data.
    function: Callable[..., np.ndarray]
    #: The shared variables that hold the data.
    shared: list[Any]


#: Keyed on the maker of the function that PyMC built for an equation, which never
#: changes. An entry lives as long as that maker.
_compiled: WeakKeyDictionary[Any, _Rates | None] = WeakKeyDictionary()


def _rates_of(equation: Any) -> _Rates | None:
    if (maker := ode_parts(equation).system.maker) not in _compiled:
        _compiled[maker] = _compile(_with_kernels(equation), equation.n_states)
    return _compiled[maker]


def _data(system: Any) -> list[Any]:
    return [each.variable for each in system.maker.inputs if each.implicit]


def _with_kernels(equation: Any) -> Any:
    """Return PyMC's function for the equation, built again with kernels if it has none.

    PyMC keeps only the rewritten graph. The user's Python function may give another one
    by now, as a closure in a loop does, so it must first give the same one again.
    """
    from pymc.ode.utils import augment_system

    def traced(mode: Any) -> Any:
        with pytensor.config.change_flags(mode=mode):
            return augment_system(equation.func, equation.n_states, equation.n_theta)

    system = ode_parts(equation).system
    if is_guarded(old := system.maker.fgraph):
        return system
    with suppress(Exception):  # Whatever the user's function raises now.
        again = traced(system.maker.mode.excluding("shapeproof"))
        new = again.maker.fgraph
        if _data(again) == _data(system) and equal_computations(
            old.outputs, new.outputs, old.inputs, new.inputs
        ):
            return traced("NUMBA")
    return system


def _compile(system: Any, n: int) -> _Rates | None:
    import numba

    compiled: Any = getattr(system.vm, "jit_fn", None)
    data = _data(system)
    is_plain = all(type(x.type) is pt.TensorType for x in data)
    if not (numba.extending.is_jitted(compiled) and is_plain):
        return None

    @numba.njit
    def rates(state: np.ndarray, time: float, p: np.ndarray, *data: Any) -> np.ndarray:
        own, others = compiled(state[:n], np.array(time), p, state[n:], *data)
        if len(own) != n:
            raise ValueError("the equation's function must give a rate for each state")
        result = np.empty_like(state)
        for k in range(len(state)):
            result[k] = own[k] if k < n else others[k - n]
        return result

    return _Rates(rates, data)


class CompiledEquation(Op):
    """Gives the solution of a `DifferentialEquation`, and its sensitivities."""

    __props__ = ("equation",)

    def __init__(self, equation: Any) -> None:
        self.equation, self._rates = equation, _rates_of(equation)

    def __reduce__(self) -> tuple:
        return CompiledEquation, (self.equation,)

    def __str__(self) -> str:
        return "CompiledEquation"

    def make_node(self, start: Variable, theta: Variable) -> Apply:
        outputs = self.equation.make_node(start, theta).outputs
        return Apply(self, [start, theta], [each.type() for each in outputs])

    def infer_shape(self, node: Apply, shapes: Any) -> Any:
        return self.equation.infer_shape(node, shapes)

    def perform(self, node: Apply, inputs: list, outputs: list[list[Any]]) -> None:
        equation, n = self.equation, len(inputs[0])
        if (n, len(inputs[1])) != (equation.n_states, equation.n_theta):
            raise ValueError(
                f"y0 has {n} entries and theta {len(inputs[1])}, but the equation has "
                f"{equation.n_states} states and {equation.n_theta} parameters"
            )
        if self._rates is None:
            return equation.perform(node, inputs, outputs)
        parts = ode_parts(equation)
        data = (x.get_value(borrow=True) for x in self._rates.shared)
        solution = scipy.integrate.odeint(
            self._rates.function,
            np.concatenate([inputs[0], parts.first_sensitivities]),
            parts.times,
            args=(np.concatenate(inputs, dtype="float64"), *data),
        ).astype(node.outputs[0].type.dtype)[1:]
        outputs[0][0] = solution[:, :n].copy()
        outputs[1][0] = solution[:, n:].reshape(len(solution), n, equation.n_p).copy()


class CompileEquations(GraphRewriter):
    """Replaces each `DifferentialEquation`. A subclass may solve in its own way."""

    def apply(self, fgraph: FunctionGraph) -> None:
        if (module := sys.modules.get("pymc.ode")) is None:
            return
        for node in fgraph.toposort():
            if type(node.op) is module.DifferentialEquation:
                new = CompiledEquation(node.op)(*node.inputs)
                pairs = zip(node.outputs, new, strict=True)
                fgraph.replace_all(pairs, reason="shapeproof_equations")
