"""The loop of a continued fraction, which JAX runs for each entry."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from pytensor.link.jax.dispatch import jax_funcify

from rewrites.rules.tails.fractions import FractionLoop


@jax_funcify.register(FractionLoop)
def _fraction_loop(op: FractionLoop, node: Any, **kwargs: Any) -> Callable[..., Any]:
    step, count = jax_funcify(op.fgraph), op.nout - 1

    def loop(most: Any, *inputs: Any) -> tuple[Any, ...]:
        _, *results = jax.lax.while_loop(
            lambda state: (state[0] < most) & ~state[-1],
            lambda state: (state[0] + 1, *step(*state[1:-1], *inputs[count:])),
            (0, *inputs[:count], False),
        )
        return tuple(results)

    scalars = (",".join(["()"] * n) for n in (op.nin, op.nout))
    return jnp.vectorize(loop, signature="->".join(scalars))
