import io

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.graph import FunctionGraph

import rewrites
from shape_infer import dprint, tensor

PYTHON = pytensor.Mode("py", "fast_run")


def text(subject, **options):
    return dprint(subject, file="str", **options)


def test_shapes_and_obligations():
    x, y = tensor("x", ("n",)), pt.vector("y")
    assert text(pt.concatenate([x, x]) + y).splitlines() == [
        "Add [id A] shape=(2*n,)",
        " │  ! checked on entry: 2*n == y.shape[0]",
        " ├─ Join{axis=0} [id B] shape=(2*n,)",
        " │  ├─ x [id C] shape=(n,)",
        " │  └─ x [id C] shape=(n,)",
        " └─ y [id D] shape=(2*n,)",
    ]


def test_it_prints_where_it_is_told(capsys):
    out, stream = pt.exp(pt.vector("x")), io.StringIO()
    dprint(out)
    dprint(FunctionGraph(outputs=[out]), file=stream)
    assert capsys.readouterr().out == stream.getvalue() == text([out])


def test_options():
    inner = pt.exp(pt.vector("x"))
    inner.name = "inner"
    assert len(text(-inner, depth=1).splitlines()) == 1
    assert "x [id" not in text(-inner, stop_on_name=True)
    assert "<Vector(float64" in text(inner, print_type=True)


def test_a_refuted_obligation_is_shown_and_not_raised():
    x = tensor("x", ("n",))
    assert "! refuted: Add: axis 0 of x (from n) has length" in text(
        x + pt.concatenate([x, [1]])
    )


def test_inner_graphs_are_in_the_outer_names():
    rows, w = tensor("rows", ("t", "k")), tensor("w", ("k",))
    out = pytensor.scan(lambda row: row * w, sequences=[rows], return_updates=False)
    inner = text(out).partition("Inner graph of Scan")[2]
    assert "shape=(k,)" in inner
    assert "! proved" in inner


def test_a_compiled_function_shows_what_it_checks():
    x, y = pt.vectors("x", "y")
    with rewrites.enabled():
        function = pytensor.function([x, y], pt.exp(x) * y + x, mode=PYTHON)
    lines = [line for line in text(function).splitlines() if "!" in line]
    assert len(lines) == 1
    assert "x.shape[0] == y.shape[0]" in lines[0]
    plain = pytensor.dprint(function, file="str")
    assert "Check{1 condition}" in plain
    assert max(map(len, plain.splitlines())) < 80


def test_a_deep_graph():
    out = pt.vector("x")
    for _ in range(1500):
        out = pt.sin(out)
    lines = text(out).splitlines()
    assert "x [id" in lines[-1]
    assert max(map(len, lines)) < 200


def test_a_model_takes_a_line_for_each_variable():
    with pm.Model(coords={"town": range(3)}) as model:
        idx = pm.Data("idx", np.array([0, 1, 1, 2]))
        level = pm.Normal("level", 0, 2, dims="town")
        pm.Deterministic("mean", level[idx])
    assert text(model).splitlines() == [
        "idx: data  shape=(4,)",
        "level ~ Normal(0, 2)  shape=(town=3,)",
        "mean = level[idx]  shape=(4,)",
        "    ! checked on entry: idx is within axis 0 of level (from town)",
    ]
    model.set_data("idx", [3])
    assert "False for the present data:\nIn mean" in text(model)


@pytest.mark.filterwarnings("ignore:No safe default transform")
def test_distributions_print_as_they_were_written():
    with pm.Model() as model:
        a, p = pm.HalfNormal("a", 2), pm.Beta("p", 1, 1)
        w, mu = pm.Dirichlet("w", [1, 1, 1]), pm.Normal("mu", shape=3)
        written = {
            "Gamma(a, 2)": pm.Gamma.dist(a, 2),
            "Gamma(mu=a, sigma=p)": pm.Gamma.dist(mu=a, sigma=p),
            "Exponential(a)": pm.Exponential.dist(a),
            "Exponential(scale=a)": pm.Exponential.dist(scale=a),
            "Normal(p, tau=a)": pm.Normal.dist(p, tau=a),
            "ZeroInflatedPoisson(p, a)": pm.ZeroInflatedPoisson.dist(p, a, shape=4),
            "HurdlePoisson(p, a)": pm.HurdlePoisson.dist(p, a),
            "HurdleGamma(p, a, 2)": pm.HurdleGamma.dist(p, a, 2),
            "Truncated(Gamma(a, 1), lower=1)": pm.Truncated.dist(
                pm.Gamma.dist(a, 1), 1
            ),
            "Censored(Laplace(a, p), upper=1)": pm.Censored.dist(
                pm.Laplace.dist(a, p), None, 1
            ),
            "NormalMixture(w, mu, a)": pm.NormalMixture.dist(w, mu, a),
            "OrderedLogistic(a, mu)": pm.OrderedLogistic.dist(a, mu),
            "OrderedProbit(a, mu, sigma=p)": pm.OrderedProbit.dist(a, mu, p),
        }
        for k, rv in enumerate(written.values()):
            model.register_rv(rv, f"x{k}")
    lines = [line for line in text(model).splitlines() if line.startswith("x")]
    assert [line.split(" ~ ")[1].split("  ")[0] for line in lines] == list(written)
    assert "Categorical" not in text(model)
