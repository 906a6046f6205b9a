"""Inferred shapes and obligations against NumPy, at ranks 0 to 5 with lengths 0 and 1."""

import random

import numpy as np
import pytensor.tensor as pt
import pytest

from tests.support import predicted

CASES = 150


class Case:
    """Draws inputs, each as a variable of unknown lengths and as its value."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.variables, self.values = [], []

    def shape(self, least=0, most=5):
        rank = self.rng.randint(least, most)
        return [self.rng.choice([0, 1, 1, 2, 2, 3, 3]) for _ in range(rank)]

    def near(self, shape):
        """Return the shape, now and then with a wrong length. That is never 1."""
        return [
            self.rng.choice([0, 2, 3]) if n != 1 and self.rng.random() < 0.07 else n
            for n in shape
        ]

    def input(self, value):
        """Lengths of 1 are static, so that both libraries broadcast alike."""
        value = np.asarray(value)
        static = [
            n if n == 1 or self.rng.random() < 0.2 * bool(n) else None
            for n in value.shape
        ]
        self.variables.append(pt.tensor(dtype=value.dtype, shape=static))
        self.values.append(value)
        return self.variables[-1], value

    def real(self, shape):
        return self.input(np.ones(shape))

    def integer(self, low, high, shape=()):
        values = [self.rng.randint(low, high) for _ in range(int(np.prod(shape)))]
        value = np.array(values, dtype=self.rng.choice(["int64", "int32"])).reshape(
            shape
        )
        return self.input(value) if self.rng.random() < 0.7 else (value, value)

    def partner(self, shape):
        shape = [self.rng.choice([n, n, 1]) for n in self.near(shape)]
        return shape[self.rng.randint(0, len(shape)) :]

    def index(self, shape, new_axes):
        entries, axis, block = [], 0, self.shape(1, 2)
        while axis < len(shape) and self.rng.random() < 0.85:
            n, kind = shape[axis], self.rng.choice(["slice", "scalar", "array", "mask"])
            if new_axes and self.rng.random() < 0.15:
                entries.append((None, None))
            elif kind == "slice":
                bounds = [
                    self.rng.choice([(None, None), self.integer(-4, 4)]) for _ in "ab"
                ]
                step = self.rng.choice([(None, None), self.integer(-2, 3)])
                entries.append(tuple(map(slice, *bounds, step)))
                axis += 1
            elif kind == "mask" and not any(np.ndim(e[1]) for e in entries):
                lengths = self.near(shape[axis : axis + self.rng.randint(1, 2)])
                mask = np.arange(np.prod(lengths)).reshape(lengths) % 3 != 1
                entries.append(self.input(mask))
                axis, block = axis + len(lengths), [int(mask.sum())]
            else:
                own = () if kind == "scalar" else self.partner(block) or block
                entries.append(self.integer(-n, n - (self.rng.random() < 0.9 < n), own))
                axis += 1
        return tuple(e[0] for e in entries), tuple(e[1] for e in entries)


def elementwise(c):
    shape = c.shape()
    return lambda xp, a, b, d: xp.where(a, b, d), [
        c.real(c.partner(shape)) for _ in "abc"
    ]


def read(c):
    shape = c.shape()
    return lambda xp, x, index: x[index], [c.real(shape), c.index(shape, new_axes=True)]


def write(c):
    shape = c.shape(1)
    x, index = c.real(shape), c.index(shape, new_axes=False)
    try:
        region = list(x[1][index[1]].shape)
    except (IndexError, ValueError):
        region = []
    method = c.rng.choice(["set", "inc"])

    def program(xp, x, index, y):
        if xp is pt:
            return getattr(x[index], method)(y)
        np.broadcast_to(y, x[index].shape)
        return x

    return program, [x, index, c.real(c.partner(region))]


def reduction(c):
    shape = c.shape()
    axes = tuple(k for k in range(len(shape)) if c.rng.random() < 0.5)
    name, keep = c.rng.choice(["sum", "prod", "max", "all"]), c.rng.random() < 0.3
    return lambda xp, x: getattr(x, name)(axis=axes, keepdims=keep), [c.real(shape)]


def dimshuffle(c):
    shape = c.shape(1)
    order = c.rng.sample(range(len(shape)), len(shape))
    return lambda xp, x: xp.squeeze(x.transpose(order), 0)[None], [c.real(shape)]


def alloc(c):
    shape = c.shape(1)
    lengths = [c.integer(n - (c.rng.random() < 0.1), n) for n in shape]
    return lambda xp, x, *ns: xp.broadcast_to(x, ns), [
        c.real(c.partner(shape)),
        *lengths,
    ]


def reshape(c):
    shape = c.shape()
    wanted = c.near(c.rng.sample(shape, len(shape))) or [1]
    if c.rng.random() < 0.5:
        wanted[c.rng.randrange(len(wanted))] = -1
    return lambda xp, x, *ns: x.reshape(ns), [
        c.real(shape),
        *(c.integer(n, n) for n in wanted),
    ]


def join(c):
    shape = c.shape(1)
    axis = c.rng.randrange(-len(shape), len(shape))
    parts = [c.near(shape) for _ in range(c.rng.randint(1, 3))]
    for part in parts:
        part[axis] = c.rng.randint(0, 3)
    return lambda xp, *xs: xp.concatenate(xs, axis), list(map(c.real, parts))


def product(c):
    batch, (m, k, n) = c.shape(0, 3), c.shape(3, 3)
    a, b = [*c.partner(batch), m, k], [*c.partner(batch), *c.near([k]), n]
    return lambda xp, a, b: a @ b, [c.real(a), c.real(b[: len(b) - (len(b) == 2 > n)])]


def arange(c):
    bounds = [c.integer(-4, 4), c.integer(-4, 4), c.integer(-2, 3)]
    return lambda xp, *bounds: xp.arange(*bounds), bounds


def shape_vector(c):
    def program(xp, x, y):
        both = xp.concatenate([xp.stack(list(x.shape)), xp.stack(list(y.shape))])
        return xp.zeros((both[0] + both[-1], both.max(), both[1:].prod() // 2))

    return program, [c.real(c.shape(1, 3)), c.real(c.shape(1, 3))]


def diagonal(c):
    shape = c.shape(2)
    arguments = c.rng.randint(-3, 3), *c.rng.sample(range(len(shape)), 2)
    return lambda xp, x: xp.diagonal(x, *arguments), [c.real(shape)]


@pytest.mark.parametrize(
    "family",
    [
        elementwise,
        read,
        write,
        reduction,
        dimshuffle,
        alloc,
        reshape,
        join,
        product,
        arange,
        shape_vector,
        diagonal,
    ],
)
def test_shape_and_validity_agree_with_numpy(family):
    outcomes = set()
    for seed in range(CASES * (3 if family in (read, write) else 1)):
        case = Case(f"{family.__name__} {seed}")
        program, pairs = family(case)
        symbolic, concrete = zip(*pairs, strict=True)
        try:
            expected = np.shape(program(np, *concrete))
        except (IndexError, ValueError, ZeroDivisionError):
            expected = None
        try:
            output = pt.as_tensor(program(pt, *symbolic))
        except (IndexError, ValueError, TypeError, ZeroDivisionError, OverflowError):
            continue  # PyTensor does not build it, so there is nothing to infer.
        actual = predicted(case.variables, output, case.values)
        assert actual == expected, f"seed {seed}: {concrete}"
        outcomes.add(expected is None)
    assert outcomes == {True, False} or family in (shape_vector, diagonal)
