"""What a Gaussian or Student density needs of a covariance, with slopes in closed form.

Each op takes the parts of a covariance `K`, and then a matrix of rows `b`. It gives
`log(det(K)) / 2`, and `b @ inv(K) @ b` for each row. Both are NaN unless `K` is positive
definite. The ops are inlined when a function is compiled, and a slope then shares its
factorisation with the value.
"""

from typing import NamedTuple

import pytensor
import pytensor.tensor as pt
from pytensor.compile.builders import OpFromGraph
from pytensor.conditional.op import IfElse
from pytensor.gradient import DisconnectedType
from pytensor.graph import Variable
from pytensor.tensor.symbolic import TensorSymbolicOp

from rewrites.linalg.triangular import Fold, InverseFromFactor, Variables


class Density(TensorSymbolicOp):
    inline = True

    def slopes(
        self, inputs: Variables, of_det: Variable, of_rows: Variable
    ) -> Variables:
        """Return the slope in each input, given those in the two outputs."""
        raise NotImplementedError

    def pullback(
        self, inputs: Variables, outputs: Variables, cotangents: Variables
    ) -> Variables:
        return self.slopes(inputs, *_filled(outputs, cotangents))


def _filled(outputs: Variables, cotangents: Variables) -> list[Variable]:
    return [
        out.zeros_like()
        if isinstance(slope.type, DisconnectedType)
        else slope.astype(out.type.dtype)
        for out, slope in zip(outputs, cotangents, strict=True)
    ]


def _whitened(covariance: Variable, rows: Variable) -> tuple[Variable, Variable]:
    factor = pt.linalg.cholesky(covariance)
    return factor, pt.linalg.solve_triangular(factor, rows.T, lower=True)


class DenseDensity(Density):
    """Of any covariance. Only its lower triangle is read."""

    def build_inner_graph(self, covariance: Variable, rows: Variable) -> list[Variable]:
        factor, white = _whitened(covariance, rows)
        return [pt.log(pt.diagonal(factor)).sum(), pt.sqr(white).sum(0)]

    def slopes(
        self, inputs: Variables, of_det: Variable, of_rows: Variable
    ) -> Variables:
        factor, white = _whitened(*inputs)
        solved = pt.linalg.solve_triangular(factor.T, white, lower=False)
        weighted = solved * of_rows
        whole = of_det / 2 * InverseFromFactor()(factor) - weighted @ solved.T
        return [Fold()(whole), 2 * weighted.T]


class Shortcut(NamedTuple):
    """A quick way to a density, and whether it is as accurate as Cholesky's here."""

    is_accurate: Variable
    results: Variables


class StructuredDensity(Density):
    """Takes a shortcut at each point where that is accurate, and else the dense way."""

    def covariance(self, *parts: Variable) -> Variable:
        raise NotImplementedError

    def quick_values(self, *inputs: Variable) -> Shortcut:
        raise NotImplementedError

    def quick_slopes(self, *inputs_and_slopes: Variable) -> Shortcut:
        raise NotImplementedError

    def dense_values(self, *inputs: Variable) -> list[Variable]:
        return DenseDensity()(self.covariance(*inputs[:-1]), inputs[-1])

    def build_inner_graph(self, *inputs: Variable) -> list[Variable]:
        own = _of_any_size(inputs)
        dense = OpFromGraph(own, self.dense_values(*own))
        return _either(self.quick_values(*inputs), dense(*inputs))

    def slopes(
        self, inputs: Variables, of_det: Variable, of_rows: Variable
    ) -> Variables:
        own, given = _of_any_size(inputs), _of_any_size([of_det, of_rows])
        known = dict(zip(self.dense_values(*own), given, strict=True))
        dense = OpFromGraph(own + given, pytensor.grad(None, own, known_grads=known))
        arguments = *inputs, of_det, of_rows
        return _either(self.quick_slopes(*arguments), dense(*arguments))


def _of_any_size(variables: Variables) -> list[Variable]:
    """Return inputs for a graph that is seldom run, and is to hold no large constant."""
    shapes = ([n if n == 1 else None for n in x.type.shape] for x in variables)
    return [x.type.clone(shape=n)() for x, n in zip(variables, shapes, strict=True)]


class _Either(IfElse):
    """Stock's has no gradient unless the cost depends on all of its outputs."""

    def pullback(
        self, inputs: Variables, outputs: Variables, cotangents: Variables
    ) -> Variables:
        return super().pullback(inputs, outputs, _filled(outputs, cotangents))


def _either(shortcut: Shortcut, dense: Variables) -> list[Variable]:
    """The dense way is one op: what two branches share is computed before either."""
    quick = shortcut.results
    alike = [
        pt.specify_shape(x.astype(like.type.dtype), like.type.shape)
        for x, like in zip(dense, quick, strict=True)
    ]
    return _Either(n_outs=len(quick))(shortcut.is_accurate, *quick, *alike)
