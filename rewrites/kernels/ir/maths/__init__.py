"""Functions of float64, free of branches so that they vectorise.

A value has the same bits in any lane and outside a loop. Graphs rely on that: the
gradient of a maximum compares values that may have been computed in different loops.
"""

from rewrites.kernels.ir.maths.error import erf, erfc, erfcx
from rewrites.kernels.ir.maths.gamma import digamma, gammaln, incomplete
from rewrites.kernels.ir.maths.logarithms import (
    exp,
    expm1,
    log,
    log1mexp,
    log1p,
    power,
    sigmoid,
    softplus,
    tanh,
)
from rewrites.kernels.ir.maths.tools import DOUBLE, foreign
from rewrites.kernels.ir.maths.trigonometry import cos, sin

__all__ = [
    "DOUBLE",
    "cos",
    "digamma",
    "erf",
    "erfc",
    "erfcx",
    "exp",
    "expm1",
    "foreign",
    "gammaln",
    "incomplete",
    "log",
    "log1mexp",
    "log1p",
    "power",
    "sigmoid",
    "sin",
    "softplus",
    "tanh",
]
