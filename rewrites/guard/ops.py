"""The guard's two ops: `Check` raises or gives a token, and `After` waits for tokens."""

import sys
from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from functools import cached_property
from importlib import import_module
from typing import Any

import pytensor.scalar as ps
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, FunctionGraph, Variable
from pytensor.link.c.op import COp
from pytensor.link.c.type import Generic

import shape_infer
from rewrites.guard.source import Reading, python_function
from shape_infer.facts.inference import Inference
from shape_infer.facts.traits import IDENTITY, Trait, declare
from shape_infer.facts.values import as_size
from shape_infer.obligations import Condition, Obligation
from shape_infer.probes import Measure
from shape_infer.registry import Shapes
from shape_infer.scope import Scope
from shape_infer.sizes import SizeLike, Symbol, substitute
from shape_infer.upstream import props, register_vectorize

_BACKENDS = [f"rewrites.backends.{name}.guard" for name in ("numba", "jax")]


def prepare_for_numba() -> None:
    """Teach numba the guard's ops. Loading it is slow, so not every graph asks for it."""
    import_module(_BACKENDS[0])


def _rebuild(cls: type, arguments: tuple[Any, ...], backends: list[str]) -> Any:
    for backend in backends:
        import_module(backend)
    return cls(*arguments)


class GuardOp(COp):
    """An op that is never folded, and that brings its backends when it is unpickled."""

    __props__: tuple[str, ...] = ()
    backends = tuple(_BACKENDS)

    def __reduce__(self) -> tuple[Any, ...]:
        loaded = [backend for backend in self.backends if backend in sys.modules]
        return _rebuild, (type(self), tuple(props(self).values()), loaded)

    def do_constant_folding(self, fgraph: FunctionGraph, node: Apply) -> bool:
        return False

    def c_code_cache_version(self) -> tuple[int]:
        return (1,)


class Check(GuardOp):
    """Reads integers off its inputs, and raises at the first condition that fails."""

    __props__ = ("readings", "conditions", "on_entry")
    params_type = Generic()

    def __init__(
        self,
        readings: tuple[Reading, ...],
        conditions: tuple[Condition, ...],
        on_entry: bool,
    ) -> None:
        self.readings = readings
        #: In terms of the readings' symbols.
        self.conditions = conditions
        #: Whether all other nodes must wait for this one.
        self.on_entry = on_entry

    def make_node(self, *sources: Variable) -> Apply:
        return Apply(self, sources, [ps.bool()])

    @cached_property
    def function(self) -> Callable[..., bool]:
        return python_function(self.readings, self.conditions)

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        outputs[0][0] = node.outputs[0].type.filter(self.function(*inputs))

    def get_params(self, node: Apply) -> "Check":
        return self

    def c_code(
        self, node: Apply, name: str, inputs: list[str], outputs: list[str], sub: Any
    ) -> str:
        # C calls the Python function, so that the conditions are translated only once.
        formats, arguments = "", ""
        for variable, c_name in zip(node.inputs, inputs, strict=True):
            is_scalar = isinstance(variable.type, ps.ScalarType)
            formats += "L" if is_scalar else "O"
            arguments += f", ({'long long' if is_scalar else 'PyObject*'}){c_name}"
        return f"""
        PyObject* passed = PyObject_CallMethod(
            {sub["params"]}, "function", "({formats})"{arguments});
        if (!passed) {{ {sub["fail"]} }}
        Py_DECREF(passed);
        {outputs[0]} = 1;
        """.join("{}")

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] for _ in node.inputs]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        return [disconnected_type() for _ in inputs]

    def pushforward(self, inputs: Any, outputs: Any, tangents: Any) -> list[Variable]:
        return [disconnected_type()]

    def infer_shape(self, node: Apply, shapes: Any) -> list[tuple[()]]:
        return [()]

    def __str__(self) -> str:
        count = len(self.conditions)
        return f"Check{{{count} condition{'s' * (count != 1)}}}"


class Wait(Enum):
    """Why a value waits."""

    #: Only so that the tokens stay in the graph, whatever else is rewritten away.
    ANCHOR = "anchor"
    #: Its entries may be used only once they are checked.
    VALUES = "values"
    #: Its lengths too, so no rewrite may look through to them.
    SHAPE = "shape"


class After(GuardOp):
    """Passes on its first `count` inputs once its other inputs have been computed."""

    __props__ = ("wait", "count")

    def __init__(self, wait: Wait, count: int = 1) -> None:
        self.wait, self.count = wait, count
        self.view_map = {k: [k] for k in range(count)}

    def make_node(self, *inputs: Variable) -> Apply:
        return Apply(self, inputs, [value.type() for value in inputs[: self.count]])

    def perform(self, node: Apply, inputs: list[Any], outputs: list[list[Any]]) -> None:
        for output, value in zip(outputs, inputs, strict=False):
            output[0] = value

    def c_code(
        self, node: Apply, name: str, inputs: list[str], outputs: list[str], sub: Any
    ) -> str:
        lines = []
        for variable, old, new in zip(node.outputs, inputs, outputs, strict=False):
            line = f"{new} = {old};"
            if not isinstance(variable.type, ps.ScalarType):
                line = f"Py_XDECREF({new}); {line} Py_INCREF({new});"
            lines.append(line)
        return "\n".join(lines)

    def infer_shape(self, node: Apply, shapes: list[Any]) -> list[Any]:
        if self.wait is Wait.SHAPE:
            raise NotImplementedError
        return shapes[: self.count]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[i == k for k in range(self.count)] for i in range(len(node.inputs))]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Variable]:
        tokens = inputs[self.count :]
        return [*self._wait(cotangents, tokens), *(disconnected_type() for _ in tokens)]

    def pushforward(self, inputs: Any, outputs: Any, tangents: Any) -> list[Variable]:
        return self._wait(tangents[: self.count], inputs[self.count :])

    @staticmethod
    def _wait(derivatives: Sequence[Variable], tokens: Any) -> list[Variable]:
        return [anchored(derivative, tokens) for derivative in derivatives]

    def __str__(self) -> str:
        return f"After{{{self.wait.value}}}"


def anchored(value: Any, tokens: Sequence[Variable]) -> Any:
    """Return a tensor that keeps `tokens` in its graph. Other values stay as they are."""
    is_tensor = hasattr(getattr(value, "type", None), "shape")
    return After(Wait.ANCHOR)(value, *tokens) if is_tensor and tokens else value


def readings_of(
    symbols: Iterable[Symbol], inference: Inference
) -> tuple[dict[Symbol, Reading], list[Variable]]:
    """Return how a node reads each of these symbols, and the inputs that it needs."""
    sources: dict[Variable, int] = {}
    readings = {}
    for symbol in symbols:
        variable, measure, at = inference.probes[symbol]
        position = sources.setdefault(variable, len(sources))
        readings[symbol] = Reading(position, measure, at)
    return readings, list(sources)


def check(
    conditions: Iterable[Condition], inference: Inference, on_entry: bool = False
) -> Variable:
    """Return the token of a check on conditions that are in terms of probes."""
    conditions = list(conditions)
    symbols = (symbol for each in conditions for symbol in each.symbols)
    readings, sources = readings_of(symbols, inference)
    renamed = {symbol: reading.symbol for symbol, reading in readings.items()}
    portable = [each.map(lambda size: substitute(size, renamed)) for each in conditions]
    return Check(tuple(readings.values()), tuple(portable), on_entry)(*sources)


@shape_infer.register(Check)
def _obligations_of_check(op: Check, node: Apply, scope: Scope) -> Shapes:
    """A check from before the gradient is decided anew, on what its inputs are now."""
    values = {
        reading.symbol: _read(reading, node.inputs[reading.source], scope)
        for reading in op.readings
    }
    for condition in op.conditions:
        condition = condition.map(lambda size: substitute(size, values))
        scope.obligations.append(Obligation(node, condition.claim, condition))
    return [None]


def _read(reading: Reading, source: Variable, scope: Scope) -> SizeLike:
    match reading.measure:
        case Measure.LENGTH:
            return scope.shape(source)[reading.at]
        case Measure.COUNT:
            return scope.inference.count(source)
        case Measure.LOWEST | Measure.HIGHEST:
            return scope.extremes(source)[reading.measure is Measure.HIGHEST]
    entries = scope.inference.entries(source)
    if entries is None or reading.at >= entries.size:
        return scope.inference.probe(source, Measure.ENTRY, reading.at)
    return as_size(entries.flat[reading.at])


declare(IDENTITY | Trait.WAITS, After)


@shape_infer.register(After)
def _shapes_of_after(op: After, node: Apply, scope: Scope) -> Shapes:
    return [
        [
            None if op.wait is Wait.SHAPE and not isinstance(n, int) else n
            for n in scope.shape(value)
        ]
        for value in node.inputs[: op.count]
    ]


@register_vectorize(After)
def _vectorize_after(op: After, node: Apply, *inputs: Variable) -> Apply:
    return op.make_node(*inputs)


@register_vectorize(Check)
def _vectorize_check(op: Check, node: Apply, *sources: Variable) -> Apply:
    inference = Inference()
    values = {}
    for reading in op.readings:
        source, measure, at = sources[reading.source], reading.measure, reading.at
        added = source.type.ndim - node.inputs[reading.source].type.ndim
        if measure is Measure.LENGTH:
            values[reading.symbol] = inference.probe(source, measure, at + added)
        elif not added or measure in (Measure.LOWEST, Measure.HIGHEST):
            values[reading.symbol] = inference.probe(source, measure, at)
    # A condition on one item's entries is left to the vectorised op's own obligations.
    conditions = [
        condition.map(lambda size: substitute(size, values))
        for condition in op.conditions
        if values.keys() >= set(condition.symbols)
    ]
    return check(conditions, inference).owner
