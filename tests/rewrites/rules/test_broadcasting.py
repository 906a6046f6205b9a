import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import graph_replace

import rewrites
from rewrites.guard.stretch import Resize


@pytest.mark.parametrize(
    ("length", "is_settled"), [(1, True), (3, True), (None, False)]
)
def test_lengths_that_are_fixed_later_need_no_test(length, is_settled):
    x, y = pt.vectors("x", "y")
    cost = rewrites.numpy_broadcasting(x * y).sum()
    fixed = pt.vector("fixed", shape=(length,))
    graph = graph_replace(pytensor.grad(cost, x), {x: fixed, y: pt.arange(3.0)})
    with rewrites.enabled():
        f = pytensor.function([fixed], graph, mode=Mode("py", "fast_run"))
    nodes = f.maker.fgraph.apply_nodes
    assert any(isinstance(node.op, Resize) for node in nodes) != is_settled
    np.testing.assert_allclose(
        f(np.ones(length or 1)), [0, 1, 2] if length == 3 else [3]
    )
