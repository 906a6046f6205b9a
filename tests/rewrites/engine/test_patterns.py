"""What a pattern matches, and that each of our rules fires however a graph is spelled."""

import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.graph import FunctionGraph, Variable
from pytensor.graph.traversal import toposort

import rewrites
from rewrites.engine import journal
from rewrites.engine.matching import negated, squared
from rewrites.engine.patterns import Pattern
from rewrites.guard.placement import place_guard
from tests.rewrites.rules.support import rewritten
from tests.rewrites.verify.test_every_rule import EXAMPLES

x, y = pt.vectors("x", "y")
a, b = pt.fmatrices("a", "b")
k = pt.bvector("k")


@pytest.mark.parametrize(
    ("pattern", "graphs"),
    [
        (pt.eq(x, 1), [pt.eq(a, 1), pt.eq(1.0, a)]),
        (x > 0, [a > 0, pt.lt(0, a)]),
        (-x, [-a, -1 * a, a * -1]),
        (-1 * x, [-a]),
        (x**2, [pt.sqr(a), a**2, a * a]),
        (pt.exp(x) - 1, [pt.exp(a) - 1]),
        (x - pt.exp(y), [a - pt.exp(b), -pt.exp(b) + a, a + -1 * pt.exp(b)]),
        (pt.log(x.sum()), [pt.log(a.sum()), pt.log(a.sum((0, 1)))]),
        (x * pt.exp(pt.scalar("s")), [pt.exp(b) * a]),
    ],
)
def test_each_spelling_matches_in_any_rank_and_dtype(pattern, graphs):
    assert [Pattern(pattern).match(graph).get("x") for graph in graphs] == [a] * len(
        graphs
    )


@pytest.mark.parametrize(
    ("pattern", "graph"),
    [
        (x > 0, a < 0),
        (x > 0, a > 1),
        (x > 0, a > np.zeros((1, 3))),
        (x**2, a * b),
        (x**2, k**2.5),
        (-x, np.float64(-1) * k),
        (x - y, a + b),
        (x.sum(), a.sum(0)),
        (pt.exp(x) * x, pt.exp(a) * b),
    ],
)
def test_what_means_something_else_does_not_match(pattern, graph):
    assert not Pattern(pattern).match(graph)


def test_a_rule_that_declines_one_order_gets_the_other():
    assert [found["x"] for found in Pattern(x * y).matches((a * b).owner)] == [a, b]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [(x, "an expression of named inputs"), (pt.exp(pt.vector()), "need names")],
)
def test_a_bad_pattern_is_refused(pattern, message):
    with pytest.raises(TypeError, match=message):
        rewrites.rule(pattern=pattern)


def test_an_argument_that_the_pattern_lacks_is_named():
    with pytest.raises(
        TypeError, match="takes z, but its pattern gives only node, facts, x"
    ):
        rewrites.rule(pattern=pt.exp(x))(lambda z: z)


MIRRORED = {pt.lt: pt.gt, pt.gt: pt.lt, pt.le: pt.ge, pt.ge: pt.le}


def swapped(out, inputs):
    op = out.owner.op
    commutes = getattr(getattr(op, "scalar_op", None), "commutative", False)
    return MIRRORED.get(op, op)(*inputs[::-1]) if commutes or op in MIRRORED else None


def as_products(out, inputs):
    if not out.dtype.startswith("float"):
        return None
    if out.owner.op == pt.neg:
        return inputs[0] * -1
    return inputs[0] * inputs[0] if squared(out) is out.owner.inputs[0] else None


def as_powers(out, inputs):
    if (base := squared(out)) is not None and base is out.owner.inputs[0]:
        return pt.sqr(inputs[0]) if out.owner.op == pt.pow else inputs[0] ** 2
    if out.owner.op == pt.mul and (operand := negated(out)) is not None:
        return -inputs[out.owner.inputs.index(operand)]
    return None


def respelled(outputs, spell):
    new = {}
    for node in toposort(outputs):
        inputs = [new.get(v, v) for v in node.inputs]
        other = isinstance(node.op, pt.elemwise.Elemwise) and spell(node.out, inputs)
        if isinstance(other, Variable):
            new[node.out] = other
        elif inputs != node.inputs:
            copy = node.clone_with_new_inputs(inputs)
            new.update(zip(node.outputs, copy.outputs, strict=True))
    return [new.get(out, out) for out in outputs]


def fires(name, outputs):
    """Say whether a rule fires on its own, and whether it does among PyTensor's."""
    fgraph = FunctionGraph(outputs=outputs, copy_inputs=False)
    place_guard(fgraph, on_every_output=True)
    alone = rewrites.database.query(f"+{name}").apply(fgraph)
    if any(count for count, _ in alone.values()):
        return "alone"
    with journal.recording() as events:
        rewritten(outputs)
    return any(e.rule == name and not e.unproved for e in events) and "among others"


#: No user spells what this one matches: it is the graph that `Eigh.pullback` builds.
OF_STOCKS_OWN = {"slope_at_repeated_eigenvalues"}


@pytest.mark.parametrize("name", sorted(EXAMPLES.keys() - OF_STOCKS_OWN))
def test_the_rule_fires_on_each_respelling(name):
    examples = EXAMPLES[name]()
    for example in examples if isinstance(examples, tuple) else [examples]:
        outputs = example if isinstance(example, list) else [example]
        expected = fires(name, outputs)
        for spell in (swapped, as_products, as_powers):
            if (other := respelled(outputs, spell)) != outputs:
                assert fires(name, other) in (expected, "alone"), spell.__name__
