"""The guard under JAX: lengths are checked while tracing, and values by a callback."""

import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from pytensor.link.jax.dispatch import jax_funcify

from rewrites.guard.ops import After, Check
from rewrites.guard.source import Reading
from shape_infer.obligations import Condition
from shape_infer.probes import Measure
from shape_infer.sizes import (
    FALSE,
    TRUE,
    Symbol,
    evaluate,
    interpret,
    substitute,
    symbols_of,
)

_OPERATIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(operator, name)
        for name in ("add", "sub", "mul", "eq", "ne", "le")
    },
    "floordiv": lambda a, b: jnp.where(b, a // jnp.where(b, b, 1), 0),
    "mod": lambda a, b: a % jnp.where(b, b, 1),
    "min": jnp.minimum,
    "max": jnp.maximum,
    "select": jnp.where,
    "and": jnp.logical_and,
    "or": jnp.logical_or,
}


def read(reading: Reading, sources: tuple[Any, ...]) -> Any:
    """Return an int where tracing can tell it, and else a traced scalar."""
    x, measure = sources[reading.source], reading.measure
    if measure is Measure.LENGTH:
        return jnp.shape(x)[reading.at]
    if not isinstance(x, jax.core.Tracer):
        return measure.read(x, reading.at)
    if x.size <= reading.at:
        return measure.read(np.empty(0), reading.at)
    if measure is Measure.ENTRY:
        return x.ravel()[reading.at].astype(int)
    reductions = {Measure.LOWEST: jnp.min, Measure.HIGHEST: jnp.max}
    return reductions.get(measure, jnp.count_nonzero)(x).astype(int)


def _enforce(conditions: list[Condition], values: dict[Symbol, Any]) -> None:
    for condition in conditions:
        if not evaluate(condition.claim, values):
            raise condition.failure(lambda size: evaluate(size, values))


@jax_funcify.register(Check)
def _check(op: Check, **kwargs: Any) -> Callable[..., Any]:
    def check(*sources: Any) -> Any:
        values = {reading.symbol: read(reading, sources) for reading in op.readings}
        known = {s: value for s, value in values.items() if isinstance(value, int)}
        left = []
        for condition in op.conditions:
            condition = condition.map(lambda size: substitute(size, known))
            if not condition.symbols:
                _enforce([condition], {})
            elif condition.claim is FALSE or condition.claim is False:
                raise condition.failure(str)
            elif condition.claim is not TRUE and symbols_of(condition.claim):
                left.append(condition)
        if left:
            _enforce_when_run(left, {s: v for s, v in values.items() if s not in known})
        return True

    return check


def _enforce_when_run(conditions: list[Condition], values: dict[Symbol, Any]) -> None:
    """Call back to Python if a condition fails. As an effect, XLA cannot drop the call."""

    def report(*integers: Any) -> None:
        _enforce(conditions, dict(zip(symbols, map(int, integers), strict=True)))

    symbols = list(values)
    holds = [
        interpret(condition.claim, lambda x: values.get(x, x), _OPERATIONS)
        for condition in conditions
    ]
    jax.lax.cond(
        jnp.stack(holds).all(),
        lambda: None,
        lambda: jax.debug.callback(report, *values.values()),
    )


@jax_funcify.register(After)
def _after(op: After, **kwargs: Any) -> Callable[..., Any]:
    def after(*inputs: Any) -> Any:
        return inputs[0] if op.count == 1 else inputs[: op.count]

    return after
