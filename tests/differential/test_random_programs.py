"""Random programs and their gradients against NumPy: right if valid, else refused.

For a longer run: ``python -m tests.differential.test_random_programs 0 5000 python``.
"""

import sys
import warnings

import numpy as np
import pytensor
import pytest
from pytensor.link.numba import NumbaLinker

import rewrites
from tests.differential.oracle import Outcome, calls_of, judge
from tests.differential.programs import generate
from tests.differential.vocabulary import PYTENSOR
from tests.support import PYTHON

#: "numba" runs kernels from Python, as on a function's first calls; "jit" compiles it whole.
LINKERS = {"python": PYTHON, "jit": NumbaLinker()}
SEEDS = {
    "python": range(240),
    "numba": range(1000, 1048),
    "jit": range(1500, 1508),
    "jax": range(2000, 2024),
}
CHUNK = 8


def outcomes(program, calls, linker):
    scope = dict(PYTENSOR)
    try:
        exec(program.source(), scope)
    except (ValueError, TypeError, IndexError) as error:
        # PyTensor cannot build some valid gradients of scans, before any rewrite.
        event = "unbuilt" if "given to the scan node" in str(error) else "refused"
        yield from [Outcome(event, repr(error))] * len(calls)
        return
    try:
        function = pytensor.function(
            [scope[line.name] for line in program.inputs],
            scope["result"],
            mode=pytensor.Mode(LINKERS.get(linker, linker), "fast_run"),
            on_unused_input="ignore",
        )
    except Exception as error:
        yield from [Outcome("refused", repr(error))] * len(calls)
        return
    for call in calls:
        arguments = [value.copy() for value in call.arguments.values()]
        try:
            yield Outcome("returned", np.array(function(*arguments)))
        except Exception as error:
            yield Outcome("raised", repr(error))
        assert all(map(np.array_equal, arguments, call.arguments.values()))


def problems(seed, linker):
    program = generate(seed)
    calls = calls_of(program)
    with (
        rewrites.enabled(),
        pytensor.config.change_flags(cxx="", on_opt_error="raise"),
        warnings.catch_warnings(action="ignore"),
    ):
        results = list(outcomes(program, calls, linker))
    found = []
    for call, outcome in zip(calls, results, strict=True):
        # JAX cannot run a program whose shapes depend on values.
        excused = linker == "jax" and outcome.event != "returned"
        # Nor can the Python code of `Blockwise` run on an empty batch.
        excused |= linker == "python" and "vectorize with zero size" in str(
            outcome.detail
        )
        if excused or outcome.event == "unbuilt":
            continue
        if problem := judge(call, outcome, False):
            shapes = {name: value.shape for name, value in call.arguments.items()}
            found.append(
                f"seed {seed}, {call.kind} call, {problem}: {shapes}\n{program.source()}\n"
                f"NumPy: {call.expected}\nPyTensor: {outcome.detail}"
            )
    return found


@pytest.mark.parametrize(
    ("linker", "seeds"),
    [
        pytest.param(linker, seeds[k : k + CHUNK], id=f"{linker}-{seeds[k]}")
        for linker, seeds in SEEDS.items()
        for k in range(0, len(seeds), CHUNK)
    ],
)
def test_random_programs(linker, seeds):
    found = [problem for seed in seeds for problem in problems(seed, linker)]
    assert not found, found[0]


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        for problem in problems(seed, sys.argv[3])[:1]:
            print(problem, end="\n\n", flush=True)
