"""Seeded programs of every fusible op, on lengths around each threshold."""

import numpy as np
import pytensor.tensor as pt
import pytest

from rewrites.backends.numba import machine
from rewrites.kernels.codegen import parts

LENGTHS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 8, 9, 17, 33, 70]
MAX_SIZE = 20_000


class Program:
    """Variables are held with their shape in the call, which their type may not show."""

    def __init__(self, seed, steps=14):
        self.rng = np.random.default_rng(seed)
        self.inputs, self.arguments = [], []
        self.pool = [self.leaf(self.shape())]
        self.moves = [getattr(self, n) for n in dir(self) if n.startswith("move_")]
        while len(self.pool) < steps:
            recent = self.pool[-3:] if self.rng.random() < 0.7 else self.pool
            made = self.pick(self.moves)(*self.pick(recent))
            if made and np.prod(made[1]) <= MAX_SIZE and len(made[1]) <= 4:
                self.pool.append((self.broadcastable(*made), tuple(made[1])))
        self.outputs = [x for x, _ in self.pool[1:-1] if self.rng.random() < 0.4]
        self.outputs.append(self.pool[-1][0])

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def shape(self, most=3):
        return tuple(self.pick(LENGTHS) for _ in range(self.rng.integers(most + 1)))

    def broadcastable(self, x, shape):
        ones = [i for i, n in enumerate(shape) if n == 1 and x.type.shape[i] != 1]
        return pt.specify_broadcastable(x, *ones)

    def given(self, value):
        if self.rng.random() < 0.3:
            return pt.constant(value)
        static = [n if n == 1 or self.rng.random() < 0.6 else None for n in value.shape]
        self.inputs.append(pt.tensor(dtype=value.dtype.name, shape=static))
        backwards = np.flip(np.flip(value).copy()) if value.ndim else value
        self.arguments.append(self.pick([value, value.T.copy().T, backwards]))
        return self.inputs[-1]

    def leaf(self, shape):
        return self.given(self.rng.normal(size=shape)), shape

    def like(self, shape):
        """A variable that broadcasts to the shape."""
        if self.rng.random() < 0.6 and (
            same := [x for x, s in self.pool if s == shape]
        ):
            return self.pick(same)
        shape = tuple(1 if self.rng.random() < 0.3 else n for n in shape)
        return pt.tanh(self.leaf(shape[self.rng.integers(len(shape) + 1) // 2 :])[0])

    def basic_index(self, shape):
        def bound(n):
            value = self.rng.integers(-n - 2, n + 3)
            return self.pick([(None, None), (value, value), (None, value)])[1]

        index = [
            self.rng.integers(-n, n)
            if n and self.rng.random() < 0.25
            else slice(bound(n), bound(n), self.pick([None, None, -1, 2, -3]))
            if self.rng.random() < 0.6
            else slice(None)
            for n in shape
        ]

        def symbolic(value):
            hide = value is not None and self.rng.random() < 0.25
            return self.given(np.array(value)) if hide else value

        return tuple(index), tuple(
            slice(symbolic(i.start), symbolic(i.stop), i.step)
            if isinstance(i, slice)
            else symbolic(i)
            for i in index
        )

    def array_index(self, shape, rank):
        group, index = self.shape(rank) or (5,), []
        for n in shape:
            if n and self.rng.random() < 0.6:
                dtype = self.pick(["int64", "int32", "int8", "uint8"])
                low, high = (0 if dtype == "uint8" else -min(n, 100)), min(n, 100)
                is_count = group == (n,) and self.rng.random() < 0.7
                values = (
                    np.arange(n) if is_count else self.rng.integers(low, high, group)
                )
                index.append(values if is_count else values.astype(dtype))
            else:
                index.append(self.pick([slice(None), slice(None), slice(1, None)]))
        symbolic = [i if isinstance(i, slice) else self.given(i) for i in index]
        return tuple(index), tuple(symbolic)

    def move_unary(self, x, shape):
        return self.pick([pt.tanh, pt.sigmoid, pt.softplus, pt.sin, pt.neg])(x), shape

    def move_binary(self, x, shape):
        return self.pick([pt.add, pt.mul, pt.sub, pt.maximum])(
            x, self.like(shape)
        ), shape

    def move_switch(self, x, shape):
        condition = self.like(self.pick([shape, ()])) > 0.123
        return pt.switch(condition, x, self.like(shape)), shape

    def move_outer(self, x, shape):
        n = self.pick(LENGTHS)
        return x[..., None] * self.leaf((n,))[0], (*shape, n)

    def move_reduce(self, x, shape):
        axes = tuple(i for i in range(len(shape)) if self.rng.random() < 0.6)
        ops = [pt.sum, pt.sum, lambda x, axis: pt.tanh(x).prod(axis)]
        ops += [lambda x, axis: (x > 0.123).any(axis).astype("float64")]
        ops += [pt.max, pt.min] * all(shape)
        return self.pick(ops)(x, axis=axes), np.zeros(shape).sum(axes).shape

    def move_cumsum(self, x, shape):
        return (x.cumsum(0), shape) if shape else None

    def move_diagonal(self, x, shape):
        offset = self.pick([0, 0, 1, -2])
        if len(shape) < 2:
            return None
        return x.diagonal(offset, -1, 0), np.zeros(shape).diagonal(offset, -1, 0).shape

    def move_transpose(self, x, shape):
        order = self.rng.permutation(len(shape)).tolist()
        return x.dimshuffle(order), [shape[i] for i in order]

    def move_reshape(self, x, shape):
        new = self.pick([(int(np.prod(shape)),), shape[::-1], (1, *shape)])
        wanted = (-1, *new[1:]) if all(new) and new and self.rng.random() < 0.5 else new
        return (x.reshape(wanted), new) if new else None

    def move_alloc(self, x, shape):
        n = self.pick(LENGTHS)
        return pt.alloc(x, self.given(np.array(n)), *x.shape), (n, *shape)

    def move_join(self, x, shape):
        if not shape:
            return pt.stack([x, self.like(()), x]), (3,)
        axis, n = self.rng.integers(len(shape)), self.pick(LENGTHS)
        other, _ = self.leaf((*shape[:axis], n, *shape[axis + 1 :]))
        joined = (*shape[:axis], shape[axis] + n, *shape[axis + 1 :])
        return pt.join(int(axis), *self.pick([(x, other), (other, x)])), joined

    def move_slice(self, x, shape):
        index, symbolic = self.basic_index(shape)
        return x[symbolic], np.zeros(shape)[index].shape

    def move_gather(self, x, shape):
        index, symbolic = self.array_index(shape, 2)
        return x[symbolic], np.zeros(shape)[index].shape

    def move_update(self, x, shape):
        is_set = self.rng.random() < 0.4
        if self.rng.random() < 0.5:
            index, symbolic = self.basic_index(shape)
        else:
            index, symbolic = self.array_index(shape, 1 if is_set else 2)
        part = x[symbolic]
        if part is x or np.zeros(shape)[index].size > MAX_SIZE:
            return None
        # `np.add.at` misreads a y that it has to broadcast.
        y = self.like(np.zeros(shape)[index].shape) + pt.zeros(part.shape)
        return pt.inc_subtensor(part, y, set_instead_of_inc=is_set), shape

    def move_dot(self, x, shape):
        if len(shape) == 3 and x.type.shape[-1] in range(5):
            n = self.pick(LENGTHS)
            return x @ self.leaf((self.pick([shape[0], 1]), shape[2], n))[0], (
                *shape[:2],
                n,
            )
        if len(shape) != 2:
            return None
        n = self.pick(LENGTHS)
        if self.rng.random() < 0.5:
            return pt.dot(x, self.leaf((shape[1], n))[0]), (shape[0], n)
        return pt.dot(self.leaf((shape[0], n))[0].T, x), (n, shape[1])


@pytest.mark.parametrize("seed", range(20))
def test_agrees_with_python(compare, seed):
    program = Program(seed)
    compare(program.inputs, program.outputs, program.arguments)


@pytest.mark.parametrize("seed", range(20, 28))
def test_on_narrower_vectors_and_in_many_parts(compare, monkeypatch, seed):
    monkeypatch.setattr(machine.Target, "lanes", 4)
    monkeypatch.setattr(parts, "PART_SIZE", 10)
    test_agrees_with_python(compare, seed)
