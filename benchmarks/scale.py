"""How the time and the memory of our passes grow with the size of a graph.

Each size runs in a process of its own, and is rewritten for numba as nutpie would have
it. The guard, the rules and the kernel pass are timed apart from stock's own passes,
some of which are quadratic. The memory is that of the whole rewriting.
"""

import multiprocessing
import resource
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.aliasing import Supervisor
from pytensor.graph import FunctionGraph, rewrite_graph

import rewrites
import shape_infer
from rewrites.engine.database import Sweeps
from rewrites.guard.passes import PlaceGuard
from rewrites.kernels import FuseKernels


def with_gradient(model: pm.Model) -> list:
    logp = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
    return [logp, pt.concatenate([g.ravel() for g in pt.grad(logp, model.value_vars)])]


def random_variables(n: int) -> list:
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        for k in range(n):
            pm.Normal(f"x{k}", k, scale, shape=3)
    return with_gradient(model)


def chain(n: int) -> list:
    x, y = pt.vectors("x", "y")
    for _ in range(n // 2):
        x = pt.sin(x) + y
    return [x]


def named_dimensions(n: int) -> list:
    inputs = [shape_infer.tensor(f"x{k}", [f"d{k}", f"d{k + 1}"]) for k in range(n)]
    return [pt.stack([(a @ b).sum() for a, b in pairwise(inputs)])]


def rows(n: int) -> list:
    rng = np.random.default_rng(0)
    group, x = rng.integers(100, size=n), rng.integers(5, size=n)
    with pm.Model() as model:
        mean = pm.Normal("a", shape=100)[group] + pm.Normal("b") * x
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=rng.normal(size=n))
        pm.Poisson("k", pt.exp(mean), observed=rng.poisson(2, n))
    return with_gradient(model)


SIZES = {
    random_variables: [10, 100, 1000],
    chain: [1000, 10_000],
    named_dimensions: [100, 1000],
    rows: [100_000, 1_000_000],
}


PASSES = {"guard": PlaceGuard, "rules": Sweeps, "kernels": FuseKernels}


def measure(build, n: int) -> list[float]:
    """Return the CPU seconds of each pass and of all rewriting, and its megabytes."""
    seconds = Counter()

    def timed(name, apply):
        def run(self, fgraph):
            seconds[name] -= time.process_time()
            result = apply(self, fgraph)
            seconds[name] += time.process_time()
            return result

        return run

    def rewrite(size: int) -> None:
        fgraph = FunctionGraph(outputs=build(size), update_mapping={})
        fgraph.attach_feature(Supervisor(fgraph.inputs))
        pytensor.compile.mode.NUMBA.optimizer.rewrite(fgraph)

    rewrites.enable()
    rewrite(4)
    for name, cls in PASSES.items():
        cls.apply = timed(name, cls.apply)
    peak, start = (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
        time.process_time(),
    )
    rewrite(n)
    total = time.process_time() - start
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak) / 1024
    return [*(seconds[name] for name in PASSES), total, megabytes]


def main() -> None:
    columns = [*(f"{name} s" for name in PASSES), "all s", "MB"]
    print(f"{'graph':<18}{'size':>9}", *(f"{name:>10}" for name in columns))
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as pool:
        for build, sizes in SIZES.items():
            for n in (
                sizes if build.__name__ in (sys.argv[1:] or [build.__name__]) else ()
            ):
                cells = (
                    f"{cell:10.2f}" for cell in pool.submit(measure, build, n).result()
                )
                print(f"{build.__name__:<18}{n:9}", *cells, flush=True)


if __name__ == "__main__":
    main()
