import random

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert
from pytensor.tensor.special import xlogy

from rewrites.engine import journal
from rewrites.rules.data import cells
from tests.rewrites.rules.support import (
    compared,
    largest,
    rewritten,
    value_and_gradient,
    vector,
)

UNITS, TIMES = 30, 40
rng = np.random.default_rng(0)
Y, COUNT = rng.normal(size=(UNITS, TIMES)), rng.poisson(1, (UNITS, TIMES))
TIME, GROUP = np.linspace(0, 1, TIMES), rng.integers(-3, 3, UNITS)
a, b, g, s = vector(UNITS), vector(TIMES), vector(3), pt.dscalar()
whole = pt.matrix(shape=Y.shape)
POINT = {v: rng.uniform(0.5, 2, v.type.shape) for v in (a, b, g, s, whole)}


def fires(graph):
    with journal.recording() as events:
        new = compared(graph, POINT)
    is_fired = (
        e.rule == "sum_table_from_statistics" and not e.unproved for e in events
    )
    return any(is_fired), new


SHRINKS = {
    "a line for each unit": lambda: (((Y - a[:, None] * TIME - s) / s) ** 2).sum(),
    "counts by column": lambda: pt.gammaln(COUNT + b).sum(),
    "a sum of sums": lambda: pt.gammaln(COUNT + b).sum(1).sum(),
    "groups of units": lambda: pt.tanh(COUNT * g[GROUP][:, None]).sum(),
    "labels in the cells": lambda: (Y * g[COUNT % 3]).sum(),
    "three axes": lambda: pt.tanh(COUNT.reshape(10, 3, 40) * g[:, None]).sum(),
    "a broadcast": lambda: (Y * pt.alloc(b, UNITS, TIMES)).sum(),
    "xlogy": lambda: xlogy(COUNT, COUNT + b).sum(),
    "xlogy of a number": lambda: xlogy(COUNT + b, pt.alloc(s, *Y.shape)).sum(),
    "a switch on data": lambda: pt.switch(COUNT > 0, Y * b, pt.exp(b)).sum(),
}


@pytest.mark.parametrize("name", SHRINKS)
def test_the_cells_go(name):
    is_fired, new = fires(SHRINKS[name]())
    assert is_fired and largest(new) < Y.size / 4


STAYS = {
    "no two cells alike": lambda: pt.tanh(Y * b).sum(),
    "effects on both axes": lambda: ((Y - a[:, None] - b) ** 2).sum(),
    "a parameter for each cell": lambda: pt.tanh(COUNT * whole).sum(),
    "a sum over one axis": lambda: pt.gammaln(COUNT + b).sum(0),
    "no data": lambda: pt.tanh(a[:, None] * b).sum(),
}


@pytest.mark.parametrize("name", STAYS)
def test_the_table_stays(name):
    assert not fires(STAYS[name]())[0]


def test_a_table_past_the_limit_stays(monkeypatch):
    monkeypatch.setattr(cells.CELLS, "most", Y.size - 1)
    assert not fires(SHRINKS["counts by column"]())[0]


def test_a_mean_of_1e8_costs_no_accuracy():
    data, at = 1e8 + Y, 1e8 + POINT[b]
    new = rewritten(((data - b) ** 2).sum())
    expected = ((data.astype(np.longdouble) - at) ** 2).sum()
    assert largest(new) < Y.size / 4
    np.testing.assert_allclose(value_and_gradient(new, {b: at})[0], expected, 1e-12)


def test_an_assertion_still_raises():
    new = rewritten(Assert("too small")(pt.gammaln(COUNT + b), s > 1).sum())
    assert largest(new) < Y.size / 4
    with pytest.raises(AssertionError, match="too small"):
        new.eval({b: POINT[b], s: 0.5}, mode="FAST_COMPILE")


def random_table(choose, depth):
    if not depth:
        data = [Y, COUNT, COUNT.astype("int8"), TIME, GROUP[:, None], COUNT > 0]
        return choose([*map(pt.as_tensor, data), a[:, None], b, g[GROUP][:, None], s])
    x, y = (random_table(choose, choose(range(depth))) for _ in range(2))
    x = x.astype("float64")
    steps = [x + y, x - y, x * y, (x - y) ** 2, x / (1 + y**2), pt.tanh(x) * y]
    return choose([*steps, pt.switch(COUNT > 1, x, y), pt.gammaln(1 + x**2) + y])


def test_random_tables_keep_their_value_and_gradient():
    choosers = (random.Random(seed).choice for seed in range(25))
    tables = (random_table(choose, 3) * (COUNT + s) for choose in choosers)
    assert sum(fires(table.sum())[0] for table in tables) >= 5
