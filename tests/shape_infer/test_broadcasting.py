from itertools import product

import numpy as np
import pytest

from shape_infer import Dim, ShapeError, broadcast_shapes, eq
from shape_infer.sizes import evaluate

a, b, c = map(Dim, "abc")


def test_the_result_is_numpys_at_every_size():
    shape = broadcast_shapes((a, b), (c,), (b, 1), (1, a))
    for values in product(range(4), repeat=3):
        i, j, k = values
        try:
            expected = np.broadcast_shapes((i, j), (k,), (j, 1), (1, i))
        except ValueError:
            continue
        sizes = dict(zip((a, b, c), values, strict=True))
        assert tuple(evaluate(length, sizes) for length in shape) == expected


def test_what_is_settled_is_simple():
    big = Dim("big", min=2)
    assert broadcast_shapes((1, a), (a, 1)) == (a, a)
    assert broadcast_shapes(("a", 3), (b,)) == (a, 3)
    assert broadcast_shapes((a,), (big,)) == broadcast_shapes((big,), (a,)) == (big,)
    assert broadcast_shapes((0,), (1,)) == (0,)
    assert broadcast_shapes((a,), (b,), given=[eq(a, 1)]) == (b,)
    assert broadcast_shapes() == broadcast_shapes(()) == ()


def test_an_explicit_map_of_axes():
    assert broadcast_shapes((a, b), (a,), axes=[None, (0,)]) == (a, b)
    assert broadcast_shapes((a,), (b, c), axes=[(1,), (3, 0)]) == (c, a, 1, b)


@pytest.mark.parametrize(
    "shapes", [[(3,), (4,)], [(3,), (a,), (4,)], [(a + 2,), (a + 3,)], [(0,), (a + 2,)]]
)
def test_shapes_that_never_broadcast(shapes):
    with pytest.raises(ShapeError, match="meet on axis 0"):
        broadcast_shapes(*shapes)


@pytest.mark.parametrize("axes", [[], [(0,)], [(0, 0)], [(-1, 0)], [(0, 1.0)], [0]])
def test_a_bad_map_is_refused(axes):
    with pytest.raises(ValueError, match="axes"):
        broadcast_shapes((a, b), axes=axes)


@pytest.mark.parametrize("shape", [(None,), 3, "ab", (1.5,), (-1,)])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises((TypeError, ValueError), match="shape 1"):
        broadcast_shapes((a,), shape)
