"""What the guard adds to a call of a function of three ops, beside stock."""

import timeit

import numpy as np
import pytensor
import pytensor.tensor as pt

import rewrites

ROUNDS, CALLS = 200, 500

x, y, i = pt.vector("x"), pt.vector("y"), pt.lvector("i")
GRAPHS = {
    "exp(x * y) + x": pt.exp(x * y) + x,
    "(x[i] * y).sum()": (x[i] * y).sum(),
    "x[i].inc(y * 2)[1:]": x[i].inc(y * 2)[1:],
    "(x @ y) * x": (x @ y) * x,
}


def microseconds(functions: list, arguments: tuple) -> np.ndarray:
    """Time the functions in turn, and return the medians of the quietest tenth of rounds."""
    rounds = np.array(
        [
            [timeit.timeit(lambda f=f: f(*arguments), number=CALLS) for f in functions]
            for _ in range(ROUNDS)
        ]
    )
    quiet = rounds[np.argsort(rounds.prod(axis=1))[: ROUNDS // 10]]
    return 1e6 * np.median(quiet, axis=0) / CALLS


def main() -> None:
    print(
        f"{'graph':<22}{'length':>8}{'stock µs':>10}{'ours µs':>10}{'ours/stock':>12}"
    )
    for name, graph in GRAPHS.items():
        functions = [pytensor.function([x, y, i], graph, on_unused_input="ignore")]
        with rewrites.enabled():
            functions += [pytensor.function([x, y, i], graph, on_unused_input="ignore")]
        for n in (10, 1000):
            arguments = np.ones(n), np.ones(n), np.arange(n)[::-1].copy()
            stock, ours = microseconds(functions, arguments)
            print(f"{name:<22}{n:8}{stock:10.2f}{ours:10.2f}{ours / stock:12.2f}")


if __name__ == "__main__":
    main()
