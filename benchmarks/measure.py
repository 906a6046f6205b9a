"""The measurements that bench.py takes of one model, each in a process of its own."""

import importlib
import logging
import math
import runpy
import sys
import time
import warnings
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
from pymc.exceptions import ImputationWarning

from benchmarks.density import JaxDensity, NumbaDensity

RTOL = 1e-8
CHECK_RADII = (0.1, 0.5, 1.0, 2.0, 4.0)  # Around the initial point, per coordinate.
TIMING_RADII = (0.5,) * 8
ROUNDS, BEST_ROUNDS = 300, 30
ROUND_SECONDS = 0.003
INTERFACES = ("stock", "enable + pm.sample", "rewrites.sample")

Value = tuple[float, np.ndarray]


@dataclass(frozen=True)
class Job:
    """A model and how to measure it. With ``stock``, stock plays the product too."""

    file: Path
    name: str
    scale: float
    frozen: bool
    stock: bool
    jax: bool
    seed: int = 0

    def build(self) -> pm.Model:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ImputationWarning)
            return load(self.file)["MODELS"][self.name](self.scale, self.seed)

    def product(self):
        """Return the context in which the product's side is compiled."""
        if self.stock:
            return nullcontext()
        return importlib.import_module("rewrites").enabled()


@dataclass(frozen=True)
class Comparison:
    """Two times, and what is wrong with the product's answer, if anything."""

    stock: float
    product: float
    problem: str = ""
    note: str = ""

    @property
    def ratio(self) -> float:
        return self.stock / self.product


def load(file: Path) -> dict:
    return runpy.run_path(str(file))


def points_around(centre: np.ndarray, radii: tuple[float, ...]) -> np.ndarray:
    rng = np.random.default_rng(0)
    return np.array([centre + rng.uniform(-r, r, centre.size) for r in radii])


def is_finite(value: Value) -> bool:
    """Say whether a sampler would use this value rather than reject its point."""
    logp, grad = value
    return bool(np.isfinite(logp) and np.isfinite(grad).all())


def disagreement(stock: Value, product: Value) -> str:
    """Say how two values differ; return an empty string if they agree."""
    (logp, grad), (their_logp, their_grad) = stock, product
    if not np.isfinite(logp):
        # NaN and -inf both reject the point, and then the gradient is never read.
        same = not np.isfinite(their_logp) and (logp == np.inf) == (
            their_logp == np.inf
        )
        return "" if same else f"logp {their_logp}, stock {logp}"
    if not math.isclose(logp, their_logp, rel_tol=RTOL, abs_tol=RTOL):
        return f"logp {their_logp:.12g}, stock {logp:.12g}"
    if is_finite(stock) != is_finite(product):
        return "gradient finite on one side only"
    if not is_finite(stock):
        return ""
    # Each entry must be within RTOL of itself. One that is small because terms cancel
    # cannot be, so all get a thousandth of RTOL of the largest entry on top.
    allowed = RTOL * (np.abs(grad) + 1e-3 * max(np.abs(grad).max(), 1))
    i = np.argmax(np.abs(their_grad - grad) / allowed)
    if abs(their_grad[i] - grad[i]) > allowed[i]:
        return f"gradient[{i}] {their_grad[i]:.12g}, stock {grad[i]:.12g}"
    return ""


def _is_noisy(density, point: np.ndarray, underflows: bool) -> bool:
    """Say whether rounding has parted logp from its own gradient, or made it -inf."""
    value = density(point)
    if not is_finite(value):
        return underflows
    slope = np.linalg.norm(value[1])
    step = 1e-5 * value[1] / slope
    rise = density(point + step)[0] - density(point - step)[0]
    return not math.isclose(rise / 2e-5, slope, rel_tol=1e-6)


def check_points(stock, centre: np.ndarray, underflows: bool) -> np.ndarray:
    """Return points near and far, pulled in where stock is too noisy to judge by.

    That happens, for one, where it takes log(1 - p) of a p that has all but reached 1.
    """
    points = points_around(centre, CHECK_RADII)
    for point in points:
        for _ in range(8):
            if not _is_noisy(stock, point, underflows):
                break
            point[:] = (point + centre) / 2
    return points


def _first_disagreement(stock, product, centre: np.ndarray, underflows: bool) -> str:
    with_nan = np.append(centre[:-1], np.nan)
    for point in (*check_points(stock, centre, underflows), with_nan):
        if problem := disagreement(stock(point), product(point)):
            return f"at distance {np.abs(point - centre).max():.2g}: {problem}"
    return ""


def best_microseconds(densities: list, points: np.ndarray) -> list[float]:
    """Time the densities in turn, round after round; return medians of the best rounds.

    All are judged on the same rounds. Separate minima would let one density alone
    profit from a moment in which a busy machine was quiet.
    """
    sweeps = []
    for density in densities:
        one_sweep = min(density.seconds(points, 1) for _ in range(3))
        sweeps.append(math.ceil(ROUND_SECONDS / one_sweep))
    rounds = np.empty((ROUNDS, len(densities)))
    for times in rounds:
        times[:] = [
            d.seconds(points, n) for d, n in zip(densities, sweeps, strict=True)
        ]
    best = rounds[np.argsort(rounds.prod(axis=1))[:BEST_ROUNDS]]
    return (1e6 * np.median(best, axis=0) / sweeps / len(points)).tolist()


def _jax_densities(job: Job, point: np.ndarray) -> list[JaxDensity]:
    """Compile with each of nutpie's two ways to a JAX gradient that suits the model."""
    densities = []
    for gradient_backend in ("pytensor", "jax"):
        try:
            density = JaxDensity(job.build(), gradient_backend)
            if not is_finite(density(point)):
                raise FloatingPointError("not finite")
        except Exception as error:
            label = f"{job.name}: no JAX baseline with the {gradient_backend} gradient"
            print(f"{label} ({error!r:.100})", file=sys.stderr)
        else:
            densities.append(density)
    return densities


def speed(job: Job) -> Comparison:
    """Compare microseconds per call. Stock compiles before the product is imported."""
    stock = NumbaDensity(job.build(), job.frozen)
    centre = stock.initial_point()
    points = points_around(centre, TIMING_RADII)
    if not all(is_finite(stock(point)) for point in (centre, *points)):
        raise FloatingPointError("stock is not finite near the initial point")
    rivals = _jax_densities(job, centre) if job.jax else []

    model = job.build()
    with job.product():
        product = NumbaDensity(model, job.frozen)

    underflows = job.name in load(job.file).get("UNDERFLOWS", ())
    problem = _first_disagreement(stock, product, centre, underflows)
    product_us, numba_us, *jax_us = best_microseconds([product, stock, *rivals], points)
    note = f"numba {numba_us:.2f}, jax {min(jax_us):.2f}" if jax_us else ""
    return Comparison(min([numba_us, *jax_us]), product_us, problem, note)


def first_gradient(job: Job) -> tuple[float, Value]:
    """Return the seconds from a built model to its first gradient, and that value."""
    importlib.import_module("pytensor.link.numba.dispatch")
    model, context = job.build(), job.product()
    start = time.perf_counter()
    with context:
        density = NumbaDensity(model, job.frozen)
        value = density(points_around(density.initial_point(), CHECK_RADII)[0])
    return time.perf_counter() - start, value


def _fit(model: pm.Model, interface: str):
    """Sample two chains; return the seconds and the trace."""
    logging.getLogger("pymc").setLevel(logging.ERROR)
    rewrites = importlib.import_module("rewrites")
    sample = rewrites.sample if interface == "rewrites.sample" else pm.sample
    start = time.perf_counter()
    with rewrites.enabled() if interface == "enable + pm.sample" else nullcontext():
        trace = sample(model=model, chains=2, random_seed=1, progressbar=False)
    return time.perf_counter() - start, trace


def sampling(job: Job, interface: str) -> tuple[float, float]:
    """Return a fit's seconds, and the parameters' median bulk ESS for each of them."""
    model = job.build()
    seconds, trace = _fit(model, interface)
    ess = az.ess(trace, var_names=[variable.name for variable in model.free_RVs])
    sizes = np.concatenate([ess[name].values.ravel() for name in ess])
    return seconds, np.median(sizes) / seconds


def refit(job: Job, interface: str) -> tuple[float, float]:
    """Return the seconds of a first fit, and the median of three on other data."""
    jobs = (replace(job, seed=k, scale=job.scale * (1 - k / 50)) for k in range(4))
    first, *later = (_fit(each.build(), interface)[0] for each in jobs)
    return first, np.median(later)
