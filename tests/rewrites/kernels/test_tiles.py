import numpy as np
import pytensor.tensor as pt
import pytest
from pytensor.graph import FunctionGraph

from rewrites.backends.numba import compiled
from rewrites.kernels.ir import tiles
from rewrites.kernels.lowering import lower_program

X, b, group = pt.dmatrix("X"), pt.dvector("b"), pt.vector("group", dtype="uint8")
mean = X @ b


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "TILE_BYTES", 2**10)
    monkeypatch.setattr(tiles, "LEAST_RUN", 8)
    monkeypatch.setattr(compiled, "MAX_REORDERED", 0)


@pytest.mark.parametrize(
    ("slope", "is_tiled"),
    [
        (pt.tanh(mean + b[group]) * pt.arange(X.shape[0]), True),
        (mean - mean.sum(), False),
        (pt.tanh(mean)[::-1] + mean, False),
        (pt.zeros_like(mean)[group].inc(mean), False),
    ],
)
def test_two_products_share_tiles_if_rows_stand_alone(compare, slope, is_tiled):
    inputs = [X, b, group]
    outputs = [X.T @ slope, slope.sum(), pt.zeros_like(b)[group].inc(slope), mean]
    steps = lower_program(FunctionGraph(inputs, outputs)).steps
    assert any(isinstance(step, tiles.Tiles) for step in steps) == is_tiled

    rng, calls = np.random.default_rng(0), []
    for n, k, order in [
        (101, 5, "C"),
        (32, 7, "F"),
        (9, 200, "C"),
        (9, 200, "F"),
        (0, 3, "C"),
    ]:
        matrix = np.asarray(rng.normal(size=(n, k)), order=order)
        calls.append(
            [matrix, rng.normal(size=k), rng.integers(3, size=n, dtype="uint8")]
        )
    compare(inputs, outputs, *calls)
