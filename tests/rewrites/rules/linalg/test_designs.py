import numpy as np
import pytensor
import pytensor.sparse as ps
import pytensor.tensor as pt
import pytest
import scipy.sparse as sp
from pytensor.graph.traversal import ancestors
from pytensor.tensor.math import Dot
from scipy.interpolate import BSpline

import rewrites
from rewrites.rules.linalg.designs_matching import SparseProduct
from tests.rewrites.rules.support import (
    compared,
    largest,
    results_of,
    rewritten,
    vector,
)
from tests.support import op_names

rng = np.random.default_rng(0)
N, K = 600, 80
LEVELS = np.eye(K)[rng.integers(K, size=N)]
KNOTS = np.r_[0, 0, 0, np.linspace(0, 1, K - 2), 1, 1, 1]
SCATTERED = sp.random(N, K, 0.03, rng=rng).toarray()
SPLINE = BSpline.design_matrix(np.linspace(0, 1, N), KNOTS, 3).toarray()
DESIGNS = {
    "indicators": LEVELS,
    "reference level": np.c_[np.ones(N), LEVELS[:, 2:], rng.normal(size=N)],
    "crossed": (LEVELS + LEVELS[::-1]).astype(int),
    "spline": SPLINE,
    "blocks": np.c_[SPLINE, np.ones(N), LEVELS[:, 1:], rng.permutation(SPLINE)],
    "scattered": SCATTERED,
    "a full row": np.r_[SCATTERED[1:], np.ones((1, K))],
    "a full column": np.c_[SCATTERED[:, 1:], np.arange(N) / N],
    "nearly empty": np.eye(N, K) * (np.arange(K) < 2),
}


def constants(graph):
    """The size of the largest dense constant."""
    return max(np.size(getattr(x, "data", 0)) for x in ancestors([graph]))


@pytest.mark.parametrize("name", DESIGNS)
@pytest.mark.parametrize("is_scipy", [False, True])
def test_every_side_and_shape_of_a_product(name, is_scipy):
    X, dot = DESIGNS[name], ps.dot if is_scipy else pt.dot
    X = sp.csr_matrix(X) if is_scipy else X
    n, k = X.shape
    for shape, product in [
        ((k,), lambda b: dot(X, b)),
        ((n,), lambda b: dot(b, X)),
        ((k, 2), lambda b: dot(X, b)),
        ((2, n), lambda b: dot(b, X)),
    ]:
        b = pt.tensor(shape=shape)
        new = compared(pt.tanh(product(b)), {b: rng.normal(size=shape) / 9})
        assert not results_of(new, SparseProduct)
        assert constants(new) < N * K / 4


@pytest.mark.parametrize("name", ["reference level", "spline", "scattered"])
@pytest.mark.parametrize("turned", [False, True])
def test_an_infinite_coefficient_reaches_only_its_own_entries(name, turned):
    X = sp.csr_matrix(DESIGNS[name].T if turned else DESIGNS[name])
    b, value = vector(X.shape[1]), np.ones(X.shape[1])
    value[[3, -2]] = -np.inf
    new = rewritten(ps.structured_dot(X, b[:, None]))
    assert not results_of(new, SparseProduct)
    np.testing.assert_allclose(
        new.eval({b: value}, mode="FAST_COMPILE")[:, 0], X @ value
    )


def test_repeated_and_unsorted_entries_are_added_and_left_as_they_are():
    X = sp.csr_matrix(([1.0, 2, 3, 4], [2, 0, 2, 1], [0, 3, 3, 4, 4]), (4, 3))
    b = vector(3, "float32")
    compared(ps.dot(X, b), {b: [1, 10, 100]}, rtol=1e-6)
    assert list(X.indices) == [2, 0, 2, 1]


@pytest.mark.parametrize(
    "X", [rng.normal(size=(N, K)), rng.random((N, K)) < 0.4, LEVELS[:9]]
)
def test_a_full_or_small_design_stays(X):
    assert results_of(rewritten(pt.tanh(X @ vector(K))), Dot)


def test_coefficients_of_unknown_length_keep_their_check():
    b = pt.dvector("b")
    for X, dot in ((LEVELS, pt.dot), (sp.csr_matrix(LEVELS), ps.dot)):
        with pytest.raises((ValueError, AssertionError)):
            rewritten(dot(X, b)).eval({b: np.ones(K + 1)}, mode="FAST_COMPILE")


@pytest.mark.parametrize("dot", [pt.dot, ps.dot])
@pytest.mark.parametrize("X", [LEVELS, sp.random(N, 12, 0.1, rng=rng).toarray()])
def test_the_rules_on_data_still_compress_the_rows(X, dot):
    b, y = vector(X.shape[1]), rng.normal(size=N)
    cost = ((y - dot(X if dot is pt.dot else sp.csr_matrix(X), b)) ** 2).sum()
    new = compared(cost, {b: rng.normal(size=X.shape[1])})
    assert largest(new) < N / 2
    assert not results_of(new, SparseProduct)


def test_a_function_with_its_gradient_is_one_kernel_and_only_for_numba():
    b, X = vector(K), DESIGNS["spline"]
    gradient = pytensor.grad(pt.tanh(X @ b).sum(), b)
    with rewrites.enabled():
        fused = pytensor.function([b], gradient, mode="NUMBA")
        plain = pytensor.function([b], gradient, mode=pytensor.Mode("py", "fast_run"))
    [kernel] = fused.maker.fgraph.apply_nodes
    assert "Dot" not in op_names(kernel.op.fgraph)
    assert "AdvancedSubtensor" not in op_names(plain)
    value = rng.normal(size=K)
    np.testing.assert_allclose(fused(value), plain(value), rtol=1e-12)


def test_a_dense_column_among_windows_may_have_an_infinite_coefficient():
    b, value = vector(K + 1), np.insert(np.ones(K), 40, -np.inf)
    new = rewritten(pt.exp(np.insert(SPLINE, 40, 1, axis=1) @ b))
    assert not new.eval({b: value}, mode="FAST_COMPILE").any()
