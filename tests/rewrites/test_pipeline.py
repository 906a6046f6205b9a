"""Enabling and disabling."""

import os
import subprocess
import sys
from pathlib import Path

import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile import optdb
from pytensor.graph import rewrite_graph
from pytensor.graph.rewriting.db import RewriteDatabase
from pytensor.tensor.elemwise import Elemwise

import rewrites
from rewrites.guard import After
from tests.support import compiled, op_names, ramp, scan


def state(database=optdb):
    """Return all that a database holds. A query leaves empty tags, even in stock."""
    database = getattr(database, "db", database)
    entries = [database[name] for name in sorted(database._names)]
    tables = ("__position__", "__final__", "__cleanup__")
    return (
        {
            tag: list(map(id, members))
            for tag, members in database.__db__.items()
            if members
        },
        [dict(getattr(database, table, {})) for table in tables],
        [state(entry) for entry in entries if isinstance(entry, RewriteDatabase)],
    )


def is_on():
    x, y = pt.vectors("x", "y")
    f = pytensor.function([x, y], x * y / y, mode=pytensor.Mode("py", "fast_run"))
    try:
        f(ramp(2), ramp(3))
    except ValueError:
        return True
    return False


def test_disable_restores_the_state_exactly():
    before = state()
    rewrites.enable()
    rewrites.enable()
    assert is_on()
    assert state() != before
    rewrites.disable()
    rewrites.disable()
    assert state() == before
    assert not is_on()


def test_enabled_nests_and_restores_after_an_error():
    with pytest.raises(KeyError), rewrites.enabled():
        with rewrites.enabled():
            assert is_on()
        assert is_on()
        raise KeyError
    assert not is_on()


def test_plain_canonicalize_gets_no_guard():
    x, y = pt.vectors("x", "y")
    with rewrites.enabled():
        plain = rewrite_graph(x + y, include=["canonicalize"])
        before_gradient = rewrite_graph(x + y, include=["canonicalize", "stabilize"])
    assert not isinstance(plain.owner.op, After)
    assert isinstance(before_gradient.owner.op, After)


def test_importing_changes_nothing_and_loads_nothing_optional():
    program = """
import sys
from pytensor.compile import optdb
import pytensor.tensor
before = set(optdb._names), set(optdb["canonicalize"]._names)
import rewrites
assert (set(optdb._names), set(optdb["canonicalize"]._names)) == before
print(*{"pymc", "nutpie", "jax", "z3", "numba", "hypothesis"} & sys.modules.keys())
"""
    result = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True
    )
    assert (result.returncode, result.stdout.strip()) == (0, ""), result.stderr


def test_equal_nodes_are_still_merged():
    x = pt.vector("x")
    twins = [scan(pt.cumsum, sequences=[x[:, None]]) for _ in range(2)]
    assert op_names(compiled([x], twins)).count("Scan") <= 1
    assert op_names(compiled([x], [x[0:].shape, x[0:][0:].shape])).count("Shape_i") == 1


def test_a_rule_cannot_overwrite_an_argument():
    @rewrites.rule(pt.sinh)
    def sinh_in_place(node, facts):
        return Elemwise(node.op.scalar_op, inplace_pattern={0: 0})(*node.inputs)

    x, argument = pt.vector("x"), ramp(2)
    try:
        compiled([x], pt.sinh(x))(argument)
    finally:
        rewrites.database.remove("sinh_in_place")
    assert argument.tolist() == [1, 2]


def test_the_rewritten_graph_does_not_depend_on_the_hash_seed():
    program = """
import pytensor, pytensor.tensor as pt, rewrites
from pytensor.compile.aliasing import Supervisor
from pytensor.graph import FunctionGraph, rewrite_graph
from benchmarks.models import MODELS
from rewrites.samplers.data import with_present_data
rewrites.enable()
for name, scale in [("mrp", 0.1), ("radon", 1), ("zinb", 0.1)]:
    model = MODELS[name](scale)
    [logp] = [model.logp()] if name == "mrp" else with_present_data(model, [model.logp()])
    logp = rewrite_graph(logp, include=["canonicalize", "stabilize"])
    fgraph = FunctionGraph(outputs=[logp, *pt.grad(logp, model.value_vars)])
    fgraph.attach_feature(Supervisor(fgraph.inputs))
    pytensor.compile.mode.NUMBA.optimizer.rewrite(fgraph)
    fgraph.dprint()
"""
    first, second = (
        subprocess.run(
            [sys.executable, "-c", program],
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=Path(__file__).parents[2],
            capture_output=True,
            check=True,
        ).stdout
        for seed in "12"
    )
    assert b"Kernel" in first
    assert first == second
