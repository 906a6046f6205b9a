"""The move of a function from Python to numba, once it has been called often."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
from numba.core.errors import NumbaError
from pytensor.graph import FunctionGraph, Variable

from rewrites.backends.numba import stepwise

#: By this many calls, Python has cost about as much as compiling will.
HOT = 20_000


def staged(
    fgraph: FunctionGraph, constants: dict[Variable, Any], jit_fn: Any
) -> Callable:
    """Return a function of the graph's inputs, which has `jit_fn` as an attribute."""
    if not stepwise.suits(fgraph):
        return jit_fn
    in_python: Any = None
    calls = 0

    def counted(*values: Any) -> Any:
        nonlocal in_python, calls
        in_python = in_python or stepwise.function_of(fgraph, constants)
        calls += 1
        if calls == HOT:
            # A seed must give the same bits however many calls came before.
            moves = not stepwise.is_random(fgraph) and _compiles(jit_fn, values)
            _point(function, jit_fn if moves else in_python)
        return in_python(*values)

    function: Any = partial(counted)
    function.jit_fn = jit_fn
    return function


def _compiles(jit_fn: Any, values: tuple) -> bool:
    try:
        jit_fn.compile(tuple(map(numba.typeof, values)))
    except (NumbaError, ValueError):
        return False  # Python takes some inputs and ops that numba does not.
    return True


def _point(function: Any, target: Callable) -> None:
    """Change what a `partial` calls. Unlike a wrapper in Python, it costs no time."""
    function.__setstate__((target, (), {}, vars(function)))
