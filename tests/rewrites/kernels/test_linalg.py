import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.linalg.decomposition.lu import PivotToPermutations
from pytensor.tensor.linalg.summary import SLogDet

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
