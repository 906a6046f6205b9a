import pickle

import pytest

from shape_infer.sizes import (
    Assumptions,
    Dim,
    Symbol,
    Verdict,
    eq,
    maximum,
    minimum,
    ne,
    prove,
    select,
)
from shape_infer.sizes.prover import tiers

a, b, c, i, j, m, n = map(Dim, "abcijmn")
k, s = Dim("k", min=1), Dim("s", min=1)
lo, hi = Symbol("lo"), Symbol("hi")


def assuming(*facts):
    assumptions = Assumptions()
    for fact in facts:
        assumptions.assume(fact)
    return assumptions


def triangle(x):
    return x * (x + 1) // 2


def broadcast(x, y, result):
    return (eq(x, y) | eq(x, 1) | eq(y, 1)) & eq(result, select(eq(x, 1), y, x))


def in_range(size):
    return eq(m, 0) | ((-size <= lo) & (hi < size))


@pytest.fixture
def no_solver(monkeypatch):
    monkeypatch.setattr(tiers, "unsatisfiable", lambda *_: pytest.fail("z3 was asked"))


# Each is a claim, followed by what is given.
THEOREMS = [
    (eq(a, c), eq(a, b), eq(b, c)),
    (a + 2 <= c, a < b, b < c),
    (eq(b, 2), eq(3 * a + 5 * b, 13)),
    (eq(a % 3, 0), eq(2 * a, 3 * b)),
    (n >= 2, ne(n, 1), ne(n, 0)),
    (eq(a, 0) | eq(b, 0), eq(a * b, 0)),
    (eq(a, b), eq(a * k, b * k)),
    (eq(a * b // b, a), b > 0),
    (eq(n // k * k * m, n * m), eq(n % k, 0)),
    (eq(n % k, 0), eq(n % (k * s), 0)),
    (eq((a % k + b % k) % k, (a + b) % k),),
    (eq(n // 3 + (n + 1) // 3 + (n + 2) // 3, n),),
    (a // k <= b // k, a <= b),
    (eq(-i % n, n - i), i >= 1, i <= n),
    (eq(lo // hi * hi + lo % hi, lo), ne(hi, 0)),
    (eq(lo // hi, 0), eq(hi * hi, 0)),
    (eq(maximum(minimum(j, n) - minimum(i, n), 0), j - i), i <= j, j <= n),
    (eq(minimum(a, b) * maximum(a, b), a * b),),
    (i * s + j < n, i < (n - k) // s + 1, j < k),
    (eq((i * m + j) // m, i) & eq((i * m + j) % m, j), j < m),
    (c <= maximum(a, b), broadcast(a, b, c)),
    (in_range(n + a), in_range(n)),
    (hi < n, in_range(n), m > 0),
    (eq(triangle(a + b), triangle(a) + triangle(b) + a * b),),
    (eq(n * (n + 1) * (n + 2) % 6, 0),),
    (eq(Dim("three", 3, 3) * m, 3 * m),),
]
TRAPS = [
    (eq(a, b),),
    (i < n, in_range(n)),
    (n >= 1,),
    (n < 10**9,),
    (eq(a, b), eq(a * c, b * c)),
    (eq(a * b // b, a),),
    (eq(maximum(n - 1, 0), n - 1),),
    (eq(minimum(n, 4096), n),),
    (eq(c, maximum(a, b)), broadcast(a, b, c)),
    (eq(n % k, 0), n >= k),
    (lo % hi >= 0,),
    (in_range(n), in_range(a)),
    (Dim("h", 1, 2**16) * Dim("w", 1, 2**16) < 2**32,),
]


@pytest.mark.parametrize("problem", THEOREMS, ids=str)
def test_theorems_need_no_solver(problem, no_solver):
    claim, *given = problem
    assert prove(claim, given) is Verdict.ALWAYS
    assert prove(~claim, given) is Verdict.NEVER


@pytest.mark.parametrize("problem", TRAPS, ids=str)
def test_traps_are_unknown_without_the_solver(problem, no_solver):
    claim, *given = problem
    assert prove(claim, given) is Verdict.UNKNOWN


def test_the_solver_is_the_last_resort():
    x, y = Dim("x", 2, 100), Dim("y", 2, 100)
    assumptions = Assumptions()
    assert assumptions.prove(eq(x * y, 997), solver=False) is Verdict.UNKNOWN
    assert assumptions.prove(eq(x * y, 997)) is Verdict.NEVER
    assert assumptions.prove(eq(x * y, 31 * 37)) is Verdict.UNKNOWN


def test_what_prove_accepts():
    assert prove(True) is Verdict.ALWAYS
    assert prove(False, given=[True]) is Verdict.NEVER
    assert prove(a == b) is Verdict.UNKNOWN
    assert prove(a != b, given=a == b) is Verdict.NEVER
    assert prove(a < c, given=iter([a < b, b < c])) is Verdict.ALWAYS
    with pytest.raises(TypeError, match="expected a claim"):
        prove(n)
    with pytest.raises(TypeError, match="not a bool"):
        bool(prove(True))


@pytest.mark.parametrize("given", [[False], [n < 1, n > 2], [a == b + 1, b == a + 1]])
def test_contradictory_facts_raise_nothing(given):
    assumptions = assuming(*given)
    assert isinstance(assumptions.prove(a + n < b), Verdict)
    low, high = assumptions.bounds(maximum(a, n))
    assert high is None or low <= high


def test_a_new_fact_settles_what_was_unknown_but_not_in_a_copy():
    assumptions = assuming(a < b)
    assert assumptions.prove(a < c) is Verdict.UNKNOWN
    before = assumptions.copy()
    assumptions.assume((b < c) & eq(n, 3) & (a > 1))
    assert assumptions.prove(a < c) is Verdict.ALWAYS
    assert before.prove(a < c) is Verdict.UNKNOWN
    assert before.bounds(n + a) == (0, None)


def test_assumptions_survive_pickling():
    original = assuming(eq(a, b), in_range(a), m > 0)
    assert pickle.loads(pickle.dumps(original)).prove(hi < b) is Verdict.ALWAYS


early, late = Symbol("z", 0, serial=1), Symbol("y", 0, serial=2)


@pytest.mark.parametrize(
    ("size", "facts", "expected"),
    [
        (early, [eq(n, early)], n),
        (late, [eq(early, late)], early),
        (late, [eq(early, late), eq(early, n + 1)], n + 1),
        (n, [eq(n, 2 * late)], n),
        (n * m, [n >= 3, n <= 3], 3 * m),
        (a - b, [a <= b, b <= a], 0),
        (a, [eq(a + b, 10), eq(b, 4)], 6),
        (minimum(i, n), [i < j, j < n], i),
        (minimum(i, n), [j < n], minimum(i, n)),
        (maximum(n - 1, 0), [ne(n, 0)], n - 1),
        (select(eq(a, 1), b, a), [a > 1], a),
        (select(eq(a, 1), b, a), [eq(a, b)], a),
        (a * b // b, [b > 0], a),
        ((i * m + j) // m, [j < m], i),
        (n % k, [eq(n % k, 0)], 0),
        (n // k * k * m, [eq(n % k, 0)], n * m),
        (n // k * k, [], n // k * k),
    ],
    ids=str,
)
def test_simplify(size, facts, expected):
    assert assuming(*facts).simplify(size) == expected


@pytest.mark.parametrize(
    ("size", "facts", "expected"),
    [
        (5, [], (5, 5)),
        (lo, [], (None, None)),
        (n % 4 - 1, [], (-1, 2)),
        (n - i, [i < n], (1, None)),
        (i, [i < n, n <= 10], (0, 9)),
        (maximum(n - 1, 0) // 2, [n <= 10], (0, 4)),
        (n, [eq(n, 1) | eq(n, 3)], (1, 3)),
        (a * b, [a <= 3, b <= 4], (0, 12)),
    ],
    ids=str,
)
def test_bounds(size, facts, expected):
    assert assuming(*facts).bounds(size) == expected
