"""Convolutions, running sums, diagonals and batches of other ops."""

from functools import partial

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.replace import vectorize_graph
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.signal.conv import Convolve1d, convolve1d, convolve2d

from rewrites.kernels.lowering import can_lower

rng = np.random.default_rng(0)


def drawn(*shapes):
    return [rng.normal(size=shape) for shape in shapes]


@pytest.mark.parametrize(
    ("convolve", "shapes"),
    [
        (convolve1d, [(5, 70), (5, 8)]),
        (convolve1d, [(40,), (2, 90)]),
        (convolve1d, [(1,), (3,)]),
        (partial(convolve2d, method="direct"), [(2, 9, 20), (3, 2)]),
    ],
)
def test_convolutions_and_their_gradients(compare, convolve, shapes):
    inputs = [pt.tensor(shape=shape) for shape in shapes]
    outputs = [convolve(*inputs, mode=mode) for mode in ("full", "valid", "same")]
    cost = sum((output**2).sum() for output in outputs)
    gradients = pytensor.graph.rewrite_graph(pytensor.grad(cost, inputs), clone=False)
    compare(inputs, outputs + gradients, drawn(*shapes))


def test_a_convolution_whose_mode_and_lengths_only_the_call_tells(compare, as_kernel):
    a, b, full = pt.dvector(), pt.dvector(), pt.scalar(dtype="bool")
    output = Convolve1d()(a, b, full)
    pairs = [drawn(n, k) for n, k in ((30, 4), (4, 30), (9, 9), (1, 1))]
    pairs.append([np.ones(5), np.array([1, np.inf, 1])])
    compare([a, b, full], [output], *([*x, m] for x in pairs for m in (True, False)))
    with pytest.raises(ValueError, match="empty"):
        as_kernel([a, b, full], [output])([1, 2], [], True)


@pytest.mark.parametrize("shape", [(None, None, None), (3, 11, 13)])
def test_running_sums_along_every_axis(compare, shape):
    x = pt.tensor(shape=shape)
    outputs = [f(x[::-1], axis) for f in (pt.cumsum, pt.cumprod) for axis in range(3)]
    shapes = [(3, 11, 13), *[(2, 0, 3), (2, 3, 0), (1, 1, 1)] * (None in shape)]
    compare([x], outputs, *(drawn(each) for each in shapes))


@pytest.mark.parametrize("n", [3, None])
def test_diagonals(compare, n):
    x, rows = pt.tensor(shape=(n,)), pt.tensor(shape=(10, n))
    outputs = [pt.diag(x, k) * 2 for k in (0, 2, -1)]
    outputs += [pt.basic.alloc_diag(rows, k, 0, 2) for k in (0, 1)]
    outputs += [vectorize_graph(pt.diag(x), {x: rows}), pt.eye(x.size, 4, 1)]
    outputs.append(pt.linalg.block_diag(rows[:, None], rows[:2].T > 0, x[:, None]))
    compare([x, rows], outputs, drawn(3, (10, 3)))


def test_a_batch_of_any_op_with_its_checks(compare, as_kernel):
    x, i = pt.dvector(), pt.lscalar()
    core = OpFromGraph([x, i], [x[i] * x[::-1], x.max()])
    rows, positions = pt.tensor(shape=(None, 1, None)), pt.lvector()
    outputs = Blockwise(core, signature="(n),()->(n),()")(rows, positions)
    inputs, values = [rows, positions], drawn((4, 1, 9))
    compare(inputs, outputs, [*values, [8, -9, 0]])
    with pytest.raises(IndexError):
        as_kernel(inputs, outputs)(*values, [0, 9])


def test_a_batch_of_gathers_keeps_the_checks_of_stock():
    x, i = pt.dvector(), pt.lvector()
    gather = Blockwise(OpFromGraph([x, i], [x[i]]), signature="(n),(k)->(k)")
    assert not can_lower(gather(pt.dmatrix(), pt.lmatrix()).owner)
