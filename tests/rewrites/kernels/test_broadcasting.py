from itertools import product

import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import FunctionGraph, graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.scalar import constant

from rewrites import enabled, numpy_broadcasting
from rewrites.guard import Check
from rewrites.guard.stretch import Stretch
from tests.support import ramp


def unchecked(output):
    """Return the graph without its checks, which the guard would have moved out."""
    output = numpy_broadcasting(output)
    tokens = [v for v in ancestors([output]) if isinstance(v.owner_op, Check)]
    return graph_replace([output], dict.fromkeys(tokens, constant(True, dtype="bool")))


def rewritten(inputs, output):
    fgraph = FunctionGraph(inputs, [numpy_broadcasting(output)])
    with enabled():
        Mode("numba", "fast_run").excluding("inplace").optimizer.rewrite(fgraph)
    return [node.op for node in fgraph.toposort()]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_every_way_in_which_vectors_stretch(compare, dtype):
    inputs = x, y, z = [pt.vector(dtype=dtype) for _ in range(3)]
    calls = [
        [ramp(m).astype(dtype) / 50 for m in lengths]
        for n in (0, 3, 70)
        for lengths in product([1, n], repeat=3)
    ]
    compare(inputs, unchecked(pt.exp(x) * y + z), *calls)


def test_every_way_in_which_matrices_stretch(compare):
    inputs = a, b = pt.matrices("a", "b")
    shapes = [(1, 1), (5, 1), (1, 9), (5, 9)]
    calls = [[ramp(*s) / 50, ramp(*t)] for s, t in product(shapes, repeat=2)]
    calls.append([ramp(0, 1), ramp(1, 9)])
    compare(inputs, unchecked(pt.exp(a) * b), *calls)


def test_more_operands_than_a_loop_gets_copies_for(compare):
    inputs = pt.vectors(6)
    calls = [[ramp(n) for n in lengths] for lengths in ([9] * 6, [1, 9] * 3, [1] * 6)]
    compare(inputs, unchecked(sum(inputs)), *calls)


def test_lengths_that_do_not_fit_touch_no_memory(as_kernel):
    x, y = pt.vectors("x", "y")
    kernel = as_kernel([x, y], [Stretch(0)(x, y.shape[0]) + y])
    with pytest.raises(ValueError, match="do not broadcast"):
        kernel(ramp(2), ramp(100))


def test_a_stretch_is_fused_or_else_stays_a_view():
    a, b = pt.tensor3s("a", "b")
    assert not any(isinstance(op, Stretch) for op in rewritten([a, b], a + b))
    ops = rewritten([a, b], pt.linalg.solve(a, b, assume_a="tridiagonal"))
    assert [op.is_view for op in ops if isinstance(op, Stretch)] == [True, True]
