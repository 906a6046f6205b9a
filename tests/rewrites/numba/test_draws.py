"""A seed gives the draws that it gives in stock's numba code."""

from functools import partial

import numba
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytensor.tensor.random.basic as rv
import pytest
from pytensor.compile.mode import Mode
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify

from rewrites.backends.numba import draws, stepwise
from rewrites.backends.numba.linker import StagedLinker

# Generators choose among methods by the size of their parameters.
WIDE = np.array([0.05, 0.6, 1.0, 2.5, 14.0, 700.0])
SHARES = np.array([0.0, 0.02, 0.3, 0.5, 0.93, 1.0])
COUNTS = np.array([3, 0, 40, 5000, 900, 7])
SIMPLEX = np.array([[0.2, 0.5, 0.3], [0.0, 0.1, 0.9]] * 3)
COVARIANCES = np.array([[[2.0, 0.3], [0.3, k]] for k in WIDE])
PARAMETERS = {
    **dict.fromkeys([rv.NormalRV, rv.HalfNormalRV, rv.CauchyRV], (-WIDE, WIDE)),
    **dict.fromkeys([rv.GumbelRV, rv.LaplaceRV, rv.LogisticRV], (-WIDE, WIDE)),
    **dict.fromkeys([rv.GammaRV, rv.InvGammaRV, rv.ParetoRV], (WIDE, WIDE[::-1])),
    **dict.fromkeys([rv.BetaRV, rv.WaldRV], (WIDE, np.roll(WIDE, 1))),
    **dict.fromkeys([rv.ExponentialRV, rv.PoissonRV, rv.WeibullRV], (WIDE,)),
    rv.LogNormalRV: (-WIDE, SHARES),
    rv.VonMisesRV: (SHARES, WIDE),
    rv.UniformRV: (-WIDE, SHARES),
    rv.TriangularRV: (-WIDE, SHARES, WIDE + 1),
    rv.StudentTRV: (WIDE, SHARES, WIDE),
    rv.BernoulliRV: (SHARES,),
    rv.GeometricRV: (SHARES.clip(0.001),),
    rv.BinomialRV: (COUNTS, SHARES),
    rv.NegBinomialRV: (WIDE, SHARES.clip(0.001)),
    rv.IntegersRV: (-COUNTS, COUNTS**3 + 1),
    rv.CategoricalRV: (SIMPLEX,),
    rv.DirichletRV: (SIMPLEX + WIDE[:3],),
    rv.MultinomialRV: (COUNTS, SIMPLEX),
    rv.MvNormalRV: (SIMPLEX[:, :2], COVARIANCES),
}


def function_of(draw, linker, seed=5):
    rng = pt.random.shared_rng(seed=seed)
    after, result = draw(rng=rng, return_next_rng=True)
    return pytensor.function([], result, updates={rng: after}, mode=Mode(linker))


def test_every_kind_is_compared():
    assert PARAMETERS.keys() == draws._DRAWS.keys()


@pytest.mark.parametrize("kind", PARAMETERS, ids=lambda kind: kind.__name__)
def test_the_draws_are_numbas(kind, monkeypatch):
    """The reference is the core of stock's code, entry by entry, for a cheap test."""
    monkeypatch.setattr(stepwise, "_compiled_alone", pytest.fail)
    op = kind(method="cholesky") if kind is rv.MvNormalRV else kind()
    parameters = PARAMETERS[kind]
    node = op(*parameters, rng=pt.random.rng(), return_next_rng=True)[1].owner
    core = numba_core_rv_funcify(node.op, node)
    core = core[0] if isinstance(core, tuple) else core
    compiled = numba.njit(lambda rng, *values: core(rng, *values))
    for given, size, rows in [
        (parameters, (50, 6), [k % 6 for k in range(300)]),
        (parameters, None, range(6)),
        ([x[2] for x in parameters], (3,), [2] * 3),
        ([x[4] for x in parameters], None, [4]),
    ]:
        ours = function_of(partial(op, *given, size=size), StagedLinker())
        rng = np.random.default_rng(5)
        for _ in range(2):
            wanted = [compiled(rng, *(x[k] for x in parameters)) for k in rows]
            np.testing.assert_allclose(ours().ravel(), np.ravel(wanted), 1e-9, 1e-12)


def test_very_many_normal_draws_move_to_numba_with_the_same_bits(monkeypatch):
    def drawn():
        return function_of(
            partial(rv.normal, 1.0, 0.3, size=(500, 400)), StagedLinker()
        )()

    monkeypatch.setattr(draws, "_standard_normal", source := draws._StandardNormal())
    first = drawn()
    assert not source.compiled.signatures
    source.drawn = source.HOT
    np.testing.assert_array_equal(drawn(), first)
    assert source.compiled.signatures
