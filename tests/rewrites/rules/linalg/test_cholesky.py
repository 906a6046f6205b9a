# ruff: noqa: E501

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest

from tests.rewrites.rules.linalg.support import (
    agreeing,
    assert_close,
    gaussian,
    ours,
    prepared,
    stock,
)
from tests.support import PYTHON, compiled, unrewritten

rng = np.random.default_rng(0)
N = 48
K, M = pt.matrix("K", shape=(N, N)), pt.matrix("M", shape=(3, N))
W, A, B = (pt.matrix(shape=shape) for shape in [(N, 2), (6, 6), (8, 8)])
b, d, s = pt.vector("b", shape=(N,)), pt.vector("d", shape=(N,)), pt.scalar("s")
VALUES = {x: rng.normal(size=x.type.shape) for x in (M, W, A, B, b)}
# Not symmetric: only the triangle that is read may count.
VALUES |= {K: rng.normal(size=(N, N)) + N * np.eye(N), d: rng.uniform(1, 2, N), s: 0.7}
L = pt.linalg.cholesky(K)
LEFT, RIGHT = A @ A.T + pt.eye(6), B @ B.T + pt.eye(8)


def at(cost, **changed):
    roots = pytensor.graph.traversal.explicit_graph_inputs([cost])
    return {x: changed.get(x.name, VALUES[x]) for x in roots}


def white(right, factor=L, **options):
    return pt.linalg.solve_triangular(factor, right, lower=True, **options)


DENSE, LOW_RANK = "density_in_closed_form", "low_rank_density"
KRONECKER, TIMES = "kronecker_density", "factor_times_vector"
RULES = {DENSE, LOW_RANK, KRONECKER, TIMES}
BLOCKS = np.kron(np.eye(6), np.ones((8, 8)))
# fmt: off
CASES = {
    "gaussian": (DENSE, lambda: pm.logp(pm.MvNormal.dist(b, K), M).sum()),
    "student": (DENSE, lambda: pm.logp(pm.MvStudentT.dist(3 + s, mu=b, scale=K), M).sum()),
    "mixture": (DENSE, lambda: pt.logsumexp(pm.logp(pm.MvNormal.dist(b, K), M))),
    "two uses": (DENSE, lambda: gaussian(K, b) + s * gaussian(K, M.reshape((3, 1, N)))),
    "columns": (DENSE, lambda: pt.tanh((white(M.T) ** 2 * b[:3]).sum(0) / N).sum()),
    "dot": (DENSE, lambda: white(b) @ white(b) + pt.log(pt.diag(L) ** 2).sum()),
    "upper": (DENSE, lambda: (white(b, pt.linalg.cholesky(K, lower=False).T) ** 2).sum()),
    "low rank": (LOW_RANK, lambda: gaussian(W @ W.T + pt.diag(d), M - b)),
    "scaled": (LOW_RANK, lambda: gaussian(s * ((W * d[:2]) @ W.T + pt.eye(N)), b)),
    "outer": (LOW_RANK, lambda: gaussian(pt.outer(b, b) + s + d * pt.eye(N), M)),
    "blocks": (LOW_RANK, lambda: gaussian(s * BLOCKS + pt.diag(d), b)),
    "negative": (LOW_RANK, lambda: gaussian(pt.diag(d) - W @ W.T / 200, b)),
    "kronecker": (KRONECKER, lambda: gaussian(pt.linalg.kron(LEFT, RIGHT), b)),
    "noisy": (KRONECKER, lambda: gaussian(2 * pt.linalg.kron(LEFT, RIGHT) + s * pt.eye(N), M)),
    "latent": (TIMES, lambda: pt.sin(L @ b).sum()),
    "latents": (TIMES, lambda: pt.sin(M @ L.T + L @ b).sum()),
    # These must take the dense way, or stock's.
    "not symmetric": (DENSE, lambda: gaussian(W @ W[::-1].T / 99 + pt.diag(d), b)),
    "lopsided factor": (DENSE, lambda: gaussian(pt.linalg.kron(LEFT, B + 20 * pt.eye(8)) + 99 * pt.eye(N), b)),
    "uneven noise": (DENSE, lambda: gaussian(pt.linalg.kron(LEFT, RIGHT) + pt.diag(d), b)),
    "weighted entries": (None, lambda: (white(b) ** 2 * d).sum()),
    "other axis": (None, lambda: pt.sin((white(M.T) ** 2).sum(1)).sum()),
    "some logarithms": (None, lambda: (white(b) ** 2).sum() + pt.log(pt.diag(L))[:3].sum()),
    "unit diagonal": (None, lambda: (white(b, unit_diagonal=True) ** 2).sum()),
    "other factor": (None, lambda: (white(b, L.T) ** 2).sum()),
    "transposed product": (None, lambda: pt.sin(L.T @ b).sum()),
    "rows from a density": (None, lambda: gaussian(K, b * (white(d) ** 2).sum())),
    "product of a product": (None, lambda: pt.sin(L @ pt.sin(L @ b)).sum()),
    "batch": (None, lambda: gaussian(K * d[:3, None, None], M)),
}
# fmt: on


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradient_are_stocks(name):
    rule, cost = CASES[name][0], CASES[name][1]()
    assert agreeing(cost, at(cost)) & RULES == {rule} - {None}


@pytest.mark.parametrize(
    ("name", "linker"),
    [("student", "numba"), ("latents", "jax"), ("low rank", "numba"), ("noisy", "jax")],
)
def test_backends_agree_and_reject_what_is_not_positive_definite(name, linker):
    cost = CASES[name][1]()
    point = at(cost)
    function, _ = ours(cost, list(point), linker)
    assert_close(function(*point.values()), stock(cost, list(point))(*point.values()))
    bad = at(cost, K=-VALUES[K], d=-VALUES[d], s=-1e4 if name == "noisy" else 0.7)
    try:
        assert not function(*bad.values())[0] > -np.inf
    except Exception as error:
        assert "posdef" in str(error)


@pytest.mark.parametrize("name", ["noisy"])
def test_jax_may_take_the_gradient_itself(name):
    import jax

    cost = CASES[name][1]()
    point = {x: np.eye(len(v)) if x in (A, B) else v for x, v in at(cost).items()}
    function = compiled(list(point), prepared(cost)[0], "jax").vm.jit_fn
    slopes = jax.grad(lambda values: function(*values)[0])(list(point.values()))
    assert_close(slopes, stock(cost, list(point))(*point.values())[1:])


@pytest.mark.parametrize("name", ["student", "low rank", "latent"])
def test_second_derivatives_are_stocks(name):
    cost = CASES[name][1]()
    point = at(cost)

    def curvatures(graph):
        slopes = zip(pt.grad(graph, list(point)), point.values(), strict=True)
        return pt.grad(sum((g * np.cos(v)).sum() for g, v in slopes), list(point))

    got = compiled(list(point), curvatures(prepared(cost)[0]), PYTHON)(*point.values())
    assert_close(got, unrewritten(list(point), curvatures(cost))(*point.values()), 1e-8)


@pytest.mark.parametrize("first", [0, -1e-3])
def test_woodbury_gives_way_where_a_diagonal_is_nearly_zero(first):
    cost = CASES["low rank"][1]()
    assert LOW_RANK in agreeing(cost, at(cost, d=np.r_[first, VALUES[d][1:]]), "numba")


def test_lengths_may_be_open_and_rows_absent():
    covariance, rows = pt.matrices("covariance", "rows")
    cost = gaussian(covariance, rows)
    function, fired = ours(cost, [covariance, rows], "numba")
    assert DENSE in fired
    for m, n in [(2, 40), (1, 1), (2, 0)]:
        values = VALUES[K][:n, :n], VALUES[M][:m, :n]
        assert_close(function(*values), stock(cost, [covariance, rows])(*values))
    assert function(np.eye(3), np.ones((0, 3)))[0] == 0
    with pytest.raises(ValueError):
        function(np.eye(3), np.ones((2, 4)))
