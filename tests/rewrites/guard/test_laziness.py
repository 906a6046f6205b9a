"""An obligation in a branch that is not taken, or a step that is not run, stays there."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from pytensor.scan.utils import until

from rewrites.guard import Check
from shape_infer import IndexRangeError, ShapeError
from tests.support import PYTHON, compiled, op_names, ramp, scan

LAZY = pytest.mark.parametrize("linker", [PYTHON, "numba"], ids=["python", "numba"])


@LAZY
def test_a_branch_raises_only_when_taken(linker):
    x, y, flag = pt.vector("x"), pt.vector("y"), pt.scalar("flag", dtype="bool")
    f = compiled([x, y, flag], ifelse(flag, x * y / y, 2 * x).shape[0], linker)
    assert f(ramp(3), ramp(5), False) == f(ramp(3), ramp(3), True) == 3
    with pytest.raises(ShapeError):
        f(ramp(3), ramp(5), True)


@LAZY
def test_branches_that_share_a_gather_keep_it_lazy(linker):
    x, i = pt.vector("x"), pt.lscalar("i")
    inside = i < x.shape[0]
    outputs = [ifelse(inside, x * x[i], x * 2), ifelse(inside, x[i], x.sum())]
    f = compiled([x, i], outputs, linker)
    assert f(ramp(3), 1)[1] == 2
    assert f(ramp(3), 9)[1] == 6
    with pytest.raises(IndexRangeError):
        f(ramp(3), -9)


def test_a_branch_that_can_never_be_valid_compiles():
    x, flag = pt.vector("x"), pt.scalar("flag", dtype="bool")
    f = compiled([x, flag], ifelse(flag, pt.concatenate([x, [0.0]]) + x, x))
    assert f([1.0], False) == [1]
    with pytest.raises(ShapeError):
        f([1.0], True)


@LAZY
def test_a_scan_of_no_step_does_not_run_what_is_moved_out_of_it(linker):
    a, b, j, n = pt.vector("a"), pt.vector("b"), pt.lscalar("j"), pt.lscalar("n")
    states = scan(
        lambda state, a, b, j: state + (a * b).sum() + a[j],
        outputs_info=[np.float64(0)],
        non_sequences=[a, b, j],
        n_steps=n,
    )
    f = compiled([a, b, j, n], states, linker)
    np.testing.assert_array_equal(f(ramp(2), ramp(2), 1, 2), [7, 14])
    assert f(ramp(2), ramp(3), 10**9, 0).shape == (0,)
    with pytest.raises(ShapeError, match="a has length 2"):
        f(ramp(2), ramp(3), 1, 1)
    with pytest.raises(IndexRangeError, match="j holds 5"):
        f(ramp(2), ramp(2), 5, 1)


@LAZY
def test_an_index_that_changes_with_the_step_is_checked_at_each(linker):
    x, n = pt.vector("x"), pt.lscalar("n")
    _, picked = scan(
        lambda k, x: (k + 1, x[k]),
        outputs_info=[np.int64(0), None],
        non_sequences=[x],
        n_steps=n,
    )
    f = compiled([x, n], picked.shape[0], linker)
    assert f(ramp(3), 3) == 3
    with pytest.raises(IndexRangeError, match="holds 3"):
        f(ramp(3), 4)


@pytest.mark.parametrize("taps", [[-1], [-2, -1]])
def test_the_last_state_of_a_while_scan_is_checked_without_its_history(taps):
    start, n = pt.tensor("start", shape=[None] * (len(taps) - 1)), pt.lscalar("n")
    states = scan(
        lambda *s: (s[-1] + 1, until(s[0] >= 10 - len(taps))),
        outputs_info=[{"initial": start, "taps": taps}],
        n_steps=n,
    )
    f, zero = compiled([start, n], states[-1]), np.zeros([2] * start.ndim)
    assert f(zero, 2**50) == 10  # No machine could hold that history.
    assert all(
        node.op.on_entry
        for node in f.maker.fgraph.toposort()
        if isinstance(node.op, Check)
    )
    with pytest.raises(IndexRangeError, match="length 0"):
        f(zero, 0)


def test_a_sequence_of_proved_indices_needs_no_check():
    x = pt.vector("x")
    out = scan(
        lambda k, x: x[k] * 2, sequences=[pt.arange(x.shape[0])], non_sequences=[x]
    )
    f = compiled([x], out)
    inner = [n.op.fgraph for n in f.maker.fgraph.apply_nodes if hasattr(n.op, "fgraph")]
    assert "Check" not in [name for graph in (f, *inner) for name in op_names(graph)]
    np.testing.assert_array_equal(f(ramp(3)), [2, 4, 6])
