import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.gradient import zero_grad
from pytensor.graph import FunctionGraph

from rewrites.guard.ops import anchored
from shape_infer import facts_of
from shape_infer.facts.ranges import NAN, Interval, Ranges

inf = np.inf
UNARY = [
    *(pt.exp, pt.expm1, pt.log, pt.log1p, pt.sqrt, pt.tanh, pt.erf, pt.sigmoid),
    pt.erfc,
    *(pt.softplus, pt.neg, pt.abs, pt.sqr, pt.sin, pt.reciprocal, pt.isnan, pt.isinf),
    lambda x: x**2,
    lambda x: x.astype("float32"),
    lambda x: (x > 0).astype("int8") * np.int8(100),
]
BINARY = [
    *(pt.add, pt.sub, pt.mul, pt.true_div, pt.maximum, pt.minimum),
    *(pt.lt, pt.le, pt.gt, pt.ge, pt.eq, pt.neq),
    lambda x, y: x.astype("float64") ** y,
    lambda x, y: pt.gammainc(x.astype("float64"), y),
    lambda x, y: pt.switch(x > y, x, y),
    lambda x, y: pt.add(1 - x.astype("float64"), y, x),
]
AWKWARD = np.array([-inf, -1e308, -800, -1, -1e-320, -0.0, 0, 1e-17, 1, 40, 800, inf])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(25))
def test_every_computed_value_lies_in_its_interval(seed):
    rng = np.random.default_rng(seed)
    x = pt.dvector("x")
    values = np.append(AWKWARD, [np.nan, *rng.normal(size=7)])
    pool = [x, *(pt.constant(rng.choice(rng.choice(values, 3), 20)) for _ in range(4))]
    for _ in range(40):
        a, b = (pool[k] for k in rng.integers(len(pool), size=2))
        a, b = (v.astype("int8") if v.dtype == "bool" else v for v in (a, b))
        unary = rng.random() < 0.5
        pool.append(rng.choice(UNARY)(a) if unary else rng.choice(BINARY)(a, b))
    results = pytensor.function([x], pool, mode=Mode("py", None))(values)
    ranges = Ranges()
    for variable, result in zip(pool, results, strict=True):
        interval = ranges(variable)
        for value in result.astype(float):
            assert interval.nan if np.isnan(value) else value in interval, variable


def test_an_exponential_may_underflow_and_may_be_nan():
    x = pt.dvector()
    assert Ranges()(pt.exp(x)) == Interval(0, inf, nan=True)
    assert Ranges().holds(pt.exp(x) > 0) is None
    assert Ranges().holds(pt.exp(x) >= 0) is None
    assert Ranges().holds(pt.exp(x) < 0) is False


def test_a_shared_value_is_not_a_fact():
    assert Ranges().holds(pytensor.shared(np.ones(3)) > 0) is None
    assert Ranges().holds(pt.constant(np.ones(3)) > 0) is True


def test_integers_that_may_wrap_around_have_the_range_of_their_type():
    small = pt.constant(np.array([1, 100], "int8"))
    assert Ranges()(small + small) == Interval(-128, 127)
    assert Ranges()(small.astype("int64") + small) == Interval(2, 200)


def test_integers_that_one_float_stands_for_are_not_equal():
    assert Ranges().holds(pt.eq(pt.constant(2**60), pt.constant(2**60 + 1))) is None


def test_all_of_nothing_is_true():
    assert Ranges().holds(pt.all(pt.exp(pt.dvector()) < 0)) is None


def test_an_assumption_about_one_position_says_nothing_of_the_others():
    x = pt.dvector()
    assert Ranges().where(x, NAN)(2 * x) == NAN
    assert Ranges().where(x, Interval(1, 1))(x + x[::-1]).unbounded


@pytest.mark.parametrize("ordered", [True, False])
def test_differences_of_cumulative_probabilities(ordered):
    steps, x = pt.tensor(shape=(3,)), pt.tensor(shape=(5, 1))
    cuts = steps[1:].set(pt.exp(steps[1:])).cumsum() if ordered else steps.cumsum()
    cdf = pt.concatenate([np.zeros((5, 1)), pt.sigmoid(cuts - x), np.ones((5, 1))], 1)
    p = cdf[:, 1:] - cdf[:, :-1]
    assert Ranges()(p).low == (0 if ordered else -1)
    assert (Ranges()(p.sum(1)).low > 0.999) == ordered


def test_a_softmax_sums_to_one_only_along_its_own_axis():
    p = pt.special.softmax(pt.tensor(shape=(4, 3)), axis=1)
    assert Ranges()(p.sum(1)).high < 1.001
    assert Ranges()(p.sum(0)).high == inf


def test_a_deep_graph_is_not_walked_to_its_end():
    x = pt.dscalar()
    for _ in range(2000):
        x = pt.sigmoid(x)
    assert Ranges()(x).low > 0.5


@pytest.mark.parametrize(
    "through",
    [
        pt.sort,
        lambda p: p.repeat(2),
        lambda p: anchored(p, [pt.constant(True)]),
        zero_grad,
    ],
)
def test_a_range_passes_through_ops_that_only_move_entries(through):
    assert Ranges()(through(pt.sigmoid(pt.dvector()))) == Interval(0, 1, nan=True)


def test_the_ranges_of_a_graph_follow_its_changes():
    x = pt.dvector()
    fgraph = FunctionGraph([x], [2 * (inner := pt.sigmoid(x))], clone=False)
    ranges = facts_of(fgraph).ranges
    assert ranges(fgraph.outputs[0]).low == 0
    fgraph.replace(inner, pt.tanh(x))
    assert ranges(fgraph.outputs[0]).low == -2
