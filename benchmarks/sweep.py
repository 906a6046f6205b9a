"""Compare likelihoods and their gradients with mpmath, for stock and for shapeproof.

python -m benchmarks.sweep [--seed S] [--draws N] [--linker L] [--list] [NAME ...]
"""

import argparse
import math
import warnings
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import rewrite_pregrad

import rewrites
from benchmarks.references import REFERENCES, TRIALS, Reference

KINDS = ("plain", "censored", "truncated", "truncated below")
#: An error counts against the true figure, or against 1 if that is smaller.
VALUE_TOLERANCE, SLOPE_TOLERANCE = 1e-8, 1e-6
DISCRETE = ("count", "trials", "category")
#: Integers have no infinity.
NO_BOUND = 10**9


class Point(NamedTuple):
    region: str
    parameters: tuple[float, ...]
    value: Any
    lower: float
    upper: float


def is_discrete(reference: Reference) -> bool:
    return reference.support.split()[0] in DISCRETE


def values(support: str, rng: np.random.Generator) -> list[tuple[str, Any]]:
    def power(low: float, high: float) -> float:
        return 10 ** rng.uniform(low, high)

    match support.split()[0]:
        case "real":
            far = [s * power(*span) for s in (-1, 1) for span in ((1, 1.5), (1.7, 3))]
            regions = [rng.normal(size=2), far, []]
        case "positive":
            far = [power(1.3, 2), power(2.5, 3.5), power(-5, -2), power(-12, -6)]
            regions = [rng.gamma(2, size=2), far, [0.0]]
        case "unit":
            near = [power(-5, -2), power(-12, -6)]
            regions = [rng.random(2), [*near, *(1 - x for x in near)], [0.0, 1.0]]
        case "circle":
            regions = [rng.uniform(-3, 3, 2), [], [-math.pi, math.pi]]
        case "count":
            regions = [
                rng.integers(2, 20, 2),
                [int(power(2, 3)), int(power(3, 4))],
                [0, 1],
            ]
        case "trials":
            few = int(rng.integers(1, 20))
            regions = [rng.integers(80, 320, 2), [few, TRIALS - few], [0, TRIALS]]
        case _:
            regions = [[1, 2], [], [0, 3]]
    found = [
        (name, x)
        for name, xs in zip(("ordinary", "tail", "edge"), regions, strict=True)
        for x in np.asarray(xs).tolist()
    ]
    if support.endswith("pair"):
        whole = {"real": 0.5, "unit": 1, "trials": TRIALS}[support.split()[0]]
        return [(name, [x, whole - x]) for name, x in found]
    return found


def points(name: str, kind: str, seed: int, draws: int) -> Iterator[Point]:
    reference = REFERENCES[name]
    rng = np.random.default_rng([seed, zlib.crc32(f"{name} {kind}".encode())])
    end = NO_BOUND if is_discrete(reference) else math.inf
    for _ in range(draws):
        parameters = tuple(
            math.exp(rng.uniform(math.log(a), math.log(b)))
            if a > 0
            else rng.uniform(a, b)
            for a, b in reference.ranges
        )
        for region, x in values(reference.support, rng):
            bounds = [(x, -end, end)]
            if kind != "plain":
                step = 1 if end == NO_BOUND else 0.1 * abs(x) or 0.1
                if reference.support == "unit":
                    step = 0.1 * min(x, 1 - x) or 0.1
                bounds = {
                    "censored": [(x, x, end), (x, -end, x), (x, -end, end)],
                    "truncated": [
                        (x + step, x, x + 2 * step),
                        (x + step, x, end),
                        (x - step, -end, x),
                    ],
                    "truncated below": [(x + step, x, end)],
                }[kind]
            yield from (Point(region, parameters, *each) for each in bounds)


def true_value(reference: Reference, kind: str, point: Point, parameters: list) -> Any:
    support = reference.support
    least = -math.inf if support in ("real", "circle") or "pair" in support else 0
    most = {"unit": 1, "trials": TRIALS}.get(
        support, NO_BOUND - 1 if support == "count" else math.inf
    )

    def tails(x: float) -> tuple[Any, Any]:
        if math.isinf(x) or abs(x) >= NO_BOUND or not least <= x <= most:
            return (1, 0) if x > 0 else (0, 1)
        return reference.tails(mp.mpf(x), *parameters)

    x, before = point.value, int(is_discrete(reference))
    if kind == "censored" and x in (point.lower, point.upper):
        return mp.log(tails(x)[0] if x == point.lower else tails(x - before)[1])
    if "pair" in support:
        return mp.log(reference.density(list(map(mp.mpf, x)), *parameters))
    if not least <= x <= most:
        return -mp.inf
    result = mp.log(reference.density(mp.mpf(x), *parameters))
    if kind.startswith("truncated"):
        (below, above), (next_below, next_above) = (
            tails(point.lower - before),
            tails(point.upper),
        )
        result -= mp.log(next_below - below if below < 0.5 else above - next_above)
    return result


def truth(reference: Reference, kind: str, point: Point) -> list[float] | None:
    """Return the value and its slopes, or None unless a float can hold them all."""
    with mp.workdps(60):
        centre, step = list(map(mp.mpf, point.parameters)), mp.mpf(10) ** -18

        def at(k: int, shift: Any) -> Any:
            moved = [p + shift * (j == k) for j, p in enumerate(centre)]
            return true_value(reference, kind, point, moved)

        try:
            found = [at(0, 0)]
            if abs(found[0]) < 1e30:  # Past this, the differences have no digits.
                found += [
                    (at(k, step) - at(k, -step)) / (2 * step)
                    for k in range(len(centre))
                ]
                result = list(map(float, found))
                return result if np.isfinite(result).all() else None
        except (
            ZeroDivisionError,
            OverflowError,
            TypeError,
        ):  # A pole, or no real number.
            pass
    return None


def likelihood(reference: Reference, kind: str, linker: Any) -> Callable[[Point], list]:
    """Compile as PyMC does, with the observation and its bounds as data."""
    dtype = "int64" if is_discrete(reference) else "float64"
    parameters = [pt.dscalar() for _ in reference.ranges]
    shape = (2,) if "pair" in reference.support else ()
    value = pytensor.shared(np.zeros(shape, dtype), shape=shape)
    lower, upper = (pytensor.shared(np.zeros((), dtype)) for _ in range(2))
    observed = reference.make(*parameters)
    if kind == "censored":
        observed = pm.Censored.dist(observed, lower, upper)
    elif kind != "plain":
        observed = pm.Truncated.dist(
            observed, lower, upper if kind == "truncated" else None
        )
    cost = rewrite_pregrad(pm.logp(observed, value).sum())
    outputs = [cost, *pt.grad(cost, parameters)]
    mode = pytensor.Mode(linker, "fast_run").excluding("fusion", "inplace")  # For time.
    function = pm.compile(parameters, outputs, mode=mode)

    def evaluate(point: Point) -> list:
        for data, given in zip((value, lower, upper), point[2:], strict=True):
            data.set_value(np.asarray(given, dtype))
        return list(map(float, function(*point.parameters)))

    return evaluate


def is_right(got: list[float], expected: list[float]) -> bool:
    allowed = [VALUE_TOLERANCE] + [SLOPE_TOLERANCE] * (len(expected) - 1)
    errors = np.abs(np.subtract(got, expected)) / np.maximum(np.abs(expected), 1)
    return bool((errors <= allowed).all())


def kinds_of(name: str) -> tuple[str, ...]:
    return KINDS if REFERENCES[name].tails else KINDS[:1]


def answers(name: str, kind: str, seed: int, draws: int) -> list[tuple[Point, list]]:
    found = (
        (p, truth(REFERENCES[name], kind, p)) for p in points(name, kind, seed, draws)
    )
    return [(point, expected) for point, expected in found if expected]


def results(
    name: str, kind: str, at: list[Point], ours: bool, linker: Any
) -> list[list]:
    with (
        rewrites.enabled() if ours else nullcontext(),
        pytensor.config.change_flags(cxx=""),
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
    ):
        return list(map(likelihood(REFERENCES[name], kind, linker), at))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=list(REFERENCES), metavar="NAME")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=3, help="sets of parameters")
    parser.add_argument("--linker", default="py", help="ours; stock runs in Python")
    parser.add_argument("--list", action="store_true", help="print our wrong points")
    options = parser.parse_args()
    counts: Counter[tuple[str, str]] = Counter()
    for name in options.names:
        for kind in kinds_of(name):
            at, expected = zip(
                *answers(name, kind, options.seed, options.draws), strict=True
            )
            sides = (
                results(name, kind, at, False, "py"),
                results(name, kind, at, True, options.linker),
            )
            for point, true, stock, ours in zip(at, expected, *sides, strict=True):
                theirs, own = is_right(stock, true), is_right(ours, true)
                for group in (
                    "all",
                    kind.split()[0],
                    point.region,
                    *[name] * (not own),
                ):
                    counts.update(
                        {
                            (group, "points"): 1,
                            (group, "stock"): theirs,
                            (group, "ours"): own,
                        }
                    )
                counts["all", "lost"] += theirs and not own
                if options.list and not own:
                    print(
                        "LOST" * theirs,
                        name,
                        kind,
                        *point,
                        "got",
                        ours,
                        "for",
                        true,
                        flush=True,
                    )
    print(f"{'':<10} {'points':>7} {'stock':>7} {'ours':>7}")
    for group in ("all", "plain", "censored", "truncated", "ordinary", "tail", "edge"):
        if n := counts[group, "points"]:
            shares = (f"{counts[group, side] / n:7.1%}" for side in ("stock", "ours"))
            print(f"{group:<10} {n:7}", *shares)
    print("right in stock alone:", counts["all", "lost"])
    print("wrong in ours:", {n: k for n in options.names if (k := counts[n, "points"])})


if __name__ == "__main__":
    main()
