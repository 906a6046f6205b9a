"""Each family's shapes against the op's own result, and its obligations' verdicts."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import ifelse
from pytensor.graph import Apply, Op
from pytensor.tensor import fft, linalg, random, signal

import shape_infer
from shape_infer import ShapeError, Verdict, prove, shape_of
from tests.support import predicted, scan, unrewritten

_rng = np.random.default_rng(0)
VALUES = {
    "v": _rng.normal(size=5),
    "w": _rng.normal(size=3),
    "A": _rng.normal(size=(4, 5)),
    "B": _rng.normal(size=(5, 3)),
    "S": np.cov(_rng.normal(size=(4, 20))),
    "T": _rng.normal(size=(2, 4, 5)),
    "i": np.array([0, 2, 2]),
    "k": np.array(2),
}


def packed(function, *arguments):
    inputs = [argument.type() for argument in arguments]
    return OpFromGraph(inputs, [function(*inputs)])(*arguments)


def build(expression, static):
    inputs = {
        name: pt.tensor(
            name, dtype=v.dtype, shape=v.shape if static else [None] * v.ndim
        )
        for name, v in VALUES.items()
    }
    names = {"pt": pt, "np": np, "la": linalg, "fft": fft, "signal": signal}
    names |= {"random": random, "scan": scan, "packed": packed, "ifelse": ifelse}
    names["rng"] = random.shared_rng(seed=0)
    return list(inputs.values()), eval(expression, names | inputs)


FIXED_BY_SHAPES = [
    "pt.einsum('bij,jk->bki', T, B)",
    "pt.einsum('ii->i', S)",
    "pt.tensordot(T, A, axes=2)",
    "pt.pad(A, ((1, 0), (2, 3)), mode='edge')",
    "pt.pad(v, 3, mode='wrap')",
    "pt.roll(A, -3)",
    "pt.repeat(A, w.shape[0], axis=0)",
    "pt.repeat(w, np.array([1, 0, 4]))",
    "pt.tile(A, (2, 1, 3))",
    "pt.argsort(T, axis=1)[:, -2:]",
    "pt.searchsorted(pt.sort(v), A)",
    "pt.split(v, [2, v.shape[0] - 2], n_splits=2)[1]",
    "pt.join_dims(T, 1, 2)",
    "pt.split_dims(A, shape=(2, 2), axis=0)",
    "pt.eye(A.shape[0], B.shape[1])",
    "pt.unravel_index(i, A.shape)[1]",
    "pt.ravel_multi_index((i, i), A.shape)",
    "pt.choose(i, B)",
    "pt.permute_row_elements(B, pt.argsort(w))",
    "pt.fill_diagonal(S, 0)",
    "pt.bartlett(v.shape[0])",
    "signal.convolve1d(A, w, mode='valid')",
    "signal.convolve1d(w, v, mode='full')",
    "signal.convolve2d(A, B[:2], mode='valid')",
    "fft.irfft(fft.rfft(S))",
    "la.svd(A)[2]",
    "la.svd(T, full_matrices=False)[0]",
    "la.qr(B, mode='economic')[1]",
    "la.qr(B)[0]",
    "la.lu(A)[1]",
    "la.lu(B)[2]",
    "la.lu_factor(S)[1]",
    "la.lstsq(B, A.T, -1.0)[0]",
    "la.solve(S, T)",
    "la.solve_triangular(la.cholesky(S), A)",
    "la.eigh(S)[1]",
    "la.pinv(A)",
    "la.expm(S)",
    "la.kron(A, B)",
    "la.block_diag(A, B, S)",
    "la.tensorinv(S.reshape((2, 2, 4)))",
    "rng.normal(v, pt.exp(T))[1]",
    "rng.uniform(size=(v.shape[0] - 1, 2))[1]",
    "rng.multivariate_normal(A.T, S)[1]",
    "rng.permutation(A)[1]",
    "pt.vectorize(lambda x: x[1:], signature='(n)->(m)')(T)",
    "pt.vectorize(lambda x: x.reshape((x.shape[1], 2, -1)), signature='(m,n)->(a,b,c)')(T)",
    "scan(lambda row: row[1:] * 2, sequences=[A])",
    "scan(lambda row, total: total + row, sequences=[A], outputs_info=[v])",
    "packed(lambda a: pt.concatenate([a, a[1:]]), v)",
    "ifelse(v.shape[0] > 4, v, w)",
]
FIXED_BY_VALUES = [
    "v[v > 0]",
    "pt.nonzero(A > 0)[1]",
    "pt.unique(i)",
    "pt.unique(i, return_inverse=True, return_counts=True)[2]",
    "pt.repeat(w, i)",
    "pt.zeros((k, k + 1))",
    "scan(pt.tanh, outputs_info=[w], n_steps=k)",
    "ifelse(v.sum() > 0, v, w)",
]
INVALID = [
    "pt.einsum('ij,jk->ik', A, A)",
    "la.solve(S, B)",
    "la.solve(A, S)",
    "la.cholesky(A)",
    "la.det(T)",
    "la.eigh(A)[0]",
    "la.lstsq(A, B, -1.0)[0]",
    "pt.split(v, [2, 2], n_splits=2)[0]",
    "pt.repeat(v, i)",
    "pt.repeat(w, i - 1)",
    "pt.unravel_index(i + 18, A.shape)[0]",
    "pt.choose(i + 3, B)",
    "pt.specify_shape(v, (k,))",
    "pt.zeros(k - 3)",
    "v[::k - 2]",
    "signal.convolve1d(v[:k - 2], w)",
    "rng.normal(v, w)[1]",
    "rng.normal(v, size=(k,))[1]",
    "rng.multivariate_normal(v, S)[1]",
    "pt.vectorize(lambda x, j: x[j], signature='(n),()->()')(B.T, i + 3)",
    "scan(lambda row, u: row + u, sequences=[A], non_sequences=[w])",
    "scan(lambda row, state: row, sequences=[A], outputs_info=[w])",
    "scan(pt.add, outputs_info=[{'initial': w[:1], 'taps': [-2, -1]}], n_steps=5)",
    "packed(lambda a, b: a @ b, A, A)",
    "packed(lambda a, j: a[j + 1], w, i)",
]


@pytest.mark.parametrize("expression", FIXED_BY_SHAPES + FIXED_BY_VALUES)
def test_shape_is_that_of_the_result(expression):
    inputs, output = build(expression, static=False)
    arguments = list(VALUES.values())
    truth = unrewritten(inputs, output)(*arguments).shape
    assert predicted(inputs, output, arguments) == truth
    if expression in FIXED_BY_SHAPES:
        assert shape_of(build(expression, static=True)[1]) == truth


@pytest.mark.parametrize("expression", INVALID)
def test_an_obligation_fails(expression):
    inputs, output = build(expression, static=False)
    assert predicted(inputs, output, list(VALUES.values())) is None


def test_a_length_from_values_is_fresh_and_bounded():
    x = pt.vector("x")
    [n] = shape_of(x)
    for picked in (x[x > 0], pt.unique(x), x.nonzero()[0]):
        [m] = shape_of(picked)
        assert prove(m <= n) is Verdict.ALWAYS
        assert prove(shape_infer.eq(m, n)) is Verdict.UNKNOWN


def test_variables_of_one_name_have_different_sizes():
    assert shape_of(pt.vector("x")) != shape_of(pt.vector("x"))


def test_a_triangle_of_known_size_has_a_known_count():
    assert shape_of(pt.tril_indices(50)[0]) == (1275,)


def test_narrow_integers_that_may_wrap_round_are_not_sizes():
    n = pt.bscalar("n")
    assert predicted([n], pt.zeros(n + np.int8(100)), [np.int8(100)]) is None


def test_a_graph_with_no_valid_call_has_no_shape():
    x = pt.vector("x")
    with pytest.raises(ShapeError, match="has length"):
        shape_of(pt.concatenate([x, [1.0]]) + x)


class Twice(Op):
    __props__ = ()

    def make_node(self, x):
        return Apply(self, [x], [pt.vector()])

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.tile(inputs[0], 2)


def test_an_unknown_op_gets_its_own_infer_shape_or_else_fresh_sizes():
    class Knowing(Twice):
        def infer_shape(self, node, shapes):
            return [(2 * shapes[0][0],)]

    class Peeking(Twice):
        def infer_shape(self, node, shapes):
            return [(node.outputs[0].shape[0],)]

    x = shape_infer.tensor("x", ["n"])
    assert shape_of(Knowing()(x)) == (2 * shape_infer.Dim("n"),)
    for op in (Twice(), Peeking()):
        assert str(shape_of(op(x))[0]) == f"{type(op).__name__}(x).shape[0]"
