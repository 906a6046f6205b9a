import copy
import operator
import pickle

import numpy as np
import pytest

from shape_infer.sizes import (
    FALSE,
    TRUE,
    Claim,
    Dim,
    Symbol,
    all_of,
    any_of,
    complexity,
    conjuncts,
    eq,
    evaluate,
    interpret,
    maximum,
    minimum,
    ne,
    select,
    substitute,
    symbols_of,
)

k, m, n = Dim("k"), Dim("m"), Dim("n")
signed = Symbol("i")


@pytest.mark.parametrize(
    ("built", "text"),
    [
        (1 + n + n, "2*n + 1"),
        ((n + m) * (n - m), "n*n - m*m"),
        (maximum(n - 1, 0), "max(n - 1, 0)"),
        (maximum(maximum(n - 1, 0) - 1, 0), "max(n - 2, 0)"),
        (minimum(1, n), "min(n, 1)"),
        (maximum(signed, 0), "max(i, 0)"),
        (n % 2, "n % 2"),
        (n % 6 % 3, "n % 3"),
        ((6 * n) // 3, "2*n"),
        (n // 2 // 3, "n // 6"),
        (n * m // m, "(m*n) // m"),  # m may be 0
        (n - 2 * (n // 2), "n - 2*(n // 2)"),
        (select(n == 1, m, n), "select(n == 1, m, n)"),
        (eq(n, m), "n == m"),
        (ne(n, 3), "n != 3"),
        (k < n, "k < n"),
        (~(k < n), "n <= k"),
        ((n >= 2) & ((k < n) | eq(m, 0)), "(n >= 2) & ((k < n) | (m == 0))"),
    ],
)
def test_text(built, text):
    assert str(built) == repr(built) == text


def test_constants_are_plain_ints():
    results = [n - n, n * 0, n // 0, n % 0, n % 1, minimum(n, 0), maximum(np.int8(0))]
    assert [(type(result), result) for result in results] == [(int, 0)] * len(results)


def test_a_bare_symbol_comes_back_as_itself():
    rows = Dim("rows", min=1)
    for result in (n + 1 - 1, maximum(n, 0), n * rows // rows, select(True, n, m)):
        assert result is n


def test_a_symbol_is_identified_by_all_its_fields():
    others = [Symbol("a"), Symbol("b"), Symbol("a", 0), Symbol("a", max=0)]
    assert len({*others, Symbol("a", serial=1), Symbol("a")}) == 5
    assert Symbol("n", min=0) == n
    with pytest.raises(AttributeError):
        n.min = 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("",), ValueError, "empty"),
        ((3,), TypeError, "name"),
        (("n", -1), ValueError, "negative"),
        (("n", None), TypeError, "min"),
        (("n", 0, 2.5), TypeError, "max"),
        (("n", 3, 2), ValueError, "above its max"),
    ],
)
def test_a_bad_dim_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        Dim(*arguments)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "lt", "ge"])
def test_numpy_integers_act_as_ints(name):
    operation = getattr(operator, name)
    assert operation(np.int32(3), n) == operation(3, n)
    assert operation(n, np.uint8(3)) == operation(n, 3)


@pytest.mark.parametrize("junk", [2.0, np.float32(2), "2", None, True, np.arange(2)])
@pytest.mark.parametrize("operation", [operator.add, operator.le, eq, maximum])
def test_what_is_no_integer_is_refused(operation, junk):
    with pytest.raises(TypeError, match="a size must be an integer"):
        operation(n, junk)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: bool(n), "not a bool"),
        (lambda: int(n + 1), "no int value"),
        (lambda: n / 2, "divide with //"),
        (lambda: 0 < k < n, "chain"),
        (lambda: bool(TRUE), "prove"),
        (lambda: (k < n) & 1, "expected a claim"),
        (lambda: ~(n == 2.0), "must be an integer"),
        (minimum, "at least one"),
    ],
)
def test_misuse_is_explained(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse()


def test_double_equals_is_structural_as_a_bool_and_a_claim_otherwise():
    assert (n + 1, 2) == (1 + n, 2)
    assert n != m
    assert n not in (None, "n", 3)
    assert {n * m: 1}[m * n] == 1
    assert ~(n == m) == ne(m, n)
    assert (n != 1) & (n == m) == all_of([eq(n, m), ne(n, 1)])


def test_trivial_claims_fold_to_the_singletons():
    for claim in (eq(3, 3), n >= 0, ~eq(2 * n, 2 * m + 1), all_of([]), True | (k < n)):
        assert claim is TRUE
    for claim in (ne(n, n), n + m < 0, any_of([]), np.False_ & (k < n), ~TRUE):
        assert claim is FALSE
    assert isinstance(signed >= 0, Claim)
    assert (signed >= 0) is not TRUE


def test_conjuncts():
    assert conjuncts((k < n) & (eq(n, m) & (k < n))) == (k < n, eq(n, m))
    assert conjuncts((k < n) | eq(n, m)) == ((k < n) | eq(n, m),)
    assert conjuncts(True) == ()
    assert conjuncts(False) == (FALSE,)


def test_copies_keep_identity():
    size = select((k < n) | eq(m, 1), n // 2, signed)
    for clone in (copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))):
        assert clone(TRUE) is TRUE
        assert clone(FALSE) is FALSE
        assert clone(n) is n
        assert clone(size) - size == 0
        assert hash(clone(size < 3)) == hash(size < 3)


def test_lowering():
    size = maximum(n // m, k) - 1
    assert symbols_of(size < signed) == (signed, k, m, n)
    assert symbols_of(3) == symbols_of(True) == ()
    assert substitute(n - 2 * m, {n: m, m: n}) == m - 2 * n
    assert substitute(k < n, {k: 1, n: 2}) is TRUE
    assert evaluate(size, {n: 7, m: 0, k: np.int8(0)}) == -1
    assert evaluate(k < n, {k: 1, n: 2}) is True

    names = ["add", "sub", "mul", "mod", "le"]
    calls = {name: f"{name}({{}}, {{}})".format for name in names}
    assert interpret(n % 2 < 3 * m - k, str, calls) == (
        "le(add(add(k, mod(n, 2)), 1), mul(3, m))"
    )
    assert [interpret(x, repr, {}) for x in (0, -2, True, FALSE)] == (
        ["0", "-2", "True", "False"]
    )


def test_complexity_counts_shared_parts_each_time():
    half = (n + m) // k
    assert complexity(3) < complexity(n) < complexity(half)
    assert complexity(half * half) > 2 * complexity(half) - 2
