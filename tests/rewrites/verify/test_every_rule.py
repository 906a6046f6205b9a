"""Every rule of the database goes through `verify`, and must fire there.

A rule without a line in `EXAMPLES` gets random graphs. If it does not fire on those, add
a line: a function that returns a graph that it matches, or a tuple of such graphs.
"""

# ruff: noqa: E501

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.dist_math import check_parameters as checked

import rewrites
from rewrites.guard.ops import Check, anchored
from rewrites.guard.stretch import Stretch, SumTo
from rewrites.linalg.kronecker import KroneckerDensity
from tests.support import scan

N = 120
rng = np.random.default_rng(0)
GROUP, COUNT = rng.integers(0, 3, N), rng.poisson(1, N)
X, FLAG, TIMES = rng.normal(size=(N, 3)), rng.random(N) < 0.4, np.array([0.5, 1, 2])

x, y, z = pt.vectors("x", "y", "z")
a, b = (pt.vector(name, shape=(3,)) for name in "ab")
m, s = pt.matrix("m"), pt.scalar("s")
i, n = pt.lvector("i"), pt.lscalar("n")
one = pt.vector("one", shape=(1,))
GAPS = np.abs(np.arange(20.0)[:, None] - np.arange(20))


def density(covariance):
    factor, y = pt.linalg.cholesky(covariance), X[: covariance.type.shape[0], 0]
    white = pt.linalg.solve_triangular(factor, y, lower=True)
    return (white**2).sum() + pt.log(pt.diagonal(factor)).sum()


# fmt: off
EXAMPLES = {
    "unit_axes_of_alloc": lambda: pt.alloc(x, 1) + y,
    "simplest_shape": lambda: ((x + y).shape, m.T[1:, i].shape, pt.tile(x, n).shape[0]),
    "part_of_join": lambda: (pt.concatenate([x, y])[: x.size], pt.concatenate([a, x, b])[3:-3]),
    "settled_broadcast": lambda: (Stretch(0)(one, n), Stretch(0)(x, x.size), SumTo(1)(m, 1)),
    "decided_test": lambda: (pt.sigmoid(x) > 1, pt.exp(x + y) < 0),
    "needless_special_case": lambda: pt.switch(pt.eq(a, 1), 0, (a - 1) * TIMES),
    "all_of_scalars": lambda: pt.all([s > 0, n > 1, (x > 0).all()]),
    "check_before_broadcast": lambda: (pt.alloc(x > 0, 2, 3).all(), pt.alloc(s > 0, x.size + 1).any()),
    "check_only_for_nan": lambda: checked(x * y, pt.sigmoid(pt.log(x)) >= 0),
    "check_sum_for_nan": lambda: checked(-pt.softplus(pt.log(a)), pt.sigmoid(pt.log(a)) <= 1).sum(),
    "trust_checked_parameters": lambda: checked(pt.switch(s <= 0, -np.inf, pt.log(s) * x), s > 0),
    "log_of_exponentials": lambda: pt.log(TIMES * pt.exp(x) / pt.exp(y) ** 2),
    "power_of_exponentials": lambda: (TIMES / pt.exp(x)) ** pt.exp(s),
    "merge_exponentials": lambda: pt.exp(x) ** -0.5 * pt.sign(pt.exp(x)) * y,
    "square_of_exponential": lambda: ((TIMES / pt.exp(x)) ** 2, pt.sqr(TIMES / pt.exp(a))),
    "exponential_is_positive": lambda: pt.exp(-300 * x) > 0,
    "complement_of_complement": lambda: pt.log1mexp(pt.log1mexp(-pt.exp(x))),
    "difference_of_softpluses": lambda: (pt.softplus(x) - pt.softplus(-x), -pt.softplus(-x) - -pt.softplus(x)),
    "one_function_for_both_branches": lambda: pt.switch(y > 0.5, pt.softplus(-x), pt.softplus(z)),
    "log_of_cdf": lambda: (pt.log(pt.erfc(x)), pt.log(pt.sigmoid(x + 1) - pt.sigmoid(x))),
    "other_tail": lambda: pt.log1mexp(pt.switch(y > 0, pt.log(pt.gammainc(2, abs(x))), -1)),
    "difference_of_upper_tails": lambda: pt.log1mexp(-pt.softplus(x + 1) - -pt.softplus(x)),
    "log_of_decay": lambda: (pt.log(x * pt.exp(-y)), pt.log(pt.exp(x)[i])),
    "log_of_power_difference": lambda: (pt.log(x**s - x ** (s + y)), pt.log1p(-(x**s))),
    "compute_before_gather": lambda: pt.tanh(a[GROUP] * s + b[GROUP]),
    "count_instead_of_gather": lambda: a[GROUP].sum(),
    "compute_chosen_entry": lambda: pt.sigmoid(a - s * X[:, :1])[np.arange(N), GROUP],
    "logsumexp_by_columns": lambda: pt.logsumexp(a - (X[:, :1] - s) ** 2, 1),
    "fold_data": lambda: pt.sin(TIMES * pt.alloc(X[:, :1], N, 3)) @ b,
    "sum_from_statistics": lambda: (((X[:, 0] - a[GROUP]) ** 2).sum(), ((1 + FLAG) * (COUNT - X @ b) ** 2).sum()),
    "sum_from_moments": lambda: (((X - b) / a) ** 2).sum(),
    "sum_table_from_statistics": lambda: pt.gammaln(COUNT.reshape(-1, 3) % 2 + 1 + b).sum(),
    "indicators_as_index": lambda: np.eye(20)[np.arange(N) % 19] @ pt.tile(a, 7)[:20],
    "skip_zeros_of_design": lambda: pt.dot(np.eye(N, 40) + np.eye(N, 40, -7), pt.tile(a, 14)[:40]),
    "skip_zeros_in_kernels": lambda: pt.dot(pt.tile(a, 40), np.eye(N, 40) - np.eye(N, 40, 1)),
    "sum_distinct_rows": lambda: pt.tanh(COUNT[:, None] * b).sum(0),
    "split_rows_on_data": lambda: pt.tanh(pt.switch(FLAG, pt.erf(X @ b), pt.arctan(X @ a))).sum(),
    "check_distinct_rows": lambda: pt.all(pt.tanh(a[GROUP] * COUNT) < s),
    "tabulate_special_function": lambda: pt.gammaln(COUNT + s),
    "collapse_constant": lambda: (m + np.repeat(TIMES[:, None], 3, 1), m * np.tile(TIMES, (3, 1))),
    "collapse_written_constant": lambda: (m[1:].set(np.ones((2, 1)) * TIMES), x[i].inc([2.0, 2.0])),
    "expand_constant": lambda: pt.outer(a, b) + TIMES[:, None],
    "slope_at_repeated_eigenvalues": lambda: pt.grad((pt.linalg.eigh(k := pt.diag(3 * TIMES**2) + pt.tanh(pt.outer(a, b)) / 9)[1][0] ** 2) @ TIMES, k),
    "tabulate_distances": lambda: (u := X[:4, :1] * pt.tanh(s)) ** 2 - 2 * u * u.T + u.T**2,
    "distinct_entries": lambda: pt.sin(pt.exp(pt.tanh(s) * GAPS)),
    "one_triangle": lambda: pt.linalg.cholesky(pt.exp(-GAPS * (2 + pt.tanh(s)))),
    "low_rank_density": lambda: density((w := pt.tanh(a) * X[:48]) @ w.T + pt.eye(48)),
    "kronecker_density": lambda: density(pt.linalg.kron(pt.exp(-GAPS[:6, :6]), pt.exp(-GAPS[:8, :8] * (2 + pt.tanh(s))))),
    "dense_kronecker_for_jax": lambda: KroneckerDensity()(*[pt.eye(2) * (2 + pt.tanh(s))] * 2, pt.ones(()), pt.ones((1, 4)))[1],
    "density_in_closed_form": lambda: density(pt.tanh(pt.outer(a, b)) + 4 * np.eye(3)),
    "factor_times_vector": lambda: pt.linalg.cholesky(pt.exp(-GAPS * (2 + pt.tanh(s)))) @ X[:20, 0],
    "differentiable_overwrite": lambda: x[i].set(y),
    "differentiable_branches": lambda: pytensor.ifelse(s > 0, x[n] * s, x.sum()),
    "mask_as_positions": lambda: (m[np.array([True, False, True]), i], m[np.array([True, False]), [0, 0]].set(s)),
    "increment_of_full_rank": lambda: a[GROUP[:6].reshape(2, 3)].inc(x),
    "reciprocal_in_full_precision": lambda: pt.exp(pt.reciprocal(x + y)),
    "proved_check": lambda: anchored(x, [Check((), (), on_entry=False)()]),
    "nothing_to_wait_for": lambda: anchored(x, [pt.constant(True)]),
    "arange_of_negative_stop": lambda: pt.arange(n),
    "reshape_to_any_negative": lambda: m.reshape((n, 2)),
    "hide_unit_axes_from_scan": lambda: scan(lambda state, w: state * w, outputs_info=[x], non_sequences=[a[: pt.sign(y.size + 1)]], n_steps=2),
}
# fmt: on

OURS = [
    name
    for name, rule in rewrites.database.rules.items()
    if rule.function.__module__.startswith("rewrites.")
]


@pytest.mark.parametrize("name", OURS)
def test_the_rule_fires_and_changes_nothing(name):
    examples = EXAMPLES.get(name, tuple)()
    examples = examples if isinstance(examples, tuple) else (examples,)
    report = rewrites.verify(name, *examples, graphs=4, calls=24)
    assert report.graphs >= max(len(examples), 1), "it did not fire on each example"


def test_every_example_is_of_a_rule():
    assert not set(EXAMPLES) - set(OURS)
