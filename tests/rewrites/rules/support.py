"""Compare a graph before and after the rewrites that precede the gradient."""

from math import prod

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode
from pytensor.graph import rewrite_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise

import rewrites
from rewrites.slopes.hold import is_held
from rewrites.slopes.passes import ReleaseHolds

AS_WRITTEN = Mode("py", None)


def vector(n, dtype="float64"):
    return pt.tensor(shape=(n,), dtype=dtype)


def rewritten(graph):
    with rewrites.enabled():
        return rewrite_graph(graph, include=["canonicalize", "stabilize"], clone=True)


def computed(graph):
    """Return what is computed for the value, which needs no hold and no mask."""
    if any(map(is_held, ancestors([graph]))):
        graph = rewrite_graph(graph, [], custom_rewrite=ReleaseHolds(), clone=True)
    return [x for x in ancestors([graph]) if x.owner is not None]


def largest(graph):
    """Return the size of the largest tensor that is computed."""
    shapes = [getattr(x.type, "shape", ()) for x in computed(graph)]
    return max((prod(shape) for shape in shapes if None not in shape), default=0)


def results_of(graph, op):
    """Return the outputs of an op class, or of an elementwise op."""
    if isinstance(op, Elemwise):
        return [x for x in computed(graph) if x.owner.op == op]
    return [x for x in computed(graph) if isinstance(x.owner.op, op)]


def value_and_gradient(graph, point):
    inputs = list(point)
    floats = [x for x in inputs if x.dtype.startswith("float")]
    gradient = []
    if graph.dtype.startswith("float"):
        gradient = pt.grad(graph.sum(), floats, disconnected_inputs="ignore")
    function = pytensor.function(
        inputs, [graph, *gradient], mode=AS_WRITTEN, on_unused_input="ignore"
    )
    with np.errstate(all="ignore"):
        return function(*(np.asarray(v, x.dtype) for x, v in point.items()))


def compared(graph, point, rtol=1e-9, gradient=True):
    """Return the rewritten graph, once its value and gradient have been checked."""
    new = rewritten(graph)
    assert (new.dtype, new.ndim) == (graph.dtype, graph.ndim)
    pairs = zip(
        value_and_gradient(new, point), value_and_gradient(graph, point), strict=True
    )
    for got, expected in list(pairs)[: None if gradient else 1]:
        scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1e-3)
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, rtol=rtol, atol=rtol * scale)
    return new
