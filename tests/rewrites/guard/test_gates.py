import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.tensor.shape import Shape_i

from shape_infer import ShapeError
from tests.support import compiled


def test_a_check_may_read_the_length_of_the_value_that_waits_for_it():
    x = pt.vector("x")
    f = compiled([x], x.reshape(((Shape_i(0)(x) * x.min()).astype("int64"), 1)))
    np.testing.assert_array_equal(f([1, 2]), [[1], [2]])
    with pytest.raises(ShapeError, match="do not fit"):
        f([2, 3])
