"""Random graphs over rows of constant data, before and after all the rules."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert

from tests.rewrites.rules.support import compared, rewritten, value_and_gradient

N, K = 72, 3


class RandomRows:
    def __init__(self, seed, is_extreme=False):
        self.is_extreme = is_extreme
        self.rng = rng = np.random.default_rng(seed)
        static = rng.random() < 0.7
        shapes = [(), (4,), (K,), (4, K), (K, K), (N,)]
        self.inputs = [
            pt.tensor(shape=shape if static else [None] * len(shape))
            for shape in shapes
        ]
        self.point = {
            x: rng.normal(size=shape)
            for x, shape in zip(self.inputs, shapes, strict=True)
        }
        self.made = {1: [], 2: []}

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def data(self, *shape):
        values = self.rng.normal(size=shape)
        rare = np.arange(values.size).reshape(shape) == 5
        far, sparse = 1e6 + values, np.where(values > 0, values, 0)
        if self.is_extreme and self.rng.random() < 0.5:
            return pt.constant(self.pick(far, sparse, np.where(rare, -np.inf, values)))
        return pt.constant(
            self.pick(
                values, np.sign(values), 1.0 * rare, np.full(shape, 2.0), abs(values)
            )
        )

    def index(self):
        low, high = self.pick((0, 4), (0, 3), (-4, 4), (2, 3))
        return self.rng.integers(low, high, N).astype(self.pick("int8", "int64"))

    def mask(self):
        return self.pick(self.rng.random(N) < 0.5, np.arange(N) == 3, np.arange(N) != 3)

    def rows(self, rank, depth):
        if self.made[rank] and self.rng.random() < 0.15:
            return self.pick(*self.made[rank])
        if depth <= 0:
            x = self.leaf(rank)()
        elif self.rng.random() < 0.3:
            x = (self.to_vector if rank == 1 else self.to_matrix)(depth - 1)()
        else:
            x = self.elementwise(rank, depth - 1)
        self.made[rank].append(x)
        return x

    def leaf(self, rank):
        s, a, b, table, square, free = self.inputs
        if rank == 1:
            return self.pick(
                lambda: self.data(N),
                lambda: self.data(N).astype("int8") * s,
                lambda: self.data(N) - s,
                lambda: a[self.index()],
                lambda: table[self.index(), self.index() % K],
                lambda: self.data(N, K) @ b,
                lambda: b @ self.data(K, N),
                lambda: pt.alloc(s, N),
                lambda: self.pick(free, a[self.index()], a[self.index()]),
            )
        return self.pick(
            lambda: self.data(N, K) - b,
            lambda: self.data(N, 1) * b,
            lambda: table[self.index()],
            lambda: self.data(N, K) @ square,
            lambda: (square @ self.data(K, N)).T,
            lambda: pt.alloc(b, N, K),
        )

    def elementwise(self, rank, depth):
        s = self.inputs[0]
        x, y = self.rows(rank, depth), self.rows(rank, self.rng.integers(depth + 1))
        mask = self.mask().reshape(N, *[1] * (rank - 1))
        positive = pt.exp(pt.tanh(y))
        return self.pick(
            *(x + y, x - y, x * y, (x - y) ** 2, x**2 / pt.exp(s), -x, x * s),
            *(x / positive, (x / positive) ** 2, positive ** pt.exp(s)),
            *(pt.log(2 * positive**3), pt.softplus(x), pt.gammaln(1 + x**2)),
            *(pt.switch(mask, x, y), pt.switch(s > 0, x, y), pt.switch(x > 0.1, x, y)),
            pt.switch(mask, pt.softplus(x), pt.softplus(-x)),
            Assert()(x, pt.all(pt.sigmoid(y) < 2)),
        )

    def to_vector(self, depth):
        x = self.rows(2, depth)
        return self.pick(
            lambda: x.sum(1),
            lambda: x[:, self.pick(0, -1)],
            lambda: x @ self.inputs[2],
            lambda: pt.logsumexp(x, 1),
            lambda: x[np.arange(N), self.index() % K],
        )

    def to_matrix(self, depth):
        x, v = self.rows(2, depth), self.rows(1, depth)
        return self.pick(
            lambda: x * v[:, None],
            lambda: x[:, ::-1],
            lambda: x[::-1],
            lambda: pt.concatenate([v[:, None], x[:, 1:]], 1),
            lambda: pt.special.log_softmax(x, axis=self.pick(0, 1, 1)),
        )


@pytest.mark.parametrize("seed", range(30))
def test_value_and_gradient_stay(seed):
    random = RandomRows(seed)
    rows = random.rows(random.pick(1, 1, 2), random.pick(1, 2, 3))
    compared(rows.sum(random.pick(None, 0)) + random.inputs[0], random.point, rtol=1e-8)


@pytest.mark.parametrize("seed", range(20))
def test_what_was_finite_stays_with_zeros_ties_infinities_and_offsets(seed):
    random = RandomRows(1000 + seed, is_extreme=True)
    cost = random.rows(random.pick(1, 1, 2), random.pick(1, 2)).sum() + random.inputs[0]
    point = {x: random.pick(v, np.round(v), 1e6 + v) for x, v in random.point.items()}
    nearby = {x: v * (1 + 4e-16) for x, v in point.items()}
    old, moved = (value_and_gradient(cost, each) for each in (point, nearby))
    new = value_and_gradient(rewritten(cost), point)
    assert np.isfinite(new[0]) or not np.isfinite(old[0])
    for expected, other, got in zip(old, moved, new, strict=True):
        if (finite := np.isfinite(expected + other + old[0])).any():
            noise = np.abs(other[finite] - expected[finite]).max()
            scale = np.abs(expected[finite]).max()
            allowed = 1e-8 * (1 + scale) + 100 * noise
            np.testing.assert_allclose(got[finite], expected[finite], 0, allowed)
