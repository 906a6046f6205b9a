import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor import ifelse
from pytensor.graph import FunctionGraph

from shape_infer import IndexRangeError, ShapeError, check, tensor


def data(name, value):
    return pytensor.shared(np.asarray(value), name)


def test_open_obligations_are_no_problem():
    x, y = pt.vectors("x", "y")
    assert check([x + y, x[pt.lvector("i")]]) is None


def test_present_data_decide():
    x, y = data("x", np.ones(3)), data("y", np.ones(5))
    with pytest.raises(ShapeError, match=r"x has length 3.*y has length 5") as caught:
        check(x + y)
    assert "check(x + y)" in str(caught.value)
    y.set_value(np.ones(3))
    check(x + y)


def test_data_clash_through_an_input():
    x = pt.vector("x")
    with pytest.raises(ShapeError, match="length 5"):
        check([x + data("a", np.ones(3)), x + data("b", np.ones(5))])


def test_all_problems_are_told_at_once():
    a, b = data("a", np.ones(3)), data("b", np.ones((2, 4)))
    with pytest.raises(IndexRangeError, match="2 shape problems") as caught:
        check([a[data("i", [1, 2, 3])], b @ a])
    assert "1-based" in str(caught.value)
    assert "axis 1 of b has length 4" in str(caught.value)


def test_a_long_report_is_cut():
    a = data("a", np.ones(3))
    with pytest.raises(ShapeError, match="and 5 more"):
        check([a + data(f"b{k}", np.ones(4 + k)) for k in range(25)])


def test_a_dimension_that_only_one_side_declares_is_named():
    x = tensor("x", ("rows",))
    with pytest.raises(ShapeError, match=r"axis 0 of x \(from rows\) has length"):
        check([x + data("a", np.ones(3)), x + data("b", np.ones(5))])


@pytest.mark.parametrize(
    "labels",
    [
        lambda i: i + 1,
        lambda i: (i * 1.5).astype("int32"),
        lambda i: data("table", [0, 7, 1])[i],
        lambda i: pt.cumsum(i),
    ],
)
def test_labels_computed_from_data(labels):
    a, i = data("a", np.ones(3)), data("i", [0, 0, 0])
    check(a[labels(i)])
    i.set_value(np.array([0, 1, 2]))
    with pytest.raises(IndexRangeError):
        check(a[labels(i)])


def test_a_lazy_branch_may_be_invalid():
    a, b = data("a", np.ones(3)), data("b", np.ones(4))
    check(ifelse(pt.scalar("c") > 0, a + b, a))


def test_inside_a_scan():
    rows, w = data("rows", np.ones((2, 3))), data("w", np.ones(4))
    out = pytensor.scan(lambda row: row * w, sequences=[rows], return_updates=False)
    with pytest.raises(ShapeError, match="w has length 4"):
        check(out)
    rows.set_value(np.ones((0, 3)))
    check(out)


def test_likely_fixes():
    with pytest.raises(ShapeError, match=r"^Add(.|\n)*swapped"):
        check(data("a", np.ones((2, 3))) + data("b", np.ones((3, 2))))
    with pytest.raises(ShapeError, match="to stretch a"):
        check(data("a", np.ones(1)) + data("b", np.ones(3)))


def test_function_graphs_and_functions():
    out = data("a", np.ones(3)) + data("b", np.ones(4))
    function = pytensor.function([], out, mode=pytensor.Mode("py", None))
    for subject in (FunctionGraph(outputs=[out]), function):
        with pytest.raises(ShapeError, match="length 4"):
            check(subject)


def test_other_subjects_are_refused():
    with pytest.raises(TypeError, match="not ndarray"):
        check(np.ones(3))
