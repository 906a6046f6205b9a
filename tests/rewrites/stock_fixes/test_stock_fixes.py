"""Valid programs that stock PyTensor's rewrites get wrong."""

from fnmatch import fnmatchcase

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.linalg
from pytensor.scan.utils import until

from rewrites.stock_fixes.mended import MENDS, name_of, stock_entries
from tests.support import PYTHON, compiled, op_names, ramp, scan, unrewritten


def assigned(x, index, y):
    result = x.copy()
    result[index] = y
    return result


WIDE, TALL, SQUARE = ramp(2, 3), ramp(3, 2), ramp(2, 2)
PAIRS = np.array([[0, 1], [2, 3]])

#: Each is a program, its arguments and its right value.
CASES = {
    "read_back": (
        lambda x, i, y: x[i].set(y)[i],
        [ramp(3), [0, 0], [7.0, 8.0]],
        [8, 8],
    ),
    "unread_index": (
        lambda x, i: pt.alloc(x, 2, x.shape[0])[i, np.array([0])],
        [ramp(0), np.zeros(0, int)],
        ramp(0),
    ),
    "three_terms": (
        lambda x, a, b: x[[0, 2]].set(pt.add(x[[0, 2]], a, b)),
        [ramp(3), ramp(2), 10 * ramp(2)],
        [12, 2, 25],
    ),
    "repeats_ignored_twice": (
        lambda x, i, y: (
            x[i].inc(y, ignore_duplicates=True)[i].inc(y, ignore_duplicates=True)
        ),
        [np.zeros(2), [0, 0], ramp(2)],
        [4, 0],
    ),
    "increment_broadcast": (
        lambda x, i, y: x[i].inc(y),
        [np.zeros(4), PAIRS, ramp(2)],
        assigned(np.zeros(4), PAIRS, ramp(2)),
    ),
    "kron_diagonal": (
        lambda a, b: pt.diag(pt.linalg.kron(a, b)),
        [WIDE, TALL],
        np.diag(np.kron(WIDE, TALL)),
    ),
    "kron_off_diagonal": (
        lambda a, b: pt.diagonal(pt.linalg.kron(a, b), 1),
        [SQUARE, SQUARE],
        np.diag(np.kron(SQUARE, SQUARE), 1),
    ),
    "block_diagonal": (
        lambda a, b: pt.diag(pt.linalg.block_diag(a, b)),
        [WIDE, TALL],
        np.diag(scipy.linalg.block_diag(WIDE, TALL)),
    ),
    "determinant_of_rectangles": (
        lambda a, b: pt.linalg.det(pt.linalg.block_diag(a, b)),
        [WIDE, TALL],
        0,
    ),
    "diagonal_of_leading_axes": (
        lambda x: pt.diagonal(x * 2, 0, 0, 1),
        [ramp(2, 2, 3)],
        np.diagonal(2 * ramp(2, 2, 3), 0, 0, 1),
    ),
    "fused_reciprocal": (lambda x: 1 / x - x, [ramp(3)], 1 / ramp(3) - ramp(3)),
    "reshape_of_empty": (
        lambda x: x.reshape((x.shape[0], 5)),
        [ramp(0, 3)],
        ramp(0, 5),
    ),
    "last_by_negative_step": (
        lambda x: pt.specify_shape(x, (2, 2))[:-3:-2].sum(0),
        [SQUARE],
        [3, 4],
    ),
    "all_of_none": (lambda x: pt.zeros_like(x).astype(bool).all(), [ramp(0)], True),
    "any_of_none": (lambda x: pt.ones_like(x).astype(bool).any(), [ramp(0)], False),
    "sum_of_no_infinities": (lambda x: (x * -np.inf).sum(), [ramp(0)], 0),
    "sum_of_no_fills": (lambda x, c: pt.full_like(x, c).sum(), [ramp(0), np.inf], 0),
    "empty_inner_axis": (
        lambda a, b: a @ b,
        [ramp(2, 3, 0), ramp(0, 4)],
        np.zeros((2, 3, 4)),
    ),
    "empty_batched_product": (
        lambda a, b: a @ b,
        [ramp(2, 2, 3, 0), ramp(2, 2, 0, 4)],
        np.zeros((2, 2, 3, 4)),
    ),
    "broadcast_twice": (
        lambda x, n: pt.broadcast_to(pt.broadcast_to(x, (1,)), (n,)),
        [ramp(1), 3],
        [1, 1, 1],
    ),
    "scan_of_no_rows": (
        lambda x: scan(pt.cumsum, sequences=[x]),
        [ramp(0, 3)],
        ramp(0, 3),
    ),
}


def call(compiler, build, arguments):
    arguments = [np.asarray(argument) for argument in arguments]
    inputs = [pt.tensor(dtype=a.dtype, shape=(None,) * a.ndim) for a in arguments]
    return compiler(inputs, build(*inputs))(*arguments)


@pytest.mark.parametrize("name", CASES)
def test_the_value_is_right(name):
    build, arguments, expected = CASES[name]
    actual = call(compiled, build, arguments)
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-14, atol=1e-14)


# `np.add.at` reads out of bounds on that one, so what stock gives is not defined.
@pytest.mark.parametrize(
    "name", [name for name in CASES if name != "increment_broadcast"]
)
@pytest.mark.filterwarnings("ignore")
def test_stock_still_needs_the_mend(name):
    build, arguments, expected = CASES[name]

    def stock(inputs, output):
        return pytensor.function(inputs, output, mode=pytensor.Mode(PYTHON, "fast_run"))

    with pytest.raises((AssertionError, ValueError)):
        np.testing.assert_equal(call(stock, build, arguments), np.asarray(expected))
        assert call(stock, build, arguments).shape == np.shape(expected)


def test_a_scan_of_no_rows_keeps_its_shape_under_numba():
    x = pt.matrix("x")
    f = compiled([x], scan(lambda row: row[1:].cumsum(), sequences=[x]), "numba")
    assert f(ramp(0, 3)).shape == (0, 2)
    np.testing.assert_array_equal(f(ramp(1, 3)), [[2, 5]])


def test_a_scan_takes_an_input_whose_length_turns_out_to_be_one():
    x, i = pt.vector("x", shape=(3,)), pt.lvector("i")
    one = pt.signal.convolve1d(x, x, mode="valid")
    out = scan(lambda k, v: v[k] * 2, sequences=[i], non_sequences=[one])
    np.testing.assert_array_equal(compiled([x, i], out)(ramp(3), [0, -1]), [20, 20])


def test_a_mended_rewrite_still_fires_where_it_is_right():
    x, y = pt.vectors("x", "y")
    a = pt.matrix("a", shape=(2, 2))
    assert "AdvancedIncSubtensor" not in op_names(
        compiled([x, y], x[[0, 2]].set(y)[[0, 2]])
    )
    assert "BlockDiagonal" not in op_names(
        compiled([a], pt.diag(pt.linalg.block_diag(a, a)))
    )


@pytest.mark.parametrize("join", ["kron", "block_diag"])
def test_the_determinant_of_square_blocks_is_still_taken_block_by_block(join):
    a, b = pt.matrices("a", "b")
    f = compiled([a, b], pt.linalg.det(getattr(pt.linalg, join)(a, b)))
    assert op_names(f).count("Det") == 2
    np.testing.assert_allclose(f(SQUARE, 2 * np.eye(1)), -8 if join == "kron" else -4)


def test_every_mend_names_a_stock_rewrite():
    names, pending = set(), [entry for _, entry in stock_entries()]
    while pending:
        rewriter = pending.pop()
        names.add(name_of(rewriter))
        pending += getattr(rewriter, "rewrites", None) or getattr(rewriter, "data", ())
        pending += filter(None, [getattr(rewriter, "node_rewriter", None)])
    patterns = [pattern for patterns in MENDS.values() for pattern in patterns]
    assert [
        p for p in patterns if not any(fnmatchcase(name, p) for name in names)
    ] == []


SCANS = {
    "map": lambda x: scan(lambda v: v[None].cumsum()[0] * 2, sequences=[x]),
    "state": lambda x: scan(
        lambda v, s: s * 2 + v, sequences=[x], outputs_info=[np.float64(1)]
    ),
    "taps": lambda x: scan(
        lambda v, a, b: a + 2 * b + v,
        sequences=[x],
        outputs_info=[{"initial": pt.constant(ramp(2)), "taps": [-2, -1]}],
    ),
    "while_state": lambda x: scan(
        lambda v, s: (s + v, until(v >= 2)), sequences=[x], outputs_info=[np.float64(1)]
    ),
    "while": lambda x: scan(lambda v: (v * 2, until(v >= 2)), sequences=[x]),
}
PARTS = np.s_[
    -3:, -3:-1, :2, 1:3, -1:, :-2, 2:, ::-1, -1:-4:-1, -4::2, -2:5, -1, -3, 0, 2
]


@pytest.mark.parametrize("kind", SCANS)
def test_any_part_of_a_scan_of_few_steps(kind):
    x = pt.vector("x")
    whole = SCANS[kind](x)
    reference = unrewritten([x], whole)
    for part in PARTS:
        f = compiled([x], whole[part])
        for n in range(5):
            try:
                expected = reference(ramp(n))[part]
            except IndexError:
                with pytest.raises(IndexError):
                    f(ramp(n))
            else:
                np.testing.assert_array_equal(f(ramp(n)), expected, f"{part} of {n}")
