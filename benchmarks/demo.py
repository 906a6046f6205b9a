"""A hierarchical regression: checked, rewritten, timed, sampled, and then broken."""

from collections import Counter

import arviz as az
import numpy as np
import pymc as pm

import rewrites
from benchmarks.density import NumbaDensity
from benchmarks.measure import TIMING_RADII, best_microseconds, points_around
from rewrites.engine.journal import recording
from shape_infer import ShapeError

N_SCHOOLS, N_PUPILS = 60, 6000


def exam_model() -> pm.Model:
    """Simulated scores, with an intercept and an effect of tutoring for each school."""
    rng = np.random.default_rng(0)
    school = rng.integers(N_SCHOOLS, size=N_PUPILS)
    tutored = rng.binomial(1, 0.3, N_PUPILS)
    level, gain = rng.normal(1.0, 0.5, N_SCHOOLS), rng.normal(0.4, 0.3, N_SCHOOLS)
    score = rng.normal(level[school] + gain[school] * tutored, 0.8)

    with pm.Model(coords={"school": range(N_SCHOOLS)}) as model:
        school_idx = pm.Data("school_idx", school)
        is_tutored = pm.Data("is_tutored", tutored)
        mean_level, sd_level = pm.Normal("mean_level"), pm.HalfNormal("sd_level")
        mean_gain, sd_gain = pm.Normal("mean_gain"), pm.HalfNormal("sd_gain")
        level = pm.Normal("level", mean_level, sd_level, dims="school")
        gain = pm.Normal("gain", mean_gain, sd_gain, dims="school")
        expected = level[school_idx] + gain[school_idx] * is_tutored
        pm.Normal("score", expected, pm.HalfNormal("noise"), observed=score)
    return model


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def main() -> None:
    model = exam_model()
    heading(f"Compiling a model of {N_PUPILS} pupils in {N_SCHOOLS} schools, both ways")
    stock = NumbaDensity(model, frozen=True)
    with rewrites.enabled(), recording() as events:
        ours = NumbaDensity(model, frozen=True)

    heading("Rules that fired")
    fired = Counter(event.rule for event in events if event.unproved is None)
    for name, count in fired.most_common():
        print(f"{count:4}  {name}")

    heading("Log-density and gradient, per call")
    points = points_around(stock.initial_point(), TIMING_RADII)
    slow, fast = best_microseconds([stock, ours], points)
    print(f"stock PyTensor {slow:7.2f} µs\nshapeproof     {fast:7.2f} µs")
    print(f"{slow / fast:.1f} times as fast")

    heading("Sampling")
    trace = rewrites.sample(model=model, chains=4, random_seed=0)
    names = ["mean_level", "sd_level", "mean_gain", "sd_gain", "noise"]
    print(az.summary(trace, var_names=names))

    heading("The same model, with schools numbered from 1 by mistake")
    model.set_data("school_idx", model["school_idx"].get_value() + 1)
    try:
        rewrites.sample(model=model)
    except ShapeError as error:
        print(f"{type(error).__name__}: {error}")
    else:
        raise SystemExit("The wrong labels were not refused.")


if __name__ == "__main__":
    main()
