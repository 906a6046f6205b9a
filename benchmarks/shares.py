"""Check the shares of the gradient's cost that `explain` estimates against timings.

    python -m benchmarks.shares [NAME ...]

Each large term is compiled alone and timed, and so are all the small ones together.
The exit status is 0 only if no share is off by more than the tolerance.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm
from pytensor.graph import graph_inputs, graph_replace

import rewrites
from benchmarks.density import NumbaDensity
from benchmarks.models import MODELS
from rewrites.samplers.data import with_present_data

#: In points of share. A chart that is off by more would send its reader astray.
TOLERANCE = 0.25
TIMED_ALONE = 3
#: Pairs of models that cost about as much, so that a wrong price shows in the shares.
PAIRS = [
    ("logistic", "survival"),
    ("irt", "mixture"),
    ("ordinal", "categorical"),
    ("factorisation", "zinb"),
    ("stochastic_volatility", "arma"),
    ("process", "mixture"),
]


def process(rows: int = 100) -> pm.Model:
    x = np.linspace(0, 10, rows)
    with pm.Model() as model:
        kernel = pm.HalfNormal("height") ** 2 * pm.gp.cov.Matern52(
            1, pm.Gamma("ls", 2, 1)
        )
        gp = pm.gp.Marginal(cov_func=kernel)
        gp.marginal_likelihood("y", x[:, None], np.sin(x), sigma=pm.HalfNormal("noise"))
    return model


def add_terms(model: pm.Model, names: list[str], prefix: str = "") -> None:
    """Add some terms of another model to the current one, over flat variables."""
    terms = model.logp([model[name] for name in names], sum=False)
    terms = with_present_data(model, terms)
    start, inputs = model.initial_point(), set(graph_inputs(terms))
    flat = {
        v: pm.Flat(prefix + v.name.rstrip("_"), shape=x.shape, initval=x)
        for v in model.value_vars
        if v in inputs
        for x in [start[v.name]]
    }
    for name, term in zip(names, graph_replace(terms, flat), strict=True):
        pm.Potential(f"{prefix}{name}.term", term)


def factors(model: pm.Model) -> list[str]:
    return [v.name for v in (*model.basic_RVs, *model.potentials)]


def joined(*names: str) -> pm.Model:
    parts = {name: BUILDERS[name]() for name in names}
    with pm.Model() as model:
        for name, part in parts.items():
            add_terms(part, factors(part), f"{name}.")
    return model


def seconds(model: pm.Model, names: list[str]) -> float:
    with pm.Model() as part:
        add_terms(model, names)
    with rewrites.enabled():
        density = NumbaDensity(part, frozen=True)
    centre = density.initial_point()
    points = centre + np.random.default_rng(0).uniform(-0.3, 0.3, (4, centre.size))
    density.seconds(points, 1)
    sweeps = int(0.003 / density.seconds(points, 1)) + 1
    return (
        min(density.seconds(points, sweeps) for _ in range(30)) / sweeps / len(points)
    )


def worst_error(name: str, model: pm.Model) -> float:
    """Print the estimated and the measured shares, and return the largest difference."""
    costs = [x for x in rewrites.explain(model).costs if x.dominant != "nothing"]
    alone = [x for x in costs[:TIMED_ALONE] if x.share >= 0.03]
    groups = [group for group in (*([x] for x in alone), costs[len(alone) :]) if group]
    times = np.array([seconds(model, [x.variable for x in group]) for group in groups])
    estimates = np.array([sum(x.share for x in group) for group in groups])
    print(f"{name}: {times.sum() * 1e6:,.1f} µs")
    for group, estimate, time in zip(
        groups, estimates, times / times.sum(), strict=True
    ):
        label = group[0].variable if len(group) == 1 else f"{len(group)} others"
        print(
            f"  {label:40} {estimate:4.0%} {time:4.0%}  {group[0].dominant}", flush=True
        )
    return float(np.abs(estimates - times / times.sum()).max())


BUILDERS: dict[str, Callable[[], pm.Model]] = {**MODELS, "process": process}
CASES = {"+".join(pair): partial(joined, *pair) for pair in PAIRS}
CASES |= {name: BUILDERS[name] for name in ("radon", "mrp", "poisson_glmm", "hsgp")}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    names = parser.parse_args().names or list(CASES)
    print("Each line has the estimated share, and then the measured one.")
    errors = [worst_error(name, CASES[name]()) for name in names]
    print(
        f"Largest error of a model: median {np.median(errors):.0%}, worst {max(errors):.0%}"
    )
    return int(max(errors) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
