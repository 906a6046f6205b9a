"""Graphs that a Python loop builds cost work in proportion to their steps."""

from collections import Counter

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph import clone_replace
from pytensor.graph.rewriting.basic import EquilibriumGraphRewriter
from pytensor.graph.traversal import applys_between
from pytensor.tensor.rewriting import math

import rewrites
from tests.support import compiled, unrewritten

point = pt.tensor("point", shape=(3,))


def epidemic(steps):
    values = rate, recovery, ill = pt.dscalars(3)
    well, cost = 990.0, 0
    for _ in range(steps):
        new = rate * well * ill / 1000
        well, ill = well - new, ill + new - recovery * ill
        cost += pt.log(new)
    slopes = pt.concatenate([slope[None] for slope in pt.grad(cost, values)])
    return clone_replace([cost, slopes], dict(zip(values, point, strict=True)))


def test_the_work_grows_with_the_steps_and_no_faster(monkeypatch):
    work = Counter()

    def counted(function, name):
        return lambda *args, **kwargs: work.update([name]) or function(*args, **kwargs)

    monkeypatch.setattr(
        math, "distribute_greedy", counted(math.distribute_greedy, "tries")
    )
    visit = counted(EquilibriumGraphRewriter.process_node, "visits")
    monkeypatch.setattr(EquilibriumGraphRewriter, "process_node", visit)
    totals = []
    for steps in (14, 28):
        work.clear()
        outputs, at = epidemic(steps), [0.4, 0.2, 5]
        function = compiled([point], outputs, linker="numba")
        totals.append([work["tries"], work["visits"]])
        for got, wanted in zip(
            function(at), unrewritten([point], outputs)(at), strict=True
        ):
            np.testing.assert_allclose(got, wanted, 1e-10)
    assert (np.divide(*totals[::-1]) < 2.3).all()


def test_a_value_that_is_added_twice_in_each_step():
    x = point[0]
    for _ in range(40):
        x = x + x
    assert compiled([point], x)(np.ones(3)) == 2**40


def test_pymc_writes_no_running_sum_out():
    def longest_sum():
        nodes = applys_between([], [model.logp()])
        return max(len(node.inputs) for node in nodes if node.op == pt.add)

    with pm.Model() as model:
        states = [pm.Normal("start")]
        for _ in range(30):
            states.append(states[-1] + pt.tanh(states[-1]))
        pm.Normal("seen", pt.stack(states), observed=np.zeros(31))
    with rewrites.enabled():
        assert longest_sum() < 20
    assert longest_sum() == 31


def test_a_long_sum_that_nothing_else_uses_still_cancels():
    x, terms = pt.dscalar("x"), pt.dscalars(20)
    product = sum(term / x for term in terms) * x
    assert compiled([x, *terms], product)(0, *range(20)) == 190
