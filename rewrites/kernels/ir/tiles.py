"""Read a large matrix once for `X @ b` and `X.T @ f(X @ b)`, a tile of rows at a time.

The second product then finds the tile in the processor's cache.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from rewrites.kernels.ir.calls import Call, Pointer, Product
from rewrites.kernels.ir.domain import static_size
from rewrites.kernels.ir.expr import (
    ZERO,
    Expr,
    cast,
    divide_floor,
    maximum,
    minimum,
    select,
    substitute,
    walk,
)
from rewrites.kernels.ir.schedule import Loop
from rewrites.kernels.ir.statements import Buffer, Repeat, Statement, loop_indices

TILE_BYTES = 2**18  # Within the second-level cache of common processors.
LEAST_TILES = 4  # With fewer, the whole matrix stays close enough.
LEAST_RUN = 128  # Entries that follow each other in memory, for it to stream at all.


@dataclass(eq=False)
class Tiles(Repeat):
    """Steps that are in order already, and that each pass runs on its own rows."""

    whole: list[Statement] = field(default_factory=list)
    steps: list[Statement] = field(default_factory=list)

    def expressions(self) -> list[Expr]:
        return [self.count, *(e for step in self.whole for e in step.expressions())]

    def operands(self) -> list[Buffer]:
        return [buffer for step in self.whole for buffer in step.sources()]

    def targets(self) -> list[Buffer]:
        return [buffer for step in self.whole for buffer in step.targets()]


def in_tiles(steps: list[Statement]) -> list[Statement]:
    for i, first in enumerate(steps):
        if not (isinstance(first, Call) and first.product and _is_large(first.product)):
            continue
        for j, second in enumerate(steps[i + 1 :], start=i + 1):
            if not (isinstance(second, Call) and _turns(first.product, second.product)):
                continue
            if parts := _around(first, steps[i + 1 : j], second):
                before, group, after = parts
                rest = [*before, _tiles(group), *after, *steps[j + 1 :]]
                return steps[:i] + in_tiles(rest)
    return steps


def _is_large(product: Product) -> bool:
    size = static_size((product.rows, product.columns)) * _itemsize(product)
    return size > LEAST_TILES * TILE_BYTES


def _itemsize(product: Product) -> int:
    return np.dtype(product.result.buffer.dtype).itemsize


def _turns(first: Product, second: Product | None) -> bool:
    """Say whether the second product is with the transpose of the first one's matrix."""
    return (
        second is not None
        and second.matrix == first.matrix.turned()
        and (second.rows, second.columns) == (first.columns, first.rows)
        and second.vector.offset is ZERO
    )


def _around(
    first: Call, between: list[Statement], second: Call
) -> tuple[list[Statement], ...] | None:
    """Sort steps into those that can go before the tiles, within them, and after."""
    before: list[Statement] = []
    group: list[Statement] = [first]
    after: list[Statement] = []
    for step in [*between, second]:
        if _waits(step, after):
            after.append(step)
        elif not (_waits(step, group) or step is second):
            before.append(step)
        else:
            (group if _is_by_rows([*group, step], second) else after).append(step)
    return (before, group, after) if second in group else None


def _waits(step: Statement, earlier: list[Statement]) -> bool:
    touched, needs = {*step.sources(), *step.targets()}, step.dependencies()
    return any(s in needs or not touched.isdisjoint(s.targets()) for s in earlier)


def _is_by_rows(group: list[Statement], second: Call) -> bool:
    """Say whether, of what the steps write, a row needs only its own entries."""
    first, *loops = (step for step in group if step is not second)
    assert isinstance(first, Call)
    assert first.product
    domain = (first.product.rows,)
    if not all(isinstance(step, Loop) and step.domain == domain for step in loops):
        return False
    [index] = loop_indices(domain)
    stores = [
        store for step in loops if isinstance(step, Loop) for store in step.stores
    ]
    mixed = {store.buffer for store in stores if store.address is not index}
    writers = Counter(buffer for step in group for buffer in set(step.targets()))
    reads = [
        (expr.detail, expr.args[0])
        for expr in walk(e for step in group for e in step.expressions())
        if expr.op == "load"
    ]
    if second in group and second.product:
        reads.append((second.product.vector.buffer, index))
    return all(writers[buffer] == 1 for buffer in mixed) and all(
        buffer not in writers or (address is index and buffer not in mixed)
        for buffer, address in reads
    )


def _tiles(group: list[Statement]) -> Tiles:
    there, back = (s.product for s in group if isinstance(s, Call) and s.product)
    n, matrix = there.rows, there.matrix
    fitting, _ = divide_floor(ZERO + TILE_BYTES // _itemsize(there), there.columns)
    height = maximum(select(fitting < 16, fitting & -4, fitting & -16), 4)
    if matrix.by_columns:
        height = select(height < LEAST_RUN, maximum(n, 1), height)
    tiles = Tiles(divide_floor(n + height - 1, height)[0], whole=group)
    start = tiles.counter * height
    rows = minimum(n - start, height)

    def moved(x: Pointer, step: Expr | int = 1) -> Pointer:
        return Pointer(x.buffer, x.offset + start * step)

    tile = matrix._replace(
        start=moved(matrix.start, 1 if matrix.by_columns else matrix.pitch)
    )
    there = there._replace(matrix=tile, rows=rows, result=moved(there.result))
    back = back._replace(matrix=tile.turned(), columns=rows, vector=moved(back.vector))
    shift = {loop_indices((n,))[0]: loop_indices((rows,))[0] + start}
    tiles.steps.append(there.call())
    for loop in (step for step in group if isinstance(step, Loop)):
        roots = [e for store in loop.stores for e in (store.address, store.value)]
        new = iter(substitute(roots, shift))
        stores = [
            replace(store, domain=(rows,), address=next(new), value=next(new))
            for store in loop.stores
        ]
        tiles.steps.append(Loop((rows,), stores))
    tiles.steps.append(
        back.call(keeps=cast(tiles.counter > 0, back.result.buffer.dtype))
    )
    return tiles
