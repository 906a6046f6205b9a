"""The feature stays right as its graph changes, at any depth."""

import pickle

import pytensor.tensor as pt
from pytensor.graph import FunctionGraph

from rewrites.guard import After, is_guarded
from rewrites.guard.placement import place_guard
from shape_infer import eq, facts_of, shape_of


def test_shapes_follow_a_replacement():
    x, y = pt.vector("x", shape=(3,)), pt.vector("y", shape=(5,))
    n = pt.lscalar("n")
    middle = x[:n]
    out = pt.concatenate([pt.exp(middle), middle])
    fgraph = FunctionGraph([x, y, n], [out], clone=False)
    facts = facts_of(fgraph)
    assert not isinstance(facts.shape(out)[0], int)
    fgraph.replace(middle, y)
    assert facts.shape(out) == (10,)
    fgraph.replace(y, x[1:].astype("float64").repeat(3)[:5])
    assert facts.shape(out) == (10,)


def test_an_open_obligation_is_a_fact_only_while_a_guard_holds_it():
    x, y = pt.vectors("x", "y")
    fgraph = FunctionGraph([x, y], [x + y], clone=False)
    facts = facts_of(fgraph)

    def lengths_agree():
        return facts.proves(eq(facts.shape(x)[0], facts.shape(y)[0]))

    assert not lengths_agree()
    place_guard(fgraph, on_every_output=True)
    assert lengths_agree()
    assert not is_guarded(fgraph.clone())
    assert not is_guarded(pickle.loads(pickle.dumps(fgraph)))

    [anchor] = fgraph.outputs
    assert isinstance(anchor.owner.op, After)
    fgraph.replace(anchor, anchor.owner.inputs[0])
    assert not lengths_agree()
    assert not is_guarded(fgraph)


def test_depth_is_no_limit():
    out = x = pt.vector("x")
    for _ in range(1500):
        out = pt.exp(out[1:]) + 1
    [n] = shape_of(x)
    assert str(shape_of(out)[0]) == f"max({n} - 1500, 0)"


def test_a_size_that_explodes_becomes_a_fresh_one():
    out, y = pt.vectors("x", "y")
    for _ in range(60):
        out = pt.concatenate([pt.outer(out, out).ravel()[::2], y])
    assert len(str(shape_of(out)[0])) < 3000
