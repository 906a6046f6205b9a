import pickle
from html.parser import HTMLParser

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import optdb
from pytensor.compile.ops import wrap_py

import rewrites
from rewrites.engine.journal import Event
from rewrites.explain.picture import MAX_OPS
from rewrites.explain.rule_reports import reports_of
from shape_infer import ShapeError, tensor

PYTHON = pytensor.Mode("py", "fast_run")


def explain(subject, **options):
    return rewrites.explain(subject, **{"mode": PYTHON} | options)


def by_rule(reports):
    return {report.rule: report for report in reports}


def test_what_fired_held_back_and_is_checked():
    x, i = tensor("x", ("n",)), tensor("i", ("m",), dtype="int64")
    out = pt.exp(x[: x.shape[0]][i])
    before = pytensor.dprint(out, file="str")
    found = explain(out)
    assert by_rule(found.fired)["useless_slice"].conditions == (
        "the slice keeps all n entries",
    )
    assert by_rule(found.held_back)["compute_before_gather"].conditions == ("n < m",)
    [check] = found.checks
    assert "max(i) < n" in check.claim
    assert check.when == "on entry"
    assert "out = pt.exp" in check.source
    for part in ("useless_slice", "needs: n < m", check.claim, "as written"):
        assert part in str(found)
    assert pytensor.dprint(out, file="str") == before
    assert "shapeproof_guard" not in optdb._names
    assert pickle.loads(pickle.dumps(found)) == found


def test_node_counts_are_the_same_with_the_rules_on():
    x = pt.vector("x")
    out = pt.exp(x.ravel().reshape((1, -1)).reshape(x.shape))
    nodes = explain(out).nodes
    assert nodes["rewritten"] == 1 < nodes["written"]
    with rewrites.enabled():
        assert explain(out).nodes == nodes


def test_a_check_inside_a_scan():
    x, i = pt.vector("x"), pt.lscalar("i")
    out = pytensor.scan(
        lambda k: x[k].astype("int64"),
        outputs_info=[i],
        n_steps=3,
        return_updates=False,
    )
    assert "before its op" in [check.when for check in explain(out).checks]


def test_a_model_is_frozen_unless_told():
    with pm.Model(coords={"town": range(3)}) as model:
        idx = pm.Data("idx", np.arange(600) % 3)
        level = pm.Normal("level", dims="town")
        pm.Normal("y", level[idx], observed=np.linspace(0, 1, 600))
    found = explain(model)
    assert not found.checks
    assert found.rewritten.largest < 10 < found.stock.largest == 600
    changeable = explain(model, freeze=False)
    assert changeable.changeable == ("idx",)
    assert any("max(idx)" in check.claim for check in changeable.checks)
    assert "rewrites.sample" in changeable.advice[0].change
    model.set_data("idx", [0, 1])
    with pytest.raises(ShapeError, match="idx"):
        explain(model)


def test_data_inside_a_fused_op_are_counted():
    b = pt.scalar("b")
    out = pt.sin(b * np.linspace(0, 1, 500)).sum()
    assert rewrites.explain(out, mode="NUMBA").rewritten.largest == 500


def test_names_stay_text():
    name = "<img src=x onerror='{0}'>\"\n"
    x, i = pytensor.shared(np.ones(3), name), pt.lvector(name)
    found = explain(pt.exp(x[i]))
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(found._repr_html_())
    assert "img" not in tags
    assert tags.count("svg") == 3
    assert any(name in text for text in texts)
    assert "<img src=x onerror='{0}'>" in str(found)


def test_a_large_graph_is_cut():
    out = pt.vector("x")
    for _ in range(MAX_OPS + 1):
        out = pt.cumsum(out)
    assert f"The last {MAX_OPS} of {MAX_OPS + 1} ops" in explain(out)._repr_html_()


def test_an_input_alone():
    assert "<svg" in explain(pt.vector("x"))._repr_html_()


RNG = np.random.default_rng(0)


def process():
    x = np.linspace(0, 1, 150)
    with pm.Model() as model:
        cov = pt.exp(-((x[:, None] - x) ** 2) * pm.HalfNormal("rate")) + np.eye(150)
        pm.MvNormal("y", 0, cov, observed=x)
    return model


def test_the_chart_leads_and_names_what_dominates():
    found = explain(process())
    first = found.costs[0]
    assert (first.variable, first.dominant) == ("y", "Cholesky of 150 x 150")
    assert first.share > 0.99
    assert sum(each.share for each in found.costs) == pytest.approx(1)
    assert "HSGP" in found.advice[0].change
    for text in (str(found), found._repr_html_()):
        order = ["Cholesky of 150 x 150", "up to", "Fired"]
        assert sorted(order, key=text.index) == order
    assert pickle.loads(pickle.dumps(found)) == found


def test_shares_follow_the_rows_and_a_change_is_tried_before_it_is_advised():
    age = RNG.normal(size=6000)
    with pm.Model() as model:
        mean = pm.Normal("b") * pm.Data("age", age)
        pm.Bernoulli("y", logit_p=mean, observed=age > RNG.normal(size=6000))
        pm.Bernoulli("z", logit_p=model["b"] * age[:2000], observed=age[:2000] > 1)
    found = explain(model)
    shares = {each.variable: each.share for each in found.costs}
    assert shares["y"] / shares["z"] == pytest.approx(3, rel=0.1)
    [advice] = found.advice
    assert "round age" in advice.change
    assert 2 < advice.gain < 4  # The rows of z remain.


def test_a_limit_is_told_with_its_gain():
    x, group = RNG.normal(size=(3000, 7)), np.arange(3000) % 3
    with pm.Model() as model:
        mean = (pm.Normal("b", shape=(3, 7))[group] * x).sum(axis=1)
        pm.Normal("y", mean, observed=RNG.normal(size=3000))
    found = explain(model)
    limit = "at most 6 coefficients that vary by group, not 7"
    assert f"Give y {limit}" in found.advice[0].change
    assert found.advice[0].gain > 5
    fired = {(r.rule, target) for r in found.fired for target in r.targets}
    held = {(r.rule, target) for r in found.held_back for target in r.targets}
    assert not fired & held
    assert all(t.rpartition(" in ")[2] in ("b", "y", "b, y") for _, t in fired | held)
    assert limit in str(found).partition("Fired")[2]


def test_a_rule_that_fired_is_not_held_back_on_what_it_left():
    events = [
        Event("halve", "Sum in y", ()),
        Event("halve", "Sum in y", (), "it saves work"),
        Event("halve", "Sum in z", (), "it saves work"),
    ]
    [fired], [held] = reports_of(events, {})
    assert (fired.targets, held.targets) == (("Sum in y",), ("Sum in z",))


def test_a_long_target_is_named_by_its_variables():
    x, i = tensor("x", ("n",)), tensor("i", ("m",), dtype="int64")
    out = pt.exp(pt.cumsum(pt.sort(pt.cumsum(x)))[i])
    held = by_rule(explain(out).held_back)["compute_before_gather"]
    assert held.targets == ("Exp of i, x",)


def test_a_model_that_only_python_can_run():
    @wrap_py(itypes=[pt.dscalar], otypes=[pt.dscalar])
    def simulate(x):
        return -(x**2)

    with pm.Model() as model:
        pm.Potential("<b>fit", simulate(pm.Normal("b")))
    found = explain(model)
    assert "in Python" in found.costs[0].dominant
    assert "<b>fit" not in found._repr_html_()


def test_a_compiled_function_is_refused():
    x = pt.vector("x")
    with pytest.raises(TypeError, match="already rewritten"):
        explain(pytensor.function([x], -x, mode=PYTHON))
