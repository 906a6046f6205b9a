import subprocess
import sys

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import optdb
from pytensor.gradient import disconnected_grad
from pytensor.graph import Constant
from pytensor.graph.rewriting.basic import (
    MergeOptimizer,
    PatternNodeRewriter,
    node_rewriter,
)
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.rewriting.math import local_mul_canonizer
from pytensor.tensor.shape import Shape

import rewrites
from rewrites import VerificationError, verify
from rewrites.engine.patterns import Pattern
from rewrites.engine.rule import Rule

x, y = pt.vectors("x", "y")


def failure(*args, **kwargs):
    with pytest.raises(VerificationError) as caught:
        verify(*args, **kwargs)
    return caught.value


def shapes(error):
    return sorted(value.shape for value in error.arguments)


def expand_on_the_wrong_axis(node, facts):
    a, c, *others = node.inputs
    if others or not (
        isinstance(c, Constant) and c.type.ndim > 1 and c.type.shape[-1] == 1
    ):
        return None
    n = c.type.shape[-2]
    if n == 1 or node.outputs[0].type.shape[-1] != n:
        return None
    return a + np.repeat(c.data.swapaxes(-1, -2), n, axis=-2)


def test_catches_a_constant_expanded_on_the_wrong_axis():
    cube = pt.tensor("cube", shape=(3, 4, 4))
    example = cube + np.arange(12.0).reshape(3, 4, 1)
    error = failure(Rule(expand_on_the_wrong_axis, [pt.add]), example)
    assert "the values differ" in str(error)


def test_finds_its_own_graph_for_the_wrong_axis():
    error = failure(Rule(expand_on_the_wrong_axis, [pt.add]), graphs=20)
    assert "the values differ" in str(error)


def test_catches_a_broadcast_length_taken_as_the_maximum():
    @node_rewriter([Shape])
    def longest(fgraph, node):
        if node.inputs[0].owner_op == pt.add:
            return [pt.maximum(*(v.shape for v in node.inputs[0].owner.inputs))]

    one = pt.vector("one", shape=(1,))
    error = failure(longest, (x + one).shape)
    assert "the values differ" in str(error)
    assert shapes(error) == [(0,), (1,)]


def test_catches_a_dropped_check_of_lengths():
    error = failure(local_mul_canonizer, x * y / y)
    assert "an error is lost" in str(error) or "the values differ" in str(error)
    cancel = PatternNodeRewriter((pt.sub, (pt.add, "a", "b"), "b"), "a")
    error = failure(cancel, x + y - y)
    assert "an error is lost" in str(error)
    assert shapes(error) == [(0,), (1,)]
    assert verify(cancel, x + y - y, guarded=True).invalid_calls


def test_catches_a_dropped_assertion_without_an_example():
    def drop(node, facts):
        return node.inputs[0]

    assert "an error is lost" in str(failure(Rule(drop, [CheckAndRaise]), graphs=5))


def test_catches_a_lost_nan():
    cancel = PatternNodeRewriter((pt.exp, (pt.log, "a")), "a")
    error = failure(cancel, graphs=2)
    assert "the values differ" in str(error)
    assert min(value.min(initial=0) for value in error.arguments) < 0


def test_catches_a_new_error_and_a_new_shape():
    first = PatternNodeRewriter((pt.neg, "a"), lambda _, __, s: -s["a"][:1])

    @node_rewriter([pt.exp])
    def needs_an_entry(fgraph, node):
        return [pt.expm1(*node.inputs) + 1 + 0 * node.inputs[0][0]]

    assert "the shapes differ" in str(failure(first, -x))
    error = failure(needs_an_entry, pt.exp(x))
    assert "a valid call raises" in str(error)
    assert shapes(error) == [(0,)]


def test_catches_a_rule_that_takes_a_shared_value_for_a_fact():
    data = pytensor.shared(np.array([1.0, 2.0]), name="data")

    def freeze(node, facts):
        return pt.constant(np.exp(node.inputs[0].get_value()))

    assert "differ" in str(failure(Rule(freeze, [pt.exp]), pt.exp(data)))
    np.testing.assert_array_equal(data.get_value(), [1, 2])


def test_reports_a_rule_that_raises_or_changes_a_dtype():
    def narrow(node, facts):
        return node.inputs[0].astype("float32")

    assert "dtype float32" in str(failure(Rule(narrow, [pt.neg]), -x))
    assert "ZeroDivisionError" in str(failure(Rule(lambda *_: 1 / 0, [pt.neg]), -x))


def test_a_rewrite_that_is_never_put_to_the_test_fails():
    assert "never fired" in str(failure("useless_reshape", x + y))
    never_valid = pt.neg(pt.neg(CheckAndRaise(ValueError)(x, x.size < 0)))
    cancel = PatternNodeRewriter((pt.neg, (pt.neg, "a")), "a")
    assert "no value was compared" in str(failure(cancel, never_valid))


def test_a_sound_rule_needs_no_example():
    def double_negation(node, facts):
        [inner] = node.inputs
        return inner.owner.inputs[0] if inner.owner_op == pt.neg else None

    report = verify(Rule(double_negation, [pt.neg]), graphs=4, calls=10)
    assert report.graphs == 4
    assert report.valid_calls > 10


def test_takes_graph_rewriters_and_databases():
    assert verify(MergeOptimizer(), pt.exp(x) + pt.exp(x), calls=10).valid_calls
    assert verify(optdb["stabilize"], pt.log(1 + abs(x)), calls=10).valid_calls


def test_a_graph_is_compared_with_all_rewrites_and_left_as_it_was():
    i = pt.lvector("i")
    graph = [(x * y / y)[i], x[1:].set(y[:-1]), x[i].inc(y)]
    text = pytensor.dprint(graph, file="str")
    report = verify(graph)
    assert report.valid_calls and report.invalid_calls
    assert pytensor.dprint(graph, file="str") == text
    assert "shapeproof_guard" not in optdb


def test_a_graph_shows_a_wrong_rule_in_the_database():
    @rewrites.rule(pt.tanh)
    def tanh_is_linear(node, facts):
        return node.inputs[0]

    try:
        assert shapes(failure(pt.tanh(x) + 1)) == [(1,)]
    finally:
        rewrites.database.remove("tanh_is_linear")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["no_such_rule"], {}, "no rule named"),
        ([lambda node: None], {}, "a tensor or a list"),
        ([x], {"calls": 0}, "positive"),
        ([x], {"guarded": False}, "with the guard"),
        (["useless_alloc"], {"guarded": False, "linker": "numba"}, "out of range"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        verify(*arguments, **options)


def test_without_hypothesis_only_verify_fails_and_says_what_to_install():
    code = "import sys; sys.modules['hypothesis'] = None; import rewrites as r; r.verify(0)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    )
    assert "pip install 'shapeproof[verify]'" in result.stderr


def test_a_scatter_that_numpy_gets_wrong_is_no_false_alarm():
    assert verify(x[np.array([[2, 1, 1], [0, 0, 0]])].inc(y), calls=20).valid_calls


def test_branches_draws_and_other_linkers():
    flag = pt.scalar("flag", dtype="bool")
    assert verify(pytensor.ifelse(flag, x + y, x), calls=20).invalid_calls

    rng = pytensor.shared(np.random.default_rng(0))
    state = rng.get_value().bit_generator.state
    _, draw = pt.random.normal(x, rng=rng, return_next_rng=True)
    assert verify(draw * 1, calls=10).valid_calls
    assert rng.get_value().bit_generator.state == state

    assert verify(
        "useless_slice", x[: x.size] + y, linker="numba", calls=10
    ).valid_calls


def wrong(pattern, replacement):
    return Rule(replacement, (), Pattern(pattern))


def test_catches_a_gradient_that_is_cut():
    with pytest.raises(rewrites.VerificationError, match="the gradients differ"):
        cut = wrong(pt.tanh(x), lambda x: 2 * pt.sigmoid(2 * disconnected_grad(x)) - 1)
        rewrites.verify(cut, pt.tanh(x))


def test_catches_a_gradient_that_is_nan_at_zero_only():
    with pytest.raises(rewrites.VerificationError, match=r"(?s)gradients differ.*nan"):
        rewrites.verify(wrong(x**3, lambda x: x * pt.sqrt(pt.sqr(x * x))), x**3)


def test_catches_what_only_an_infinity_shows():
    def as_a_ratio(x):
        return x / (1 + abs(x))

    written = pt.sign(x) * (1 - 1 / (1 + abs(x)))
    with pytest.raises(rewrites.VerificationError, match=r"(?s)values differ.*inf"):
        rewrites.verify(wrong(written, as_a_ratio), written, calls=200)


def test_catches_digits_lost_at_a_large_offset_but_not_digits_gained():
    short, long = (x - y) ** 2, x * x - 2 * x * y + y * y
    with pytest.raises(rewrites.VerificationError, match="the values differ"):
        expand = wrong(short, lambda x, y: x * x - 2 * x * y + y * y)
        rewrites.verify(expand, short, calls=200)
    assert rewrites.verify(
        wrong(long, lambda x, y: (x - y) ** 2), long, calls=200
    ).graphs


def test_another_slope_at_a_kink_is_no_false_alarm():
    other = wrong(abs(x), lambda x: pt.switch(x < 0, -x, x))
    assert rewrites.verify(other, abs(x), calls=100).valid_calls
