"""Convolutions and Fourier transforms."""

from typing import Any

from pytensor.graph import Apply
from pytensor.tensor.fft import IRFFTOp, RFFTOp
from pytensor.tensor.fourier import Fourier
from pytensor.tensor.signal.conv import Convolve1d, Convolve2d

from shape_infer.registry import Shapes, register
from shape_infer.scope import Scope
from shape_infer.sizes import SizeLike, all_of, maximum, ne, select


@register(Convolve1d)
@register(Convolve2d)
def convolve(op: Convolve1d | Convolve2d, node: Apply, scope: Scope) -> Shapes:
    x, kernel, mode = node.inputs
    is_full = ne(scope.value(mode), 0)
    for axis in (*scope.axes(x), *scope.axes(kernel)):
        scope.require(axis.length > 0, "{axis} is empty", axis=axis)
    pairs = list(zip(scope.shape(x), scope.shape(kernel), strict=True))
    if len(pairs) > 1:
        scope.require(
            is_full
            | all_of(n >= k for n, k in pairs)
            | all_of(n <= k for n, k in pairs),
            "in valid mode, one of {x} and {kernel} must be the longer on every axis",
            x=x,
            kernel=kernel,
        )
    full = [maximum(n + k - 1, 0) for n, k in pairs]
    valid = [maximum(n - k, k - n) + 1 for n, k in pairs]
    return [[select(is_full, a, b) for a, b in zip(full, valid, strict=True)]]


def _points(lengths: list[Any], scope: Scope) -> list[SizeLike]:
    for n in lengths:
        scope.require(n > 0, "a transform needs at least one point, not {n}", n=n)
    return [maximum(n, 0) for n in lengths]


@register(RFFTOp)
@register(IRFFTOp)
def real_fft(op: RFFTOp | IRFFTOp, node: Apply, scope: Scope) -> Shapes:
    x, lengths = node.inputs
    [count] = scope.shape(lengths)
    if not isinstance(count, int) or not count:
        return [None]
    points = _points(scope.values(lengths, count), scope)
    if isinstance(op, IRFFTOp):
        return [[*scope.shape(x)[: -count - 1], *points]]
    return [[*scope.shape(x)[:-count], *points[:-1], points[-1] // 2 + 1, 2]]


@register(Fourier)
def fourier(op: Fourier, node: Apply, scope: Scope) -> Shapes:
    x, n, axis = node.inputs
    shape, at = list(scope.shape(x)), scope.value(axis)
    if not isinstance(at, int):
        return [None]
    [shape[at]] = _points([scope.value(n)], scope)
    return [shape]
