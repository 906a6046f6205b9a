"""The steps of linear algebra on tiny matrices, entry by entry."""

import operator
from collections.abc import Iterable, Sequence
from functools import cache, reduce

from rewrites.kernels.ir.blocks import Blocks, Rows, rows_of
from rewrites.kernels.ir.domain import SHORT, TINY, long_axes, static_size
from rewrites.kernels.ir.expr import (
    INDEX,
    ONE,
    ZERO,
    Expr,
    Index,
    cast,
    literal,
    multiply_add,
    select,
    unary,
)
from rewrites.kernels.ir.tensor import Along, Tensor


def cholesky(a: Tensor) -> Tensor:
    def block(batch: Index) -> Rows:
        given, n = rows_of(a, batch), a.shape[-1].value
        factor, pivots = [[literal(0, a.dtype)] * n for _ in given], []
        for j, own in enumerate(factor):
            pivots.append(_less_dot(given[j][j], own[:j], own))
            own[j] = unary("sqrt", pivots[-1])
            for i in range(j + 1, n):
                factor[i][j] = _less_dot(given[i][j], own[:j], factor[i]) * (1 / own[j])
        return _nan_if_any((pivot <= 0 for pivot in pivots), factor)

    return Blocks(a.dtype, a.shape, block, [a])


def solve_in_turn(b: Tensor, *systems: tuple[Tensor, bool, bool]) -> Tensor:
    for a, lower, unit in systems:
        b = _solve(a, b, lower, unit)
    return b


def _solve(a: Tensor, b: Tensor, lower: bool, unit: bool) -> Tensor:
    *batch, _, width = b.shape
    if static_size((width,)) > (SHORT if long_axes(tuple(batch)) else TINY):
        return _by_columns(a, b, lower, unit)

    def block(index: Index) -> Rows:
        matrix, right = rows_of(a, index), rows_of(b, index)
        if not lower:
            matrix, right = [row[::-1] for row in matrix[::-1]], right[::-1]
        result: Rows = []
        for i, row in enumerate(matrix):
            rests = [
                _less_dot(x, row[:i], [solved[j] for solved in result])
                for j, x in enumerate(right[i])
            ]
            result.append(rests if unit else [x / row[i] for x in rests])
        if not unit:
            result = _nan_if_any((row[i].eq(0) for i, row in enumerate(matrix)), result)
        return result if lower else result[::-1]

    return Blocks(b.dtype, b.shape, block, [a, b])


def _by_columns(a: Tensor, b: Tensor, lower: bool, unit: bool) -> Tensor:
    """Make the columns a last axis of the batch."""
    *batch, n, width = b.shape
    k, kept = len(batch), range(len(batch))
    axes = [*map(Along, kept), Along(k + 1), Along(k + 2)]
    same = a.view((*batch, width, n, n), axes)
    columns = b.transpose([*kept, k + 1, k, None])
    return _solve(same, columns, lower, unit).transpose([*kept, k + 1, k])


def lu(a: Tensor, nan_if_singular: bool) -> tuple[Tensor, Tensor]:
    @cache
    def both(batch: Index) -> tuple[Rows, Rows]:
        rows, pivots = rows_of(a, batch), []
        for k in range(len(rows)):
            pivots.append([_largest([row[k] for row in rows], k)])
            _swap(rows, k, pivots[k][0], range(k + 1, len(rows)))
            top = rows[k]
            for row in rows[k + 1 :]:
                row[k] = row[k] / select(top[k].eq(0), 1, top[k])
                # Not fused: a row that repeats another has to leave exact zeros.
                row[k + 1 :] = [
                    row[j] - row[k] * top[j] for j in range(k + 1, len(top))
                ]
        if nan_if_singular:
            rows = _nan_if_any((row[i].eq(0) for i, row in enumerate(rows)), rows)
        return rows, pivots

    return (
        Blocks(a.dtype, a.shape, lambda batch: both(batch)[0], [a]),
        Blocks(INDEX, (*a.shape[:-1], ONE), lambda batch: both(batch)[1], [a]),
    )


def permutation(pivots: Tensor, backwards: bool) -> Tensor:
    def block(batch: Index) -> Rows:
        swaps = list(enumerate(rows_of(pivots, batch)))
        rows = [[literal(i)] for i in range(len(swaps))]
        for k, [pivot] in reversed(swaps) if backwards else swaps:
            _swap(rows, k, cast(pivot, INDEX), (i for i, _ in swaps if i != k))
        return rows

    return Blocks(INDEX, pivots.shape, block, [pivots])


def _less_dot(x: Expr, left: Sequence[Expr], right: Sequence[Expr]) -> Expr:
    """x - left @ right, in LAPACK's order: it decides if a singular matrix passes."""
    if not left:
        return x
    total = left[0] * right[0]
    for a, b in zip(left[1:], right[1:], strict=False):
        total = multiply_add(a, b, total)
    return x - total


def _largest(column: list[Expr], start: int) -> Expr:
    position, size = ZERO + start, abs(column[start])
    for i in range(start + 1, len(column)):
        wins = abs(column[i]) > size
        position, size = select(wins, i, position), select(wins, abs(column[i]), size)
    return position


def _swap(rows: Rows, k: int, other: Expr, candidates: Iterable[int]) -> None:
    old = rows[k]
    for i in candidates:
        chosen = other.eq(i)
        rows[k] = [select(chosen, *pair) for pair in zip(rows[i], rows[k], strict=True)]
        rows[i] = [select(chosen, *pair) for pair in zip(old, rows[i], strict=True)]


def _nan_if_any(conditions: Iterable[Expr], rows: Rows) -> Rows:
    failed = reduce(operator.or_, conditions)
    return [[select(failed, float("nan"), x) for x in row] for row in rows]
