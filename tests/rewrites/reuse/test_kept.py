"""A kept result is given only for a graph that computes the same."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from pytensor.tensor.math import Argmax

import rewrites
from rewrites.reuse.kept import Kept
from rewrites.reuse.key import MAX_CONSTANT_BYTES, graph_key
from tests.support import scan


def key_of(function, x=None):
    x = pt.vector() if x is None else x
    return graph_key([x], [function(x)])


def in_a_scan(weights):
    return lambda x: scan(lambda entry: (entry * weights).sum(), sequences=[x])


def test_keys_tell_graphs_apart_but_not_names():
    functions = [
        lambda x: x + 0.0,
        lambda x: x + np.float64(-0.0),
        lambda x: x - 0.0,
        lambda x: 0.0 - x,
        lambda x: x + np.arange(3.0),
        lambda x: x + np.arange(3),
        lambda x: x + np.arange(3.0)[:, None],
        lambda x: x[1:],
        lambda x: x[:1],
        in_a_scan(np.ones(2)),
        in_a_scan(np.arange(2.0)),
    ]
    keys = [key_of(function) for function in functions]
    keys.append(key_of(functions[0], pt.vector(shape=(3,))))
    assert len(set(keys) - {None}) == len(keys)
    assert [key_of(function, pt.vector("y")) for function in functions] == keys[:-1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + pytensor.shared(1.0),
        lambda x: x + np.ones(MAX_CONSTANT_BYTES // 8 + 1),
        wrap_py([pt.dvector], [pt.dvector])(np.cumsum),
    ],
)
def test_graphs_without_a_key(function):
    assert key_of(function) is None


def get(kept, function):
    x = pt.vector()
    return kept.get([x], [function(x)], object)


@pytest.mark.parametrize("use", [in_a_scan, lambda weights: lambda x: x * weights])
def test_an_array_that_is_changed_in_place(use):
    kept, weights = Kept(4), np.arange(3.0)
    first = get(kept, use(weights))
    assert get(kept, use(weights)) is first
    weights += 1
    assert get(kept, use(weights)) is not first


def test_an_entry_whose_own_constant_has_changed():
    kept, weights = Kept(4), np.arange(3.0)
    first = get(kept, lambda x: x * weights)
    weights += 1
    assert get(kept, lambda x: x * np.arange(3.0)) is not first


def test_other_rules_or_settings():
    kept = Kept(4)
    first = get(kept, pt.exp)
    with pytensor.config.change_flags(numba__fastmath=False):
        assert get(kept, pt.exp) is not first
    with rewrites.enabled():
        assert get(kept, pt.exp) is not first

    @rewrites.rule(Argmax)
    def never(node, facts):
        return None

    try:
        assert get(kept, pt.exp) is not first
    finally:
        rewrites.database.remove("never")
    assert get(kept, pt.exp) is first


def test_the_least_recent_goes():
    kept = Kept(2)
    exp, log = get(kept, pt.exp), get(kept, pt.log)
    get(kept, pt.exp), get(kept, pt.sin)
    assert get(kept, pt.exp) is exp
    assert get(kept, pt.log) is not log
