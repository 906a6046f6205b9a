import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.raise_op import Assert

from tests.rewrites.rules.support import (
    compared,
    results_of,
    rewritten,
    value_and_gradient,
    vector,
)

x = vector(6)
AWKWARD = {x: [-np.inf, -800, 0, 1, np.inf, np.nan]}
DATA = np.arange(6.0)


def switches_left(graph, point=AWKWARD):
    return len(results_of(compared(graph, point, gradient=False), pt.switch))


def test_a_test_that_no_value_passes_goes():
    assert not results_of(compared(pt.sigmoid(x) > 1, AWKWARD), pt.sigmoid)
    assert switches_left(pt.switch(pt.tanh(x) > 2, -np.inf, x)) == 0


@pytest.mark.parametrize("test", [pt.tanh(x) < 2, pt.eq(pt.exp(x), 0)])
def test_nan_and_underflow_keep_a_switch(test):
    assert switches_left(pt.switch(test, x, 7)) == 1


def test_a_branch_that_goes_still_lends_its_shape_and_dtype():
    k = pt.scalar(dtype="int8")
    assert switches_left(pt.switch(~(pt.tanh(x) > 2), k, x), AWKWARD | {k: 3}) == 0


def test_a_special_case_that_changes_nothing_goes():
    assert switches_left(pt.switch(pt.eq(x, 1), 0, (x - 1) * DATA)) == 0


@pytest.mark.parametrize(
    "general", [(x - 1) * np.append(DATA[1:], np.inf), (x - 2) * DATA, x[::-1] - 1]
)
def test_a_special_case_that_matters_stays(general):
    assert (
        switches_left(pt.switch(pt.eq(x, 1), 0, general), {x: [0, 1, 2, 3, 4, 1]}) == 1
    )


def test_a_special_case_that_guards_the_gradient_stays():
    assert switches_left(pt.switch(pt.eq(x, 0), 0, x * pt.sqrt(x))) == 1


def test_a_decided_test_keeps_its_assertion():
    new = rewritten(pt.sigmoid(Assert("x")(x, x[0] > 0)) > 1)
    with pytest.raises(AssertionError, match="x"):
        value_and_gradient(new, AWKWARD)
