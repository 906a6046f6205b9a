"""Random sizes and claims, compared with plain Python on every small value."""

import itertools
import operator
import os
import pickle
import random

import pytest

from shape_infer.sizes import (
    Assumptions,
    Dim,
    Symbol,
    Verdict,
    eq,
    evaluate,
    le,
    maximum,
    minimum,
    ne,
    select,
    substitute,
)
from shape_infer.sizes.prover.examples import Examples

# For a long run: SIZES_FUZZ_SEEDS=2000 pytest tests/shape_infer/sizes
SEEDS = range(int(os.environ.get("SIZES_FUZZ_SEEDS", "12")))
PROBLEMS_PER_SEED = 25
BOUNDS = [(0, None)] * 4 + [(1, None), (None, None), (None, None), (None, -1)]
BOUNDS += [(None, 2), (-2, 3), (0, 1), (2, 5), (3, 3)]


def floordiv(a, b):
    return 0 if isinstance(b, int) and b == 0 else a // b


def mod(a, b):
    return 0 if isinstance(b, int) and b == 0 else a % b


# Each operation on plain values, and on symbolic ones.
ARITHMETIC = [
    *[(operator.add, operator.add), (operator.sub, operator.sub)] * 2,
    *[(operator.mul, operator.mul)] * 2,
    (floordiv, floordiv),
    (mod, mod),
    (min, minimum),
    (max, maximum),
]
COMPARISONS = [
    (operator.eq, eq),
    (operator.eq, eq),
    (operator.ne, ne),
    (operator.le, le),
    (operator.lt, lambda a, b: ~le(b, a)),
]
JUNCTIONS = [(operator.and_, operator.and_), (operator.or_, operator.or_)]
SELECT = (lambda condition, a, b: a if condition else b, select)


class Problem:
    """Makes pairs: a size or a claim, and its true value at each of many points."""

    def __init__(self, rng):
        self.rng = rng
        self.symbols, axes = [], []
        for name in "abc"[: rng.choice([1, 2, 2, 3, 3])]:
            low, high = rng.choice(BOUNDS)
            if low is not None and low >= 0 and rng.random() < 0.7:
                self.symbols.append(Dim(name, low, high))
            else:
                self.symbols.append(Symbol(name, low, high, rng.randrange(3)))
            values = [*range(-3, 6), rng.randint(6, 40), rng.randint(-40, -4)]
            axes.append(
                [
                    value
                    for value in values
                    if (low is None or low <= value) and (high is None or value <= high)
                ]
            )
        self.points = list(itertools.product(*axes))
        self.made = []

    def apply(self, operation, *operands):
        plain, symbolic = operation
        built, tables = zip(*operands, strict=True)
        return symbolic(*built), list(map(plain, *tables))

    def size(self, depth):
        rng = self.rng
        if self.made and rng.random() < 0.15:
            return rng.choice(self.made)  # shared parts make more claims decidable
        if depth == 0 or rng.random() < 0.15:
            if rng.random() < 0.35:
                value = rng.choice([-3, -2, -1, 0, 1, 1, 2, 2, 3, 4, 6])
                return value, [value] * len(self.points)
            axis = rng.randrange(len(self.symbols))
            return self.symbols[axis], [point[axis] for point in self.points]
        operands = self.size(depth - 1), self.size(rng.randrange(depth))
        if rng.random() < 0.08:
            self.made.append(self.apply(SELECT, self.claim(depth - 1), *operands))
        else:
            self.made.append(self.apply(rng.choice(ARITHMETIC), *operands))
        return self.made[-1]

    def claim(self, depth):
        rng = self.rng
        if rng.random() < 0.2:
            parts = self.claim(max(depth - 1, 0)), self.claim(max(depth - 1, 0))
            return self.apply(rng.choice(JUNCTIONS), *parts)
        sides = self.size(depth), self.size(rng.randint(0, depth))
        return self.apply(rng.choice(COMPARISONS), *sides)

    def values(self, index):
        return dict(zip(self.symbols, self.points[index], strict=True))

    def sample(self, indices):
        return self.rng.sample(indices, min(len(indices), 6))

    def assumptions(self):
        """Some consistent facts, and the indices of the points that meet them."""
        assumptions, facts, alive = Assumptions(), [], range(len(self.points))
        for _ in range(self.rng.randrange(5)):
            fact, table = self.claim(self.rng.randrange(3))
            if survivors := [index for index in alive if table[index]]:
                assumptions.assume(fact)
                facts.append(fact)
                alive = survivors
        return assumptions, facts, alive


def problems(seed):
    rng = random.Random(seed)
    return (Problem(rng) for _ in range(PROBLEMS_PER_SEED))


@pytest.mark.parametrize("seed", SEEDS)
def test_constructors_keep_the_value(seed):
    for problem in problems(seed):
        for built, table in (problem.size(4), problem.claim(3)):
            assert pickle.loads(pickle.dumps(built)) == built
            for index in problem.sample(range(len(table))):
                values = problem.values(index)
                assert evaluate(built, values) == table[index], (built, values)
                partly = substitute(built, dict([next(iter(values.items()))]))
                assert evaluate(partly, values) == table[index], (built, values)


@pytest.mark.parametrize("seed", SEEDS)
def test_text_is_python_with_the_same_value(seed):
    for problem in problems(seed):
        for built, table in (problem.size(3), problem.claim(2)):
            for index in problem.sample(range(len(table))):
                names = {s.name: v for s, v in problem.values(index).items()}
                try:
                    value = eval(str(built), {"select": SELECT[0]}, names)
                except ZeroDivisionError:
                    continue
                assert value == table[index], (built, names)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_verdict_is_wrong(seed):
    decided = 0
    for problem in problems(seed):
        assumptions, facts, alive = problem.assumptions()
        for depth in (0, 1, 2, 2, 3):
            claim, table = problem.claim(depth)
            verdict = assumptions.prove(claim, solver=seed % 4 == 0)
            if verdict is not Verdict.UNKNOWN:
                decided += 1
                truths = {table[index] for index in alive}
                assert truths == {verdict is Verdict.ALWAYS}, (claim, facts)
    assert decided > PROBLEMS_PER_SEED


@pytest.mark.parametrize("seed", SEEDS)
def test_simplify_and_bounds_agree_with_every_value(seed):
    for problem in problems(seed):
        assumptions, facts, alive = problem.assumptions()
        for depth in (1, 3):
            size, table = problem.size(depth)
            simple = assumptions.simplify(size)
            for index in problem.sample(alive):
                value = evaluate(simple, problem.values(index))
                assert value == table[index], (size, simple, facts)
            low, high = assumptions.bounds(size)
            values = [table[index] for index in alive]
            assert low is None or low <= min(values), (size, facts)
            assert high is None or max(values) <= high, (size, facts)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_proof_excludes_a_known_solution(seed, monkeypatch):
    """Examples hide most false claims from the later tiers, so here there are none."""
    monkeypatch.setattr(Examples, "find", lambda *_: None)
    for problem in problems(seed):
        rng, assumptions, facts = problem.rng, Assumptions(), []
        index = rng.randrange(len(problem.points))
        for _ in range(5):
            # A fact that is tight at the solution shows up any error of one.
            (a, left), (b, right) = problem.size(rng.randint(1, 2)), problem.size(1)
            gap = left[index] - right[index]
            compare = rng.choice([eq, le, le, lambda x, y: ne(x, y + 1)])
            facts.append(compare(a, b + gap))
            verdict = assumptions.prove(facts[-1], solver=seed % 12 == 0)
            assert verdict is not Verdict.NEVER, (facts, problem.values(index))
            assumptions.assume(facts[-1])
