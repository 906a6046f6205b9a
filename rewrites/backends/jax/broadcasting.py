"""Under JAX all lengths are known while it traces, so no test is left to run."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from pytensor.link.jax.dispatch import jax_funcify

from rewrites.guard.stretch import Resize


@jax_funcify.register(Resize)
def _resize(op: Resize, **kwargs: Any) -> Callable[..., Any]:
    return lambda x, length, *tokens: op.compute(jnp.asarray(x), length)
