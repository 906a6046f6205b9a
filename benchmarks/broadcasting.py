"""Time run-time broadcasting against the graph whose types say which axes stretch.

python -m benchmarks.broadcasting [--linker numba] [--stock] [--gradient] [NAME ...]
"""

import argparse
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

import rewrites

N, SIDE = 1_000_000, 1_000
ROUNDS = 100

#: Each expression, with the shapes of its operands.
CASES: dict[str, tuple[Callable[..., Any], list[tuple[int, ...]]]] = {
    "equal": (pt.add, [(N,), (N,)]),
    "left": (pt.add, [(1,), (N,)]),
    "right": (pt.add, [(N,), (1,)]),
    "row": (pt.mul, [(SIDE, SIDE), (1, SIDE)]),
    "column": (pt.mul, [(SIDE, SIDE), (SIDE, 1)]),
    "outer": (pt.sub, [(SIDE, 1), (1, SIDE)]),
    "affine": (lambda a, x, b: a * x + b, [(1,), (N,), (1,)]),
    "exp_long": (lambda x, y: pt.exp(x) * y, [(N,), (N,)]),
    "exp_short": (lambda x, y: pt.exp(x) * y, [(1,), (N,)]),
    "density": (
        lambda x, mu, sigma: (-(((x - mu) / sigma) ** 2) / 2 - pt.log(sigma)).sum(),
        [(N,), (1,), (1,)],
    ),
}


def compile_case(name: str, at_run_time: bool, options: argparse.Namespace) -> Any:
    expression, shapes = CASES[name]
    inputs = [
        pt.tensor(shape=[1 if n == 1 and not at_run_time else None for n in shape])
        for shape in shapes
    ]
    output = expression(*inputs)
    if at_run_time:
        output = rewrites.numpy_broadcasting(output)
    outputs = pytensor.grad((output**2).sum(), inputs) if options.gradient else [output]
    with nullcontext() if options.stock else rewrites.enabled():
        return pytensor.function(inputs, outputs, mode=Mode(options.linker, "fast_run"))


def measure(name: str, options: argparse.Namespace) -> tuple[float, float]:
    """Return the median seconds of a static and of a run-time call, timed in turns."""
    rng = np.random.default_rng(0)
    arguments = [rng.uniform(0.5, 1.5, shape) for shape in CASES[name][1]]
    functions = [compile_case(name, each, options) for each in (False, True)]
    for static, dynamic in zip(*(f(*arguments) for f in functions), strict=True):
        np.testing.assert_allclose(dynamic, static, strict=True)
    seconds = np.empty((ROUNDS, 2))
    for turn in range(ROUNDS):
        for k in rng.permutation(2):
            start = time.perf_counter()
            list(map(np.asarray, functions[k](*arguments)))  # This waits for JAX.
            seconds[turn, k] = time.perf_counter() - start
    static, dynamic = np.median(seconds, axis=0)
    return static, dynamic


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--linker", default="numba", choices=["numba", "cvm", "jax"])
    parser.add_argument(
        "--stock", action="store_true", help="without rewrites.enable()"
    )
    parser.add_argument("--gradient", action="store_true", help="time all gradients")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in CASES]:
        parser.error(f"no such case: {', '.join(unknown)}")
    print(f"{'case':<10}{'static':>11}{'run time':>11}{'ratio':>7}")
    for name in options.names or CASES:
        static, dynamic = measure(name, options)
        times = f"{static * 1e3:>8.2f} ms{dynamic * 1e3:>8.2f} ms"
        print(f"{name:<10}{times}{dynamic / static:>7.2f}", flush=True)


if __name__ == "__main__":
    main()
