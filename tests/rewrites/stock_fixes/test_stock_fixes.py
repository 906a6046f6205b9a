"""Valid programs that stock PyTensor's rewrites get wrong."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
import scipy.linalg
from pytensor.scan.utils import until

import rewrites
from rewrites.stock_fixes.wrapping import CORRECTIONS
from tests.support import PYTHON, compiled, op_names, ramp, scan, unrewritten


def assigned(x, index, y):
    result = x.copy()
    result[index] = y
    return result


WIDE, TALL, SQUARE = ramp(2, 3), ramp(3, 2), ramp(2, 2)
PAIRS = np.array([[0, 1], [2, 3]])
MASKED = np.array([True, False]), np.array([0, 0])
NONE, FAR = np.zeros(0, int), np.array([7])


def rows_of(x):
    return scan(lambda v: v[None].cumsum()[0] * 2, sequences=[x])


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
    "batch_of_one": (
        lambda x, n, b: pt.alloc(x[:, None], n, 1, n, 2) @ b,
        [ramp(1, 2), 2, ramp(3, 2, 2)],
        np.broadcast_to(ramp(2), (2, 1, 2, 2)) @ ramp(3, 2, 2),
    ),
    "operand_of_one": (lambda x, y: pt.alloc(x, 1) + y, [ramp(1), ramp(2)], [2, 3]),
    "value_of_one": (
        lambda x, i, y: x[i].inc(pt.alloc(y, 1)),
        [ramp(2), [0, 1], ramp(1)],
        [2, 3],
    ),
    "unread_index_of_product": (lambda a: (a @ a)[NONE, FAR], [SQUARE], ramp(0)),
    "unread_index_of_sum": (lambda x: (x + x[:, None])[NONE, FAR], [ramp(2)], ramp(0)),
    "block_off_diagonal": (
        lambda a: pt.diagonal(pt.linalg.block_diag(*[a.reshape((2, 2))] * 2), 1),
        [SQUARE],
        [2, 0, 2],
    ),
    "determinant_of_kron": (
        lambda a, b: pt.linalg.det(pt.linalg.kron(a, b)),
        [WIDE, TALL],
        0,
    ),
    "empty_batched_solve": (
        lambda a, b: pt.linalg.solve(a, b, b_ndim=1),
        [ramp(0, 0), ramp(2, 3, 0)],
        ramp(2, 3, 0),
    ),
    "invalid_step_never_runs": (
        lambda x, a, b: scan(lambda v: v * (a + b).sum(), sequences=[x]),
        [ramp(0), ramp(2), ramp(3)],
        ramp(0),
    ),
    "invalid_rows_never_read": (
        lambda a, b: scan(lambda u, v: (u + v).sum(), sequences=[a, b]),
        [ramp(0, 2), ramp(0, 3)],
        ramp(0),
    ),
    "all_but_two_of_one_step": (lambda x: rows_of(x)[:-2], [ramp(1)], ramp(0)),
    "last_three_of_two_steps": (lambda x: rows_of(x)[-3:], [ramp(2)], [2, 4]),
    "length_of_negative_range": (lambda n: pt.arange(n).shape, [-2], [0]),
    "length_below_minus_one": (
        lambda x, n: x.reshape((n, 2)).shape,
        [ramp(6), -2],
        [3, 2],
    ),
    "constant_mask": (
        lambda x, y: x[MASKED].set(y)[MASKED],
        [SQUARE, ramp(2)],
        [2, 2],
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


#: For each stock rewrite that we wrap, the case that needs each of its corrections.
NEEDED = {
    "local_blockwise_alloc_inputs": ["batch_of_one"],
    "local_elemwise_alloc": ["operand_of_one"],
    "local_merge_alloc": ["broadcast_twice"],
    "local_useless_inc_subtensor_alloc": ["value_of_one"],
    "local_read_of_write_same_indices": ["read_back"],
    "local_write_of_write_same_indices": ["repeats_ignored_twice"],
    "local_set_to_inc_subtensor": ["three_terms"],
    "local_advanced_subtensor_of_dot": ["unread_index_of_product"],
    "local_subtensor_of_alloc": ["unread_index"],
    "local_subtensor_of_batch_dims": ["unread_index_of_sum"],
    "diag_of_blockdiag": ["block_off_diagonal", "block_diagonal"],
    "diag_of_kronecker": ["kron_off_diagonal", "kron_diagonal"],
    "local_extract_diag_lift": ["diagonal_of_leading_axes"],
    "det_of_blockdiag": ["determinant_of_rectangles"],
    "det_of_kronecker": ["determinant_of_kron"],
    "local_careduce_of_alloc": ["all_of_none"],
    "local_sum_prod_of_mul_or_div": ["sum_of_no_infinities"],
    "local_useless_reshape": ["reshape_of_empty"],
    "local_batched_matmul_to_core_matmul_with_reshape": ["empty_inner_axis"],
    "specialize_matmul_to_batched_dot": ["empty_batched_product"],
    "batched_vector_b_solve_to_matrix_b_solve": ["empty_batched_solve"],
    "local_dimshuffle_subtensor": ["last_by_negative_step"],
    "scan_push_out_non_seq": ["invalid_step_never_runs"],
    "scan_push_out_seq": ["invalid_rows_never_read"],
    "scan_reduce_nsteps": ["all_but_two_of_one_step"],
    "scan_reduce_trace_prealloc": ["last_three_of_two_steps"],
    "scan_reduce_trace_no_prealloc": ["last_three_of_two_steps"],
}
#: The same for the corrections that are rules or passes.
NEEDED_RULES = {
    "arange_of_negative_stop": "length_of_negative_range",
    "mask_as_positions": "constant_mask",
    "reciprocal_in_full_precision": "fused_reciprocal",
    "reshape_to_any_negative": "length_below_minus_one",
    "shapeproof_row_shapes": "scan_of_no_rows",
}


def is_right(case, mode):
    build, arguments, expected = CASES[case]

    def compiler(inputs, output):
        return pytensor.function(inputs, output, mode=mode)

    with pytensor.config.change_flags(on_opt_error="raise"):
        try:
            actual = call(compiler, build, arguments)
        except (AssertionError, IndexError, TypeError, ValueError):
            return False
    return actual.shape == np.shape(expected) and np.allclose(
        actual, expected, 1e-14, 0
    )


def test_every_correction_has_a_case():
    counts = {name: len(corrections) for name, corrections in CORRECTIONS.items()}
    assert counts == {name: len(cases) for name, cases in NEEDED.items()}
    rules = {rule.name for rule in rewrites.database.query("+stock_fix").rules}
    assert rules - set(NEEDED_RULES) == {
        "differentiable_branches",  # These three have tests of their own.
        "differentiable_overwrite",
        "hide_unit_axes_from_scan",
        "increment_of_full_rank",  # Without it, `np.add.at` reads out of bounds.
    }


@pytest.mark.parametrize(
    ("name", "k"), [(name, k) for name in NEEDED for k in range(len(NEEDED[name]))]
)
@pytest.mark.filterwarnings("ignore")
def test_a_stock_rewrite_still_needs_its_correction(name, k, monkeypatch):
    mode = pytensor.Mode(PYTHON, "fast_run").excluding(*rewrites.database.rules)
    if name == "scan_reduce_trace_no_prealloc":  # It is JAX's.
        mode = mode.including(name).excluding("scan_reduce_trace_prealloc")
    with rewrites.enabled():
        assert is_right(NEEDED[name][k], mode)
        others = CORRECTIONS[name][:k] + CORRECTIONS[name][k + 1 :]
        monkeypatch.setitem(CORRECTIONS, name, others)
        assert not is_right(NEEDED[name][k], mode)


@pytest.mark.parametrize("name", NEEDED_RULES)
@pytest.mark.filterwarnings("ignore")
def test_stock_still_needs_a_rule(name):
    assert not is_right(NEEDED_RULES[name], pytensor.Mode(PYTHON, "fast_run"))


def test_stock_still_gives_an_overwritten_value_a_gradient():
    x, y = pt.vectors("x", "y")
    slope = pytensor.grad(x[[0, 0]].set(y).sum(), y)
    np.testing.assert_array_equal(unrewritten([x, y], slope)(ramp(2), ramp(2)), [1, 1])


def test_a_scan_of_no_rows_keeps_its_shape_under_numba():
    x = pt.matrix("x")
    f = compiled([x], scan(lambda row: row[1:].cumsum(), sequences=[x]), "numba")
    assert f(ramp(0, 3)).shape == (0, 2)
    np.testing.assert_array_equal(f(ramp(1, 3)), [[2, 5]])


def test_a_scan_takes_an_input_whose_length_turns_out_to_be_one():
    x, i = pt.vector("x", shape=(3,)), pt.lvector("i")
    one = pt.arange(x.shape[0] - 2) + x[0]
    out = scan(lambda k, v: v[k] * 2, sequences=[i], non_sequences=[one])
    np.testing.assert_array_equal(compiled([x, i], out)(ramp(3), [0, -1]), [2, 2])
    mode = pytensor.Mode(PYTHON, "fast_run").excluding("hide_unit_axes_from_scan")
    flags = pytensor.config.change_flags(on_opt_error="raise")
    with rewrites.enabled(), flags, pytest.raises(ValueError, match="to the scan"):
        pytensor.function([x, i], out, mode)


@pytest.mark.parametrize("linker", [PYTHON, "numba"])
def test_a_scan_of_no_steps_knows_the_length_of_a_state_that_it_does_not_keep(linker):
    x, n = pt.vector("x"), pt.lscalar("n")
    outputs = [
        scan(lambda s: (s * 2, pt.sort(s)), outputs_info=[x, None], n_steps=steps)[1]
        for steps in (n, 0)
    ]
    f = compiled([x, n], outputs, linker)
    assert [out.shape for out in f(ramp(3), 0)] == [(0, 3), (0, 3)]
    np.testing.assert_array_equal(f([2, 1], 2)[0], [[1, 2], [2, 4]])


def test_a_corrected_rewrite_still_fires_where_it_is_right():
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
