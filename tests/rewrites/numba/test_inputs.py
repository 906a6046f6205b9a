"""A kernel reads every array where it is, whether numba calls it or Python does."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FrozenFunctionGraph
from pytensor.link.numba import NumbaLinker

from rewrites.backends.numba import compiled
from rewrites.kernels.op import Kernel

VALUES = np.arange(12.0).reshape(3, 4) - 5


def packed(values, first="i4"):
    table = np.zeros(values.shape, [("key", first), ("value", values.dtype)])
    table["value"] = values
    return table["value"]


def unaligned(values, order):
    result = np.ndarray(
        values.shape, float, bytearray(values.nbytes + 1), 1, None, order
    )
    result[...] = values
    return result


ARRAYS = {
    "packed": packed(VALUES),
    "packed after a byte": packed(VALUES, "i1"),
    "packed and reversed": packed(VALUES)[::-1, ::-2],
    "packed and empty": packed(VALUES)[:0],
    "packed integers": packed(VALUES.astype("int32"), "i1"),
    "unaligned": unaligned(VALUES, "C"),
    "unaligned in F order": unaligned(VALUES, "F"),
    "in F order": np.asfortranarray(VALUES),
    "reversed": VALUES[::-1, ::-1],
    "repeated": np.broadcast_to(VALUES[0], (3, 4)),
}


@pytest.fixture(scope="module", params=["in place", "copied"])
def callers(request):
    x = pt.dmatrix("x")
    kernel = Kernel(FrozenFunctionGraph.from_io([x], [2 * x, x.T @ x]))
    kernel.compiled.keeps_layout = [request.param == "in place"]
    mode = Mode(NumbaLinker(), None)
    function = pytensor.function([x], kernel(x), mode=mode, trust_input=True)
    return {"numba": function, "Python": kernel.compiled}


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("caller", ["numba", "Python"])
def test_an_array_of_any_strides_is_read_right(callers, caller, name, monkeypatch):
    monkeypatch.setattr(compiled, "MAX_REORDERED", 0)
    x = ARRAYS[name]
    np.testing.assert_equal(callers[caller](x), [2 * x, x.T @ x])


def test_swapped_bytes_are_put_in_order(callers):
    swapped = VALUES.astype(VALUES.dtype.newbyteorder())
    np.testing.assert_equal(callers["Python"](swapped)[0], 2 * VALUES)


def test_an_array_of_another_rank_is_refused(callers):
    with pytest.raises(TypeError, match="1 axes where 2"):
        callers["Python"](VALUES[0])
