"""Buffers, and the statements that fill them. Statements form a dependency graph."""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from rewrites.kernels.ir.expr import INDEX, Expr, Index, Shape, make, walk


@dataclass(eq=False)
class Buffer:
    """A block of memory. It may be read once all of its writers have run."""

    dtype: str
    shape: Shape
    writers: list[Statement] = field(default_factory=list)
    content: bytes | None = None  # A constant's entries.

    def load(self, address: Expr) -> Expr:
        return make("load", self.dtype, address, detail=self)


@dataclass(eq=False, kw_only=True)
class Statement:
    after: Sequence[Statement] = ()

    def expressions(self) -> list[Expr]:
        """What has to be evaluated to run this."""
        raise NotImplementedError

    def operands(self) -> list[Buffer]:
        """The buffers that are read other than through an expression."""
        return []

    def targets(self) -> list[Buffer]:
        return []

    @cached_property
    def _links(self) -> list[Expr]:
        lengths = [length for buffer in self.targets() for length in buffer.shape]
        exprs = walk([*self.expressions(), *lengths])
        return [expr for expr in exprs if expr.op in ("load", "checked")]

    def sources(self) -> list[Buffer]:
        loaded = [expr.detail for expr in self._links if expr.op == "load"]
        return list(dict.fromkeys([*self.operands(), *loaded]))

    def dependencies(self) -> list[Statement]:
        writers = [writer for buffer in self.sources() for writer in buffer.writers]
        checks = [expr.detail for expr in self._links if expr.op == "checked"]
        return list(dict.fromkeys([*self.after, *checks, *writers]))


@dataclass(eq=False)
class Store(Statement):
    """At every point of the domain, write a value, or combine it with what is there."""

    domain: Shape
    buffer: Buffer
    address: Expr
    value: Expr
    combine: str | None = None

    def expressions(self) -> list[Expr]:
        return [*self.domain, self.address, self.value]

    def targets(self) -> list[Buffer]:
        return [self.buffer]


@dataclass(eq=False)
class Require(Statement):
    """Raise unless the condition holds."""

    condition: Expr
    error: type[Exception]
    message: str

    def expressions(self) -> list[Expr]:
        return [self.condition]

    def guard(self, value: Expr) -> Expr:
        """The same value, which nothing may use before this check."""
        return make("checked", value.dtype, value, detail=self)


@dataclass(eq=False)
class Need(Statement):
    """Do nothing, but keep buffers and values available up to this point."""

    buffers: list[Buffer]
    values: list[Expr]

    def expressions(self) -> list[Expr]:
        return self.values

    def operands(self) -> list[Buffer]:
        return self.buffers


@dataclass(eq=False)
class Repeat(Statement):
    """Run the body and then the updates, in their order, `count` times over.

    Whatever `after` does not lead to stays inside the loop, even if it is invariant.
    """

    count: Expr
    variables: list[Buffer] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    updates: list[Store] = field(default_factory=list)
    done: Buffer | None = None  # A variable that ends the loop early, once it is true.

    @property
    def counter(self) -> Expr:
        return make("counter", INDEX, detail=self)

    def expressions(self) -> list[Expr]:
        return [self.count]

    def operands(self) -> list[Buffer]:
        return [buffer for statement in self.after for buffer in statement.sources()]

    def targets(self) -> list[Buffer]:
        return self.variables


def loop_indices(domain: Shape) -> Index:
    """The index of each loop of a nest. The last one runs across vector lanes."""
    return tuple(make("index", INDEX, detail=(i, domain)) for i in range(len(domain)))


def needed(
    roots: Iterable[Statement], done: Container[Statement] = ()
) -> dict[Statement, list[Statement]]:
    """Map the roots, and all that they wait for, to what each waits for directly."""
    graph: dict[Statement, list[Statement]] = {}
    pending = list(roots)
    for statement in pending:
        if statement not in graph and statement not in done:
            graph[statement] = [s for s in statement.dependencies() if s not in done]
            pending.extend(graph[statement])
    return graph
