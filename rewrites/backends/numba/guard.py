"""The guard under numba."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

import numpy as np
from numba.extending import overload, register_jitable
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import (
    numba_njit,
    register_funcify_and_cache_key,
)

from rewrites.guard.ops import After, Check
from rewrites.guard.source import check_source, floordiv, mod, select

#: Part of every cache key. Raise it when a helper in this file changes.
_VERSION = 1


def _flat(x: Any) -> Any:
    """Return a scalar or an array as a vector. It exists only in compiled code."""


@overload(_flat)
def _flat_by_type(x: Any) -> Callable[..., Any]:
    def scalar(x: Any) -> Any:
        return (x.item(),)

    def vector(x: Any) -> Any:
        return x

    def array(x: Any) -> Any:
        return x.ravel()

    return {0: scalar, 1: vector}.get(getattr(x, "ndim", 0), array)


@register_jitable
def entry(x: Any, at: int) -> Any:
    flat = _flat(x)
    return np.int64(flat[at]) if at < len(flat) else 0


@register_jitable
def extremes(x: Any) -> tuple[Any, Any]:
    flat = _flat(x)
    if len(flat) == 0:
        return 0, -1
    low = high = flat[0]
    for k in range(len(flat)):
        low, high = min(low, flat[k]), max(high, flat[k])
    return np.int64(low), np.int64(high)


@register_jitable
def count(x: Any) -> int:
    flat, result = _flat(x), 0
    for k in range(len(flat)):
        result += flat[k] != 0
    return result


_HELPERS = {
    helper.__name__: helper
    for helper in (
        entry,
        extremes,
        count,
        *map(register_jitable, (floordiv, mod, select)),
    )
}


def _compile(name: str, source: str, names: dict[str, Any]) -> tuple[Any, str]:
    # Without a module name, a cached function cannot box the integers that it raises.
    names = names | {"__name__": __name__}
    key = sha256(repr((_VERSION, source, names)).encode()).hexdigest()
    return numba_njit(compile_numba_function_src(source, name, names | _HELPERS)), key


@register_funcify_and_cache_key(Check)
def _check(op: Check, **kwargs: Any) -> tuple[Any, str]:
    return _compile("check", *check_source(op.readings, op.conditions))


@register_funcify_and_cache_key(After)
def _after(op: After, node: Any, **kwargs: Any) -> tuple[Any, str]:
    names = [f"x{k}" for k in range(len(node.inputs))]
    source = f"def after({', '.join(names)}): return {', '.join(names[: op.count])}"
    return _compile("after", source, {})
