"""Compare the product with stock PyTensor on a file of PyMC models.

speed      microseconds per log-density and gradient, as nutpie's sampler calls them
compile    seconds from a built model to its first gradient, with empty caches
refit      seconds for a whole first fit, and for a later one on other data and fewer rows
sampling   effective samples per second from a built model, compilation included

Ratios are stock / product: above 1 the product wins. speed and compile exit 0 only if
every model agrees with stock, the geomean reaches --goal and no ratio is below 0.9.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

from benchmarks import measure
from benchmarks.measure import Comparison, Job

WORST_ALLOWED = 0.9
COMPILE_TRIES = 3
# Chains run side by side, so a gradient gets one core.
ONE_THREAD = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")
}
WHOLE_FITS = {
    "sampling": (measure.sampling, ("seconds", "ESS/s")),
    "refit": (measure.refit, ("first s", "later s")),
}


def in_new_process(function, job: Job, **environment: str):
    """Run one measurement where no other can warm it up, patch it or crash it."""
    spawn = multiprocessing.get_context("spawn")
    with (
        mock.patch.dict(os.environ, environment),
        ProcessPoolExecutor(1, mp_context=spawn) as pool,
    ):
        return pool.submit(function, job).result()


def compare_speed(job: Job) -> Comparison:
    return in_new_process(measure.speed, job, **ONE_THREAD)


def with_empty_caches(function, job: Job):
    with tempfile.TemporaryDirectory() as cache:
        flags = os.environ.get("PYTENSOR_FLAGS", "")
        caches = {
            "PYTENSOR_FLAGS": f"{flags},base_compiledir={cache}",
            "NUMBA_CACHE_DIR": cache,
            "XDG_CACHE_HOME": cache,
        }
        return in_new_process(function, job, **caches, **ONE_THREAD)


def compare_compile(job: Job) -> Comparison:
    """Time each side once; after a failing ratio, which may be noise, take the best."""
    first_gradient = partial(with_empty_caches, measure.first_gradient)
    stock_best = product_best = math.inf
    for _ in range(COMPILE_TRIES):
        stock_seconds, stock = first_gradient(replace(job, stock=True))
        product_seconds, product = first_gradient(job)
        stock_best = min(stock_best, stock_seconds)
        product_best = min(product_best, product_seconds)
        if stock_best / product_best >= WORST_ALLOWED:
            break
    return Comparison(stock_best, product_best, measure.disagreement(stock, product))


def results(function, jobs: list[Job]):
    """Yield (name, result) for each job that runs; report the others and go on."""
    for job in jobs:
        try:
            yield job.name, function(job)
        except Exception as error:
            traceback.print_exc()
            print(f"{job.name:<22} FAILED {error!r:.100}", flush=True)


def report_ratios(compare, jobs: list[Job], unit: str, goal: float) -> bool:
    print(f"{'model':<22} {'stock ' + unit:>11} {'product ' + unit:>11} {'ratio':>8}")
    ratios, agreed = {}, 0
    for name, row in results(compare, jobs):
        ratios[name] = row.ratio
        agreed += not row.problem
        times = f"{row.stock:11.2f} {row.product:11.2f} {row.ratio:7.2f}x"
        remark = f"DISAGREES {row.problem}" if row.problem else row.note
        print(f"{name:<22} {times}  {remark}".rstrip(), flush=True)

    geomean = statistics.geometric_mean(ratios.values()) if ratios else math.nan
    worst = min(ratios, key=ratios.get, default="none")
    worst_ratio = ratios.get(worst, math.nan)
    print(
        f"geomean {geomean:.2f}x, worst {worst_ratio:.2f}x ({worst}), "
        f"{agreed} of {len(jobs)} agree"
    )
    return agreed == len(jobs) and geomean >= goal and worst_ratio >= WORST_ALLOWED


def report_interfaces(function, columns: tuple[str, str], jobs: list[Job]) -> None:
    """Print two figures for each way to sample."""
    print(f"{'model':<22}", *(f"{name:>24}" for name in measure.INTERFACES))
    print(f"{'':<22}", *["{:>12}{:>12}".format(*columns)] * len(measure.INTERFACES))

    def each_way(job: Job):
        return [
            with_empty_caches(partial(function, interface=interface), job)
            for interface in measure.INTERFACES
        ]

    for name, rows in results(each_way, jobs):
        print(f"{name:<22}", *(f"{a:12.2f}{b:12.2f}" for a, b in rows), flush=True)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("command", choices=["speed", "compile", "refit", "sampling"])
    add("names", nargs="*", metavar="NAME", help="models to run (default: all)")
    add("--stock", action="store_true", help="self-check: stock in the product's place")
    add(
        "--file",
        type=Path,
        default=Path(__file__).with_name("models.py"),
        metavar="PATH",
        help="Python file that defines MODELS (default: models.py)",
    )
    add("--scale", type=float, default=1.0, metavar="S", help="multiplies the rows")
    add("--unfrozen", action="store_true", help="leave pm.Data and dims changeable")
    add("--jax", action="store_true", help="speed: stock is JAX where that is faster")
    add("--goal", type=float, default=0.0, metavar="RATIO", help="least geomean")
    return parser


def main() -> int:
    parser = make_parser()
    args = parser.parse_intermixed_args()
    if not args.file.is_file():
        parser.error(f"no such file: {args.file}")
    if args.scale <= 0:
        parser.error("--scale must be positive")
    if args.jax and args.command != "speed":
        parser.error("--jax is for speed only")

    known = measure.load(args.file).get("MODELS")
    if not known:
        parser.error(f"{args.file} defines no MODELS")
    if unknown := [name for name in args.names if name not in known]:
        parser.error(f"not in MODELS: {', '.join(unknown)} (has {', '.join(known)})")
    jobs = [
        Job(args.file, name, args.scale, not args.unfrozen, args.stock, args.jax)
        for name in dict.fromkeys(args.names or known)
    ]

    if args.command == "speed":
        passed = report_ratios(compare_speed, jobs, "µs", args.goal)
    elif args.command == "compile":
        passed = report_ratios(compare_compile, jobs, "s", args.goal)
    else:
        report_interfaces(*WHOLE_FITS[args.command], jobs)
        passed = True
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
