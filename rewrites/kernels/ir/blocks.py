"""A batch of small matrices whose entries are written out as scalar expressions."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache, cached_property

from rewrites.kernels.ir.domain import long_axes
from rewrites.kernels.ir.expr import ONE, ZERO, Expr, Index, Shape, literal
from rewrites.kernels.ir.statements import Store, loop_indices
from rewrites.kernels.ir.tensor import Strided, Tensor

type Rows = list[list[Expr]]


class Blocks(Tensor):
    """`block` gives the whole matrix at an index of the batch, which fills the lanes."""

    def __init__(
        self,
        dtype: str,
        shape: Shape,
        block: Callable[[Index], Rows],
        inputs: Sequence[Tensor],
    ):
        self.dtype, self.shape, self._block = dtype, shape, cache(block)
        self.depth = 1 + max(tensor.depth for tensor in inputs)
        batch = shape[:-2]
        self._domain = tuple(batch[axis] for axis in long_axes(batch))
        looped = iter(loop_indices(self._domain))
        self._index = tuple(ZERO if n is ONE else next(looped) for n in batch)

    def at(self, index: Index) -> Expr:
        i, j = (ZERO if self.shape[k] is ONE else index[k] for k in (-2, -1))
        in_step = all(index[a] is self._index[a] for a in long_axes(self.shape[:-2]))
        if in_step and _is_within(i, self.shape[-2]) and _is_within(j, self.shape[-1]):
            return self._block(self._index)[i.value][j.value]
        return self.stored().at(index)

    def stored(self) -> Strided:
        return self._stored

    @cached_property
    def _stored(self) -> Strided:
        """With the batch last in memory, so that the lanes write neighbours."""
        room = Strided.empty(self.dtype, self.shape[-2:] + self.shape[:-2])
        target = room.transpose([*range(2, len(self.shape)), 0, 1]).stored()
        room.buffer.writers += self.write(target)
        return target

    def write(self, target: Strided) -> list[Store]:
        rows = self._block(self._index)
        stores = []
        for i, j in itertools.product(*(range(n.value) for n in self.shape[-2:])):
            address = target.address((*self._index, literal(i), literal(j)))
            stores.append(Store(self._domain, target.buffer, address, rows[i][j]))
        return stores


def _is_within(position: Expr, length: Expr) -> bool:
    """A position may be out of range in a call that is going to raise."""
    return position.value is not None and 0 <= position.value < length.value


def rows_of(x: Tensor, batch: Index) -> Rows:
    """The entries of one matrix of a batch."""
    rows, columns = (list(map(literal, range(n.value))) for n in x.shape[-2:])
    return [[x.at((*batch, i, j)) for j in columns] for i in rows]
