import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import rewrites
from tests.rewrites.rules.linalg.support import assert_close
from tests.support import PYTHON, compiled, unrewritten

rng = np.random.default_rng(0)
A, B = pt.matrices("A", "B")
Y, Q = rng.normal(size=5), np.linalg.qr(rng.normal(size=(5, 5)))[0]


def with_values(*values):
    return Q * values @ Q.T


def symmetric(x, lower=True):
    half = pt.tril(x, -1) if lower else pt.triu(x, 1)
    return half + half.mT + x * np.eye(5)


def by_eigh(*matrices, lower=True):
    w, v = pt.linalg.eigh(*matrices, lower=lower)
    return ((Y @ v) ** 2 / (w + 0.1)).sum() + pt.log(w + 0.1).sum()


def by_solve(a, b=np.eye(5), lower=True):  # noqa: B008
    a, b = symmetric(a, lower), symmetric(b, lower)
    whole = a + 0.1 * b
    log_det = pt.log(pt.linalg.det(whole) / pt.linalg.det(b))
    return (Y * pt.linalg.solve(whole, Y, b_ndim=1)).sum() + log_det.sum()


def slopes(cost, inputs, linker=PYTHON):
    return compiled(inputs, pt.grad(cost, inputs), linker)


@pytest.mark.parametrize(("lower", "linker"), [(False, "numba"), (True, "jax")])
def test_the_slope_is_right_at_any_gap(lower, linker):
    got = slopes(by_eigh(A, lower=lower), [A], linker)
    expected = unrewritten([A], pt.grad(by_solve(A, lower=lower), [A]))
    for gap in [0, *10.0 ** np.arange(-16, 1)]:
        a = with_values(0, gap, 1, 1 + gap, 1 + 2 * gap)
        assert_close(got(a), expected(a), 1e-6 if 1e-11 < gap < 1e-5 else 1e-9)
    assert_close(got(np.eye(5)), expected(np.eye(5)), 1e-12)


def test_stock_needs_it():
    a = with_values(1, 1, 1, 2, 3)
    got, expected = (unrewritten([A], pt.grad(f(A), A))(a) for f in (by_eigh, by_solve))
    assert not np.allclose(got, expected, 0.01)


def test_a_batch_and_a_generalised_problem():
    batch = pt.tensor3("batch")
    b = with_values(1, 2, 3, 4, 5)
    cases = [
        ([batch], [np.stack([with_values(1, 1, 1, 2, 2), b])]),
        ([A, B], [with_values(2, 4, 6, 1, 1), b]),
    ]
    for inputs, values in cases:
        expected = unrewritten(inputs, pt.grad(by_solve(*inputs), inputs))
        assert_close(slopes(by_eigh(*inputs), inputs)(*values), expected(*values))


def test_a_function_of_single_eigenvectors_keeps_its_steep_slope():
    cost = (pt.linalg.eigh(A)[1][:, 0] @ Y) ** 2
    got, expected = slopes(cost, [A]), unrewritten([A], pt.grad(cost, [A]))
    for gap in (1e-10, 1e-5, 0.5):
        a = with_values(1, 1 + gap, 2, 3, 4)
        assert_close(got(a), expected(a))
    # The eigenvalues that repeat are not the one that it reads.
    a = np.diag([1.0, 2, 2, 2, 3])
    assert_close(got(a), expected(a + np.diag([0, 0, 1, 2, 0]) * 1e-12))


def test_a_kronecker_process_has_the_slope_of_its_dense_twin():
    grids = [np.linspace(0, 3, n)[:, None] for n in (9, 5)]
    y, gradients = rng.normal(size=45), []
    for is_dense in (False, True):
        with pm.Model() as model:
            a, b, noise = (pm.HalfNormal(name) for name in ("a", "b", "noise"))
            parts = [pm.gp.cov.ExpQuad(1, 3 * a), pm.gp.cov.Cosine(1, b)]
            if is_dense:
                whole = pt.linalg.kron(parts[0](grids[0]), parts[1](grids[1]))
                pm.MvNormal("y", cov=whole + noise**2 * pt.eye(45), observed=y)
            else:
                pm.gp.MarginalKron(cov_funcs=parts).marginal_likelihood(
                    "y", grids, y, noise
                )
        with rewrites.enabled():
            gradients.append(
                model.compile_dlogp()(dict.fromkeys(model.initial_point(), 0.2))
            )
    assert_close(gradients[:1], gradients[1:], 1e-7)
