"""Large and explosive inputs. Without the limits, these would not finish."""

import os
import pickle
import subprocess
import sys
from functools import reduce
from itertools import pairwise
from pathlib import Path

import pytest

import shape_infer
from shape_infer.sizes import (
    Assumptions,
    Dim,
    Verdict,
    all_of,
    complexity,
    eq,
    evaluate,
    maximum,
    minimum,
    prove,
    select,
    symbols_of,
)

k, m, n = Dim("k"), Dim("m"), Dim("n")
DIMS = [Dim(f"d{number}") for number in range(2000)]


def repeat(step, times, start=n):
    return reduce(lambda size, _: step(size), range(times), start)


def test_chained_slices_stay_shallow():
    tail = repeat(lambda size: maximum(size - minimum(1, size), 0), 2000)
    assert tail == maximum(n - 2000, 0)
    assert repeat(lambda size: (size + 1) // 2, 20) == (n + 2**20 - 1) // 2**20


def test_a_running_maximum_stays_shallow():
    assert reduce(maximum, DIMS[:150]) == maximum(*DIMS[:150])


@pytest.mark.parametrize("direction", [1, -1])
def test_a_long_chain_of_equalities(direction):
    assumptions = Assumptions()
    assumptions.assume(k < DIMS[-1])
    for left, right in pairwise(DIMS[::direction]):
        assumptions.assume(eq(left, right))
    assert assumptions.simplify(DIMS[0] - DIMS[-1]) == 0
    assert assumptions.prove(k < DIMS[1000]) is Verdict.ALWAYS


def test_a_symbol_with_many_facts_does_not_hide_the_others():
    given = [k < m, m < n, *[dim < n for dim in DIMS]]
    assert prove(k + 2 <= n, given) is Verdict.ALWAYS
    assert prove(all_of(dim <= n for dim in DIMS), given) is Verdict.ALWAYS


def test_facts_beyond_the_cap_are_not_used():
    given = [left <= right for left, right in pairwise(DIMS[:200])]
    assert prove(DIMS[0] <= DIMS[20], given) is Verdict.ALWAYS
    assert prove(DIMS[0] <= DIMS[199], given) is Verdict.UNKNOWN


@pytest.mark.parametrize("direction", [1, -1])
def test_a_tower_of_squares_in_the_facts(direction):
    squares = [eq(right, left * left) for left, right in pairwise(DIMS[:100])]
    given = [eq(DIMS[0], 3), *squares][::direction]
    assert prove(eq(DIMS[99], m), given) is Verdict.UNKNOWN


@pytest.mark.parametrize(
    "step",
    [
        lambda size: size * size + 1,
        lambda size: size // m + size % k,
        lambda size: select((size > m) | eq(size, k), size - 1, size + k),
    ],
)
def test_an_exploding_size_is_unknown(step):
    size = repeat(step, 45)
    assert complexity(size) > 10**9
    assumptions = Assumptions()
    assumptions.assume(eq(n, m + 1) & (size < k))
    assert assumptions.prove(size > m) is Verdict.UNKNOWN
    assert assumptions.simplify(size) == size == pickle.loads(pickle.dumps(size))
    assert assumptions.bounds(size)[1] is None
    assert n in symbols_of(size)
    assert len(str(size)) < 3000


def test_an_exploding_claim_is_unknown():
    def build():
        return repeat(lambda c: (c & (k < n)) | (~c & (m < n)), 30, eq(k, m))

    assert build() == build()
    assert prove(build()) is Verdict.UNKNOWN
    assert evaluate(build(), {k: 0, m: 0, n: 1}) is True


def test_a_long_product_stays_unexpanded():
    product = reduce(lambda size, dim: size * (dim + 1), DIMS[:40], 1)
    assert prove(product >= 1) is Verdict.ALWAYS
    assert evaluate(product, dict.fromkeys(DIMS, 1)) == 2**40


def test_absurd_depth_is_refused():
    deepest = repeat(lambda size: size // m + 1, 100)
    assert pickle.loads(pickle.dumps(deepest)) == deepest
    assert evaluate(deepest, {n: 0, m: 1}) == 100
    with pytest.raises(ValueError, match="may nest 100 operations"):
        deepest // m


SCRIPT = """
import sys, types
# Leave out the parent package's own imports.
sys.modules["shape_infer"] = types.ModuleType("shape_infer")
sys.modules["shape_infer"].__path__ = [sys.argv[1]]
from shape_infer.sizes import *

a, b, c, d = map(Dim, ["rows", "columns", "depth", "batch"])
size = maximum(a * b, c + d, b // 2) + select((a < b) | eq(c, d), a % c, minimum(d, b))
facts = Assumptions()
facts.assume(eq(a, c) & (d < b))
print(size, hash(size), hash(size < a), symbols_of(size), facts.simplify(size))
print(facts.prove(size >= d), facts.prove(eq(a, b)), facts.bounds(b - d))
assert not {"z3", "pytensor"} & set(sys.modules)
"""


def test_nothing_depends_on_the_hash_seed():
    command = [sys.executable, "-c", SCRIPT, Path(shape_infer.__file__).parent]
    outputs = {
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "123"
    }
    assert len(outputs) == 1
