import warnings

import mpmath
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numba.core.runtime import _nrt_python, rtsys
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.lu import PivotToPermutations
from pytensor.tensor.linalg.summary import SLogDet

import rewrites
from tests.support import op_names, scan, unrewritten

la = pt.linalg


def every_op(a, b, v):
    """`a` is dominated by its diagonal, and its two triangles differ."""
    factors, pivots = la.lu_factor(a[..., ::-1, :])
    outputs = [factors, pivots, la.inv(a), la.det(a[..., ::-1, :])]
    outputs += Blockwise(SLogDet())(-a[..., ::-1])
    outputs += [Blockwise(PivotToPermutations(inverse))(pivots) for inverse in (0, 1)]
    outputs += [la.solve(a[..., ::-1, :], b, b_ndim=2), la.solve(a, v, b_ndim=1)]
    outputs.append(pt.argsort(outputs[-3], axis=-1))
    for lower, right, ndim in ((True, b, 2), (False, v, 1)):
        options = {"lower": lower, "b_ndim": ndim}
        outputs += [
            la.cholesky(a, lower=lower),
            la.solve_triangular(a, right, **options),
            la.solve_triangular(a.mT, right, unit_diagonal=True, **options),
            la.cho_solve((a, lower), right, b_ndim=ndim),
            la.solve(a, right, assume_a="pos" if lower else "sym", **options),
        ]
    return [*outputs, la.solve_triangular(a, (2 * a).mT, b_ndim=2), a @ b]


def system(batch, n, width, dtype="float64"):
    rng = np.random.default_rng(n)
    a = rng.uniform(-1, 1, (*batch, n, n)) + (n + 1) * np.eye(n)
    b, v = rng.normal(size=(*batch, n, width)), rng.normal(size=n)
    return [x.astype(dtype) for x in (a, b, v)]


@pytest.mark.parametrize(
    ("batch", "n", "width", "dtype"),
    [
        ((), 1, 1, "float64"),
        ((), 3, 2, "float32"),
        ((), 5, 70, "float64"),
        ((1, 11), 2, 3, "float64"),
        ((), 9, 6, "float64"),
        ((3,), 14, 5, "float32"),
    ],
)
def test_static_shapes(compare, batch, n, width, dtype):
    values = system(batch, n, width, dtype)
    inputs = [pt.tensor(shape=x.shape, dtype=dtype) for x in values]
    compare(inputs, every_op(*inputs), values)


def test_lengths_that_only_the_call_tells(compare):
    inputs = [pt.dmatrix(), pt.dmatrix(), pt.dvector()]
    calls = [system((), n, width) for n, width in ((1, 1), (4, 0), (0, 2), (40, 3))]
    calls.append([np.asfortranarray(x) for x in calls[-1]])
    compare(inputs, every_op(*inputs), *calls)


@pytest.mark.parametrize("n", [3, None])
def test_a_bad_matrix_gives_nan_for_itself_alone(as_kernel, n):
    a, b = pt.tensor(shape=(None, n, n)), pt.tensor(shape=(n,))
    solves = [la.solve(a, b, assume_a=kind, b_ndim=1) for kind in ("gen", "pos")]
    outputs = [la.cholesky(a), la.lu_factor(a)[0], la.solve_triangular(a, b, b_ndim=1)]
    function = as_kernel([a, b], [*outputs, *solves, la.det(a)])
    repeated = [[4, 4, 1], [4, 4, 1], [1, 1, 3]]
    values = np.array([np.eye(3), np.diag([1, 1, -1]), np.diag([1, 0, 1]), repeated])
    *results, determinants = function(values, np.ones(3))
    bad = [[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 1, 1], [0, 1, 1, 1]]
    for result, wanted in zip(results, bad, strict=True):
        assert list(np.isnan(result).reshape(4, -1).mean(axis=1)) == wanted
    assert list(determinants) == [1, -1, 0, 0]


@pytest.mark.parametrize("n", [2, None])
def test_invalid_calls_raise(as_kernel, n):
    a, pivots = pt.tensor(shape=(n, None)), pt.tensor(shape=(n,), dtype="int32")
    function = as_kernel([a, pivots], [la.inv(a), PivotToPermutations()(pivots)])
    assert list(function(np.eye(2), [-1, 1])[1]) == [1, 0]
    with pytest.raises(np.linalg.LinAlgError):
        function(np.ones((2, 2)), [0, 1])
    with pytest.raises(ValueError, match="do not agree"):
        function(np.eye(2, 3), [0, 1])
    with pytest.raises(IndexError):
        function(np.eye(2), [2**30, 1])


@pytest.mark.parametrize("n", [3, None])
def test_a_filter_is_one_kernel_that_allocates_nothing_in_a_step(n):
    def step(y, cov, move):
        spread = move @ cov @ move.T + pt.eye(cov.shape[0])
        cov = spread - spread @ la.solve(spread + 1, spread.T)
        return cov, la.solve_triangular(la.cholesky(spread), y).sum() + la.det(spread)

    ys, move = pt.tensor(shape=(None, n)), pt.tensor(shape=(n, n))
    _, terms = scan(
        step, sequences=[ys], outputs_info=[move @ move.T, None], non_sequences=[move]
    )
    outputs = [terms.sum(), pytensor.grad(terms.sum(), move)]
    with rewrites.enabled():
        function = pytensor.function([ys, move], outputs, mode="NUMBA")
    assert set(op_names(function)) <= {"Kernel", "Check", "After"}

    a, b, _ = system((), 3, 40)
    np.testing.assert_allclose(
        function(b.T, a / 9)[1], unrewritten([ys, move], outputs[1])(b.T, a / 9), 1e-9
    )
    counts = []
    _nrt_python.memsys_enable_stats()
    for steps in (10, 40):
        before = rtsys.get_allocation_stats()
        function(b.T[:steps], a / 9)
        after = rtsys.get_allocation_stats()
        counts.append(after.mi_alloc - before.mi_alloc)
        assert after.mi_free - before.mi_free == counts[-1]
    _nrt_python.memsys_disable_stats()
    assert counts[0] == counts[1] > 0


def exact(function, *arrays):
    with mpmath.workdps(60):
        result = function(*(mpmath.matrix(x.astype(float).tolist()) for x in arrays))
        return np.array(mpmath.matrix(result).tolist(), float).squeeze()


def hard_matrices(n, dtype, rng):
    """Ill-conditioned, from nearly repeated points, and with a diagonal near 0."""
    condition = 1e12 if dtype == "float64" else 1e4
    q, _ = np.linalg.qr(rng.normal(size=(n, n)))
    points = np.r_[0.5, 0.5, rng.random(n - 2)]
    scale = np.r_[condition**-1.5, np.ones(n - 1)]
    for matrix in (
        q * np.geomspace(1, 1 / condition, n) @ q.T,
        np.exp(-(np.subtract.outer(points, points) ** 2)) + 10 * np.eye(n) / condition,
        (q * np.geomspace(1, 0.1, n) @ q.T) * np.outer(scale, scale),
    ):
        yield ((matrix + matrix.T) / 2).astype(dtype)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("n", [3, 6, 12, 14])
def test_errors_against_extended_precision_are_no_larger_than_lapacks(
    as_kernel, n, dtype
):
    a, b = pt.tensor(shape=(n, n), dtype=dtype), pt.tensor(shape=(n,), dtype=dtype)
    outputs = [la.solve(a, b, assume_a=kind) for kind in ("pos", "gen")]
    outputs += [la.cholesky(a)[-1, -1], la.inv(a), SLogDet()(a)[1]]
    functions = as_kernel([a, b], outputs), unrewritten([a, b], outputs)
    rng, errors = np.random.default_rng(n), []
    for matrix in (x for _ in range(6) for x in hard_matrices(n, dtype, rng)):
        right = rng.normal(size=n).astype(dtype)
        inverse, factor = exact(mpmath.inverse, matrix), exact(mpmath.cholesky, matrix)
        solution = exact(mpmath.lu_solve, matrix, right)
        wanted = (
            solution,
            solution,
            factor[-1, -1],
            inverse,
            2 * np.log(np.diag(factor)).sum(),
        )
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results = [function(matrix, right) for function in functions]
        errors.append(
            [
                [
                    abs(x - w).max() / abs(w).max()
                    for x, w in zip(r, wanted, strict=True)
                ]
                for r in results
            ]
        )
    # Rounding errors scatter, so their geometric means are compared.
    ours, theirs = np.exp(np.log(np.array(errors) + np.finfo(dtype).eps).mean(axis=0))
    assert (ours < 2 * theirs).all(), ours / theirs


def test_a_batch_of_factors_and_its_gradient_are_one_kernel():
    values = system((20,), 8, 1)[:2]
    a, b = inputs = [pt.tensor(shape=x.shape) for x in values]
    gradient = pytensor.grad(
        pt.tanh(la.solve_triangular(la.cholesky(a), b, lower=True)).sum(), a
    )
    with rewrites.enabled():
        function = pytensor.function(inputs, gradient, mode="NUMBA")
    assert op_names(function) == ["Kernel"]
    np.testing.assert_allclose(
        function(*values), unrewritten(inputs, gradient)(*values), 1e-9, 1e-14
    )
