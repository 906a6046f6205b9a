"""Direct convolution, in one dimension or two."""

import itertools
import math
import operator
from collections.abc import Iterator
from functools import reduce

from pytensor.graph import Apply, Op
from pytensor.tensor.signal.conv import Convolve1d, Convolve2d

from rewrites.kernels.ir.domain import long_axes, static_size
from rewrites.kernels.ir.expr import (
    ZERO,
    Expr,
    Index,
    Shape,
    literal,
    maximum,
    minimum,
    multiply_add,
    select,
)
from rewrites.kernels.ir.statements import Store, loop_indices
from rewrites.kernels.ir.tensor import Along, Computed, Formula, Strided, Tensor, scalar
from rewrites.kernels.lowering.batches import common_batch, lower_batched
from rewrites.kernels.lowering.context import Context, UnsupportedError
from rewrites.kernels.lowering.elemwise import convert
from rewrites.kernels.lowering.reductions import reduction

MAX_WRITTEN = 32  # The most weights that are written out in the reader's loop.
MAX_DIRECT_2D = 256  # With more weights, and more results, SciPy's FFT is quicker.


@lower_batched(Convolve1d)
@lower_batched(Convolve2d)
def _convolve(
    op: Op, node: Apply, ctx: Context, a: Tensor, b: Tensor, mode: Tensor
) -> Tensor:
    dtype, ndim = node.outputs[0].type.dtype, op.ndim
    if not dtype.startswith("float") or _wants_fft(op, node):
        raise UnsupportedError(op)
    flags = mode.transpose([*range(len(mode.shape)), *[None] * ndim])
    a, b, _ = common_batch(ctx, ndim, convert(a, dtype), convert(b, dtype), flags)
    is_full = _the_one_mode(mode, ctx)
    pairs = list(zip(a.shape[-ndim:], b.shape[-ndim:], strict=True))
    a_leads, b_leads, is_filled = (
        reduce(operator.and_, itertools.starmap(test, pairs))
        for test in (operator.ge, operator.le, lambda n, k: minimum(n, k) > 0)
    )
    ctx.require(is_filled, ValueError, "an input of a convolution is empty")
    if ndim > 1:
        fits = is_full | a_leads | b_leads
        ctx.require(fits, ValueError, "neither input of a convolution covers the other")
    shape = a.shape[:-ndim] + tuple(
        select(is_full, maximum(n + k - 1, 0), maximum(n, k) - minimum(n, k) + 1)
        for n, k in pairs
    )

    if is_full.value is False and (a_leads.value or b_leads.value):
        signal, weights = (a, b) if a_leads.value else (b, a)
        count = static_size(weights.shape[-ndim:])
        if count <= min(MAX_WRITTEN, static_size(shape[-ndim:])):
            return _written_out(signal.stored(), weights, shape, ndim)

    def whole(target: Strided) -> list[Store]:
        """A loop for each case. Those of the cases that do not hold are empty."""
        fill, stores = scalar(literal(0, dtype)).broadcast(shape).write(target), []
        for signal, weights, leads in ((a, b, a_leads), (b, a, ~a_leads)):
            for case, holds in ((_full, is_full), (_valid, ~is_full)):
                if False not in (holds.value, leads.value):
                    spread, terms = case(
                        signal.stored(), weights, target, ndim, holds & leads
                    )
                    stores += spread.assign(terms, "add", fill, limit=0)
        return fill + stores

    return Computed(dtype, shape, [a, b], whole=whole)


def _the_one_mode(mode: Tensor, ctx: Context) -> Expr:
    """A gradient repeats the flag for the whole batch."""
    if not long_axes(mode.shape):
        return mode.item()
    if not (flag := mode.at(loop_indices(mode.shape))).level:
        return flag
    some, every = (
        reduction(mode, range(len(mode.shape)), op).item() for op in ("or", "and")
    )
    ctx.require(every | ~some, ValueError, "a batch of convolutions mixes modes")
    return some


def _wants_fft(op: Op, node: Apply) -> bool:
    if op.ndim == 1 or op.method == "direct":
        return False
    shapes = (var.type.shape[-2:] for var in (*node.inputs[:2], *node.outputs))
    least = min(math.inf if None in shape else math.prod(shape) for shape in shapes)
    return op.method == "fft" or least > MAX_DIRECT_2D


def _flipped(x: Tensor, ndim: int) -> Tensor:
    first = len(x.shape) - ndim
    axes = [
        Along(i) if i < first else Along(i, n - 1, -1) for i, n in enumerate(x.shape)
    ]
    return x.view(x.shape, axes)


def _written_out(signal: Strided, weights: Tensor, shape: Shape, ndim: int) -> Tensor:
    weights = _flipped(weights, ndim)

    def shifts() -> Iterator[Index]:
        lengths = weights.shape[-ndim:]
        return itertools.product(*(map(literal, range(k.value)) for k in lengths))

    def entry(index: Index) -> Expr:
        batch, total = index[:-ndim], literal(0, signal.dtype)
        for shift in shifts():
            value = signal.at((*batch, *map(operator.add, index[-ndim:], shift)))
            total = multiply_add(value, weights.at(batch + shift), total)
        return total

    return Computed(signal.dtype, shape, [signal, weights], entry)


def _full(
    signal: Strided, weights: Tensor, target: Strided, ndim: int, holds: Expr
) -> tuple[Strided, Tensor]:
    """Each weight adds the signal in at its own shift."""
    shape = (*weights.shape, *(select(holds, n, ZERO) for n in signal.shape[-ndim:]))

    def term(index: Index) -> Expr:
        return weights.at(index[:-ndim]) * signal.at(index[: -2 * ndim] + index[-ndim:])

    strides = target.strides + target.strides[-ndim:]
    spread = Strided(target.buffer, shape, strides, target.offset)
    return spread, Formula(signal.dtype, shape, term)


def _valid(
    signal: Strided, weights: Tensor, target: Strided, ndim: int, holds: Expr
) -> tuple[Strided, Tensor]:
    """Each result is a sum over a window. The lanes take the axis known to be longer."""
    window, flipped = weights.shape[-ndim:], _flipped(weights, ndim).copy()
    results = tuple(select(holds, n, ZERO) for n in target.shape[-ndim:])
    shape = (*target.shape[:-ndim], *results, *window)

    def term(index: Index) -> Expr:
        batch, start, shift = (
            index[: -2 * ndim],
            index[-2 * ndim : -ndim],
            index[-ndim:],
        )
        return signal.at((*batch, *map(operator.add, start, shift))) * flipped.at(
            batch + shift
        )

    spread = Strided(
        target.buffer, shape, target.strides + (ZERO,) * ndim, target.offset
    )
    terms: Tensor = Formula(signal.dtype, shape, term)
    if static_size(window[-1:]) < static_size(results[-1:]):
        axes = list(range(len(shape)))
        axes.append(axes.pop(-ndim - 1))
        return spread.transpose(axes).stored(), terms.transpose(axes)
    return spread, terms
