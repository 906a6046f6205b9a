from collections import Counter

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.conditional.op import ifelse
from pytensor.graph import FunctionGraph
from pytensor.raise_op import Assert, CheckAndRaise

import rewrites
from rewrites.kernels import FuseKernels, regions
from rewrites.kernels.op import Kernel


def compiled(inputs, outputs, mode="NUMBA", **options):
    with rewrites.enabled():
        return pytensor.function(inputs, outputs, mode=mode, **options)


def ops(function):
    return Counter(type(node.op).__name__ for node in function.maker.fgraph.apply_nodes)


def loops(function):
    """The domain of each loop of the function's one kernel."""
    [kernel] = [
        n.op for n in function.maker.fgraph.apply_nodes if isinstance(n.op, Kernel)
    ]
    domains = [getattr(step, "domain", ()) for step in kernel.program.steps]
    return [tuple(length.value for length in domain) for domain in domains if domain]


def test_a_likelihood_and_its_gradient_take_one_pass_over_the_rows():
    rng = np.random.default_rng(0)
    group, design = rng.integers(-7, 7, 500), rng.normal(size=(500, 6))
    effect, beta = pt.tensor("effect", shape=(7,)), pt.tensor("beta", shape=(6,))
    cost = pt.softplus(effect[group] + design @ beta).sum()
    outputs = [cost, *pytensor.grad(cost, [effect, beta])]
    function = compiled([effect, beta], outputs)
    assert ops(function) == {"Kernel": 1}
    assert loops(function).count((500,)) == 1

    arguments = rng.normal(size=7), rng.normal(size=6)
    reference = pytensor.function([effect, beta], outputs, mode="FAST_COMPILE")
    for actual, wanted in zip(function(*arguments), reference(*arguments), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-12)


def test_a_costly_value_that_two_loops_need(compare):
    x = pt.dvector("x")
    grown = pt.exp(x)
    shares = pt.log(grown / grown.sum())
    compare([x], [shares / shares.min() + grown], [np.linspace(-1, 1, 101)])


def test_a_whole_power_does_not_split_a_kernel():
    x = pt.dvector("x")
    function = compiled([x], ((x + 1) ** -7).sum())
    assert ops(function) == {"Kernel": 1}
    assert function([1, -3, 0]) == 1


def test_stock_nodes_stay_between_kernels():
    x = pt.dvector("x")
    function = compiled([x], pt.exp(x)[pt.argmax(pt.exp(x) - x**3)] * x)
    assert (ops(function)["Kernel"], ops(function)["Argmax"]) == (2, 1)
    np.testing.assert_allclose(function([0, -2, 1]), np.exp(-2) * np.array([0, -2, 1]))


def test_nothing_is_fused_without_a_guard_or_for_another_backend():
    x = pt.dvector("x")
    fgraph = FunctionGraph([x], [pt.exp(x).sum()])
    FuseKernels().rewrite(fgraph)
    assert not any(isinstance(node.op, Kernel) for node in fgraph.apply_nodes)
    assert "Kernel" not in ops(compiled([x], pt.exp(x).sum(), mode="FAST_COMPILE"))


def test_a_large_shared_tensor_is_still_updated_in_place():
    table, i = pytensor.shared(np.zeros(5000)), pt.lscalar("i")
    function = compiled([i], [], updates={table: table[i].inc(1.0)})
    assert any(node.op.destroy_map for node in function.maker.fgraph.apply_nodes)
    function(3), function(3)
    assert table.get_value()[3] == table.get_value().sum() == 2


def test_a_check_raises_its_own_error():
    x = pt.dvector("x")
    checked = CheckAndRaise(KeyError, 'not "%s" {x}\n')(x, (x > 0).all())
    function = compiled([x], pt.log(checked).sum())
    assert ops(function) == {"Kernel": 1}
    assert function([1, 1]) == 0
    with pytest.raises(KeyError, match=r'not "%s" \{x\}'):
        function([1, -1])


def test_a_lazy_branch_stays_lazy():
    x, take = pt.dvector("x"), pt.scalar("take", dtype="bool")
    risky = pt.exp(Assert("ran")(x, (x > 0).all()))
    function = compiled([take, x], ifelse(take, risky, 2 * x) + 1)
    np.testing.assert_equal(function(False, [-1]), [-1])
    with pytest.raises(AssertionError, match="ran"):
        function(True, [-1])


def test_the_body_of_a_scan_is_still_stabilised():
    x = pt.dscalar("x")
    trace = pytensor.scan(
        lambda x: pt.log(1 + pt.exp(x)),
        outputs_info=[x],
        n_steps=3,
        return_updates=False,
    )
    function = compiled([x], trace)
    assert "Scan" not in ops(function)
    np.testing.assert_equal(function(800), [800] * 3)


def test_draws_for_a_seed_do_not_change():
    def draws(compile_):
        rng, x = pytensor.shared(np.random.default_rng(1)), pt.dvector("x")
        rng, first = pt.random.normal(x + 1, 2, rng=rng, return_next_rng=True)
        _, second = pt.random.uniform(
            first - 3, first**2, rng=rng, return_next_rng=True
        )
        return compile_([x], second)([1, 2])

    np.testing.assert_allclose(draws(compiled), draws(pytensor.function), rtol=1e-15)


def test_a_long_chain_and_its_gradient(compare):
    x = y = pt.dvector("x")
    for _ in range(150):
        y = pt.sin(y) / 2 + x
    compare([x], [y, pytensor.grad(y.sum(), x)], [np.linspace(0, 1, 9)])


def test_a_region_is_cut_where_it_has_too_many_inputs(monkeypatch):
    monkeypatch.setattr(regions, "MAX_INPUTS", 3)
    y, *others = inputs = pt.dscalars(5)
    for other in others:
        y = pt.sin(y) * other
    function = compiled(inputs, y)
    assert ops(function) == {"Kernel": 2}
    assert function(1, 1, 1, 1, 2) == pytest.approx(
        2 * np.sin(np.sin(np.sin(np.sin(1))))
    )
