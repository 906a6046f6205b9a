import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.assumptions import assume
from pytensor.graph import FunctionGraph

import rewrites
from shape_infer.facts.matrices import Matrix
from tests.support import unrewritten

A, W = pt.matrix("A", shape=(8, 8)), pt.matrix("W", shape=(8, 2))
v, s = pt.vector("v", shape=(8,)), pt.scalar("s")
INPUTS = [A, W, v, s]
rng = np.random.default_rng(0)
VALUES = [rng.normal(size=x.type.shape) for x in INPUTS]
PATH = np.eye(8, k=1) + np.eye(8, k=-1)
SMALL = (TOP := W[:2]) @ TOP.T


def matrix_of(x):
    x = pt.as_tensor(x)
    return Matrix(x, FunctionGraph(INPUTS, [x], clone=False))


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (A, "has no known structure"),
        (A + A.T, "is symmetric"),
        (A - A.T, "has no known structure"),
        (pt.exp(v[:, None] + v), "is symmetric"),
        (pt.exp(v[:, None] + PATH), "has no known structure"),
        (pt.tril(A) @ pt.tril(A) / s, "is lower triangular"),
        (pt.tril(A).T, "is upper triangular"),
        (pt.tril(A) + s, "has no known structure"),
        (pt.exp(pt.tril(A)), "has no known structure"),
        (pt.triu(pt.tril(A)) + pt.diag(v), "is diagonal"),
        (pt.diag(v[1:], 1), "is upper triangular, banded (0 below, 1 above), sparse"),
        (s * PATH, "is symmetric, banded (1 below, 1 above), sparse"),
        (pt.dot(PATH, A * PATH), "is banded (2 below, 2 above)"),
        (pt.linalg.cholesky(3 * np.eye(8) + PATH), "is lower triangular, banded (1"),
        (A * np.eye(8)[::-1], "is sparse (at most 12.5% filled)"),
        (pt.stack([A, A]) * np.tri(8), "is lower triangular"),
        (W @ W.T + pt.diag(v), "is symmetric, of low rank plus a diagonal"),
        (pt.outer(v, v) - s * pt.eye(8), "is symmetric, of low rank"),
        (pt.dot(W * v[:2], W.T) + s, "is symmetric, of low rank"),
        (W @ SMALL @ W.T, "is symmetric, of low rank"),
        (W @ pt.diag(v[:2]) @ W.T, "is symmetric, of low rank"),
        (s * np.kron(np.diag([1, 3.0]), np.ones((4, 4))), "is symmetric, banded"),
        (pt.dot(W * v[:, None], W.T), "has no known structure"),
        (W @ A[:2, :2] @ W.T, "has no known structure"),
        (s * pt.linalg.kron(SMALL, A[:4, :4]) + pt.eye(8), "is a Kronecker product"),
        (pt.linalg.kron(SMALL, A[:4, :4]) + pt.diag(v), "has no known structure"),
    ],
)
def test_each_fact_is_found_and_is_true(x, words):
    matrix = matrix_of(x)
    assert str(matrix).startswith(words)

    def at(y):
        return unrewritten(INPUTS, y)(*VALUES)

    value, (below, above) = at(x), matrix.bandwidths
    i, j = np.nonzero(value)[-2:]
    assert (i - j).max() <= below and (j - i).max() <= above
    assert np.mean(value != 0) <= matrix.density
    assert np.allclose(value, value.mT) or not matrix.is_symmetric
    if matrix.low_rank:
        columns, scales, diagonal = at(list(matrix.low_rank))
        assert np.allclose(columns * scales @ columns.T + np.diag(diagonal), value)
    if matrix.kronecker:
        left, right, shift = at(list(matrix.kronecker))
        assert np.allclose(np.kron(left, right) + shift * np.eye(8), value)


def test_what_a_user_declares_counts():
    assert matrix_of(s * assume(A, lower_triangular=True)).is_lower
    assert matrix_of(pt.exp(assume(A, symmetric=True))).is_symmetric


def test_data_is_read_anew_in_each_compilation():
    data = np.tri(8)
    x = pt.constant(data)
    assert matrix_of(x).is_lower
    x.data[0, 7] = 1
    assert not matrix_of(x).is_lower


def test_a_vector_is_refused():
    with pytest.raises(TypeError, match="v is no matrix"):
        matrix_of(v)


def test_a_users_rule_and_explain_see_the_facts():
    @rewrites.rule(pattern=pt.matrix("x").T)
    def symmetric_transpose(x, facts):
        facts.require(facts.matrix(x).is_symmetric, "it is symmetric")
        return x

    try:
        text = str(rewrites.explain(pt.exp(A + A.T).T @ W))
    finally:
        rewrites.database.remove("symmetric_transpose")
    assert "symmetric_transpose" in text
    assert "is symmetric" in text
