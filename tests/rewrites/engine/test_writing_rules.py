"""Rules as their writers meet them: selected, traced, profiled and refused."""

import io

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.debug.profiling import ProfileStats
from pytensor.graph import rewrite_graph
from pytensor.tensor.extra_ops import CumOp

import rewrites
import shape_infer
from rewrites import RuleError
from rewrites.engine import journal
from rewrites.rules import ORDER

PYTHON = pytensor.Mode("py", "fast_run")
X = shape_infer.tensor("x", (shape_infer.Dim("n", max=1),))


@pytest.fixture(autouse=True)
def own_rules():
    names = set(rewrites.database.rules)
    with rewrites.enabled():
        yield
    for name in set(rewrites.database.rules) - names:
        rewrites.database.remove(name)


def define(**options):
    @rewrites.rule(CumOp, **options)
    def short_cumsum(node, facts):
        """cumsum(x) -> x, where the axis has at most one entry."""
        [x] = node.inputs
        facts.require(facts.shape(x)[node.op.axis] <= 1)
        return x


def fired(out, mode=PYTHON, **options):
    with journal.recording() as events:
        pytensor.function([X], out, mode=mode, **options)
    return [event.rule for event in events if event.unproved is None]


def test_selecting_by_name_and_tag():
    define(tags=["mine"])
    assert "short_cumsum" in fired(X.cumsum())
    for name in ("short_cumsum", "mine", "shapeproof"):
        assert "short_cumsum" not in fired(X.cumsum(), PYTHON.excluding(name))
    whole = X[: X.shape[0]]
    assert "useless_slice" in fired(whole)
    assert "useless_slice" not in fired(whole, PYTHON.excluding("shapeproof_slices"))


@pytest.mark.parametrize("name", ["short_cumsum", "mine"])
def test_including_in_a_stage(name):
    define(tags="mine")
    bare = pytensor.Mode("py", "None").including(
        "shapeproof_guard", "shapeproof_early_rules"
    )
    assert not fired(X.cumsum(), bare)
    assert "short_cumsum" in fired(X.cumsum(), bare.including(name))


def test_defining_again_replaces():
    define()
    define()
    assert fired(X.cumsum()).count("short_cumsum") == 1


def test_optimizer_verbose(capsys):
    define()
    with pytensor.config.change_flags(optimizer_verbose=True):
        fired(X.cumsum())
    assert "rewrite short_cumsum replaces" in capsys.readouterr().out


def test_profiler():
    define()
    profile, stream = ProfileStats(atexit_print=False), io.StringIO()
    with pytensor.config.change_flags(profile_optimizer=True):
        fired(X.cumsum(), profile=profile)
    profile.summary(file=stream)
    assert "- 1 - short_cumsum" in stream.getvalue()


@pytest.mark.parametrize(
    ("wrong", "problem"),
    [
        (lambda x: x.astype("float32"), "dtype float32, not float64"),
        (lambda x: x.sum(), r"shape \(\), not \(n,\)"),
        (lambda x: pt.concatenate([x, [1.0]]), r"shape \(n \+ 1,\), not \(n,\)"),
        (lambda x: [x, x], "2 outputs, not 1"),
        (lambda x: 0, "0, which is no PyTensor variable"),
    ],
)
def test_a_wrong_replacement_is_refused_by_name(wrong, problem):
    @rewrites.rule(CumOp)
    def careless(node, facts):
        return wrong(node.inputs[0])

    with pytest.raises(
        RuleError, match=f"the rule careless replaces .* with {problem}"
    ):
        fired(X.cumsum())


def test_teaching_an_op():
    class Pairs(pt.Op):
        itypes, otypes = [pt.dvector], [pt.dmatrix]

        def perform(self, node, inputs, outputs):
            outputs[0][0] = np.resize(inputs[0], (len(inputs[0]) // 2, 2))

    @shape_infer.register(Pairs)
    def pairs(op, node, scope):
        [x] = node.inputs
        [n] = scope.shape(x)
        scope.require(shape_infer.eq(n % 2, 0), "{x} has the odd length {n}", x=x, n=n)
        return [(n // 2, 2)]

    x = shape_infer.tensor("x", ("n",))
    assert shape_infer.shape_of(Pairs()(x))[1] == 2
    function = pytensor.function([x], Pairs()(x), mode=PYTHON)
    assert function(np.ones(4)).shape == (2, 2)
    with pytest.raises(shape_infer.ShapeError, match="Pairs: x has the odd length 3"):
        function(np.ones(3))


def test_a_rule_may_be_excluded_before_it_is_defined():
    fired(X.cumsum(), PYTHON.excluding("short_cumsum"))
    define()
    assert "short_cumsum" in fired(X.cumsum())


def test_a_pass_may_be_excluded_before_enabling():
    rewrites.disable()
    fired(X + 1, PYTHON.excluding("shapeproof_kernels", "shapeproof_stable_rules"))
    rewrites.enable()
    assert "useless_slice" in fired(X[: X.shape[0]])


def test_an_early_rule_sees_the_negation_that_pymc_has_respelled():
    seen = []

    @rewrites.rule(pt.tanh, stages=[rewrites.Stage.EARLY])
    def look(node, facts):
        seen.append(node.inputs[0].owner_op)

    with pm.Model() as model:
        pm.Normal("y", pt.tanh(-pm.Flat("a")), observed=0.5)
    pm.pytensorf.rewrite_pregrad(model.logp())
    assert pt.neg in seen


def test_our_rules_are_tried_in_the_stated_order_and_a_users_last():
    define()
    modules = [rule.function.__module__ for rule in rewrites.database.in_order()]
    stated = [f"rewrites.rules.{name}" for name in ORDER]
    assert list(dict.fromkeys(modules))[: len(stated)] == stated
    assert not [name for name in set(modules) - set(stated) if "rewrites.rules" in name]
    assert modules[-1] == __name__


def test_a_users_rule_asks_for_ranges_and_data_and_states_each_kind_of_condition():
    x, c = pt.vectors("x", "c")

    @rewrites.rule(pattern=pt.maximum(x, c), stages=[rewrites.Stage.EARLY])
    def needless_floor(x, c, facts):
        if (floor := facts.data(c)) is None:
            return None
        facts.within(rewrites.Limit("floors", 3), floor.size)
        facts.require(facts.range(x).low >= floor.max(), "x is above the floor")
        facts.worth(facts.size(x) > 1, "x is long")
        return x

    def outcome(x, floor):
        with journal.recording() as events:
            rewrite_graph(
                pt.maximum(floor, x), ["canonicalize", "stabilize"], clone=True
            )
        event = next(each for each in events if each.rule == "needless_floor")
        return event.kind and event.kind.name, event.unproved or event.proved[0]

    v, w = pt.vector("v", shape=(2,)), pt.vector("w", shape=(4,))
    assert outcome(pt.exp(v), [0, -1]) == (None, "Exp(v) is in [0, inf] or NaN")
    assert outcome(pt.exp(v), [0, 1]) == ("RIGHT", "x is above the floor")
    assert outcome(pt.exp(v[:1]), [0]) == ("WORTHWHILE", "x is long")
    assert outcome(pt.exp(w), -np.arange(4)) == ("LIMIT", "at most 3 floors, not 4")
