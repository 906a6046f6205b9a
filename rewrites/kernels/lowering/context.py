"""What the lowerings of ops share: their registry, run-time checks, equal lengths."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch

from pytensor.graph import Apply, Op
from pytensor.tensor.type import discrete_dtypes

from rewrites.kernels.ir.expr import ONE, Expr, Shape
from rewrites.kernels.ir.statements import Buffer, Require, Statement
from rewrites.kernels.ir.tensor import Along, Tensor

DTYPES = frozenset([*discrete_dtypes, "float32", "float64"])


class UnsupportedError(Exception):
    """A node has no lowering, and stays with PyTensor."""


@dataclass
class Context:
    checks: list[Statement] = field(default_factory=list)
    constants: dict[tuple[str, bytes], Buffer] = field(default_factory=dict)
    trusts_indices: bool = True  # Whether the guard has seen the index arrays.
    _equal_to: dict[Expr, Expr] = field(default_factory=dict)

    def nested(self) -> Context:
        """A context for a loop body, whose checks hold only if the body runs."""
        return replace(self, checks=[], _equal_to=dict(self._equal_to))

    def require(self, condition: Expr, error: type[Exception], message: str) -> Require:
        check = Require(condition, error, message)
        if not condition.value:
            self.checks.append(check)
        return check

    def representative(self, length: Expr) -> Expr:
        """The simplest of the lengths that are required to equal this one."""
        while length in self._equal_to:
            length = self._equal_to[length]
        return length

    def same(self, *lengths: Expr) -> Expr:
        """The length that all of these have in a valid call.

        The guard has already said so in the user's terms. Comparing them again is
        next to free, and keeps a gap in the guard from corrupting memory.
        """
        best, *others = sorted(map(self.representative, lengths), key=_complexity)
        for other in dict.fromkeys(others):
            if other is not best:
                self.require(best.eq(other), ValueError, "lengths do not agree")
                self._equal_to[other] = best
        return min(lengths, key=_complexity) if best.value is None else best

    def common_shape(self, shapes: Sequence[Shape]) -> Shape:
        """The shape that these broadcast to."""
        ndim = max(map(len, shapes))
        padded = [(ONE,) * (ndim - len(shape)) + shape for shape in shapes]
        return tuple(
            self.same(*([n for n in lengths if n is not ONE] or [ONE]))
            for lengths in zip(*padded, strict=True)
        )

    def fit(self, tensor: Tensor, shape: Shape) -> Tensor:
        """Broadcast a tensor to a shape."""
        for own, wanted in zip(reversed(tensor.shape), reversed(shape), strict=False):
            if own is not ONE:
                self.same(wanted, own)
        return tensor.broadcast(shape)

    def specify(self, tensor: Tensor, lengths: Sequence[Expr | None]) -> Tensor:
        """The same tensor, knowing some of its lengths."""
        shape = tuple(
            own if known is None else self.same(own, known)
            for own, known in zip(tensor.shape, lengths, strict=True)
        )
        if shape == tensor.shape:
            return tensor
        return tensor.view(shape, [Along(axis) for axis in range(len(shape))])


def _complexity(length: Expr) -> tuple[int, int]:
    if length.op == "length":
        return 1, length.detail
    return (0 if length.value is not None else 2), 0


@singledispatch
def lower(op: Op, node: Apply, ctx: Context, *inputs: Tensor) -> Tensor | list[Tensor]:
    """Return the node's outputs. Refuse now, if at all, and not when they are read."""
    raise UnsupportedError(op)
