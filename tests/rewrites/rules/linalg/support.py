"""Densities, and the way from one to its gradient that PyMC and nutpie take."""

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

from rewrites.engine.journal import recording
from tests.rewrites.rules.support import rewritten
from tests.support import PYTHON, compiled


def gaussian(covariance, rows):
    factor = pt.linalg.cholesky(covariance)
    white = pt.linalg.solve_triangular(factor, rows, lower=True, b_ndim=1)
    diagonal = pt.diagonal(factor, axis1=-2, axis2=-1)
    density = -(white**2).sum(-1) / 2 - pt.log(diagonal).sum(-1)
    return pt.switch(pt.all(diagonal > 0), density.sum(), -np.inf)


def prepared(cost):
    """Return the graph before its gradient is taken, and the rules that fired."""
    with recording() as events, pytensor.config.change_flags(on_opt_error="raise"):
        new = rewritten(cost)
    return new, {event.rule for event in events if event.unproved is None}


def ours(cost, inputs, linker=PYTHON):
    new, fired = prepared(cost)
    return compiled(inputs, [new, *pt.grad(new, inputs)], linker), fired


def stock(cost, inputs):
    outputs = [cost, *pt.grad(cost, inputs)]
    return pytensor.function(inputs, outputs, mode=Mode(PYTHON, None))


def assert_close(got, expected, rtol=1e-9):
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol, rtol * np.abs(b).max(initial=0))


def agreeing(cost, point, linker=PYTHON, rtol=1e-9):
    """Return the rules that fired, once value and gradient are seen to be stock's."""
    function, fired = ours(cost, list(point), linker)
    values = [np.asarray(v, x.dtype) for x, v in point.items()]
    assert_close(function(*values), stock(cost, list(point))(*values), rtol)
    return fired
