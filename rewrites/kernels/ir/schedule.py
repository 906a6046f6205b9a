"""Put statements in order, and fuse the stores that share a domain into one loop."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import batched

from rewrites.kernels.ir.expr import Expr, Shape, substitute, walk
from rewrites.kernels.ir.statements import (
    Buffer,
    Need,
    Repeat,
    Require,
    Statement,
    Store,
    loop_indices,
    needed,
)
from rewrites.kernels.ir.tensor import Strided

# A value that costs less than this is computed again rather than kept in memory.
WORTH_KEEPING = 16
MAX_STORES = 96  # In one loop. More would only spill registers, and compile slowly.


@dataclass(eq=False)
class Loop(Statement):
    """Stores that do not wait for each other, in one loop nest."""

    domain: Shape
    stores: list[Store]

    def expressions(self) -> list[Expr]:
        return [expr for store in self.stores for expr in store.expressions()]

    def targets(self) -> list[Buffer]:
        return [store.buffer for store in self.stores]


@dataclass
class Program:
    """Steps that fill the outputs."""

    inputs: dict[
        Buffer, Shape
    ]  # Each with the lengths and strides that the call gives.
    outputs: list[Buffer]
    steps: list[Statement]


def schedule(
    roots: list[Statement], done: frozenset[Statement] = frozenset()
) -> list[Statement]:
    """Order all that the roots need.

    The longest loop is put off for as long as there is other work, so that as many
    stores as possible become ready to join it.
    """
    graph = needed(roots, done)
    waiting = {statement: len(before) for statement, before in graph.items()}
    followers = defaultdict(list)
    for statement, before in graph.items():
        for earlier in before:
            followers[earlier].append(statement)

    steps: list[Statement] = []
    stores: dict[Shape, list[Store]] = defaultdict(list)
    others: list[Statement] = []
    ready = [statement for statement, count in waiting.items() if not count]
    while ready or stores or others:
        for statement in ready:
            if isinstance(statement, Store):
                stores[statement.domain].append(statement)
            else:
                others.append(statement)
        batch: list[Statement]
        if others:
            batch, others = sorted(others, key=lambda s: not isinstance(s, Require)), []
            steps += batch
        else:
            domain = min(stores, key=_iterations)
            batch = list(stores[domain])
            for group in batched(stores.pop(domain), MAX_STORES):
                steps.append(Loop(domain, list(group)))
        ready = []
        for follower in (f for statement in batch for f in followers[statement]):
            waiting[follower] -= 1
            if not waiting[follower]:
                ready.append(follower)
    _keep_costly_values([step for step in steps if isinstance(step, Loop)])
    return steps


def schedule_body(repeat: Repeat) -> list[Statement]:
    """The steps of one pass through a `Repeat`."""
    outside = frozenset([repeat, *needed(repeat.after)])
    read = [buffer for update in repeat.updates for buffer in update.sources()]
    steps = schedule([*repeat.body, Need(read, [])], outside)
    return steps + [Loop(update.domain, [update]) for update in repeat.updates]


def _iterations(domain: Shape) -> float:
    return math.prod(math.inf if n.value is None else n.value + 1 for n in domain)


def _keep_costly_values(loops: list[Loop]) -> None:
    """Have a loop store the costly values that a later one would compute again."""
    computed_by: dict[Expr, Loop] = {}
    reloads: dict[Loop, dict[Expr, Expr]] = {}
    kept: dict[Expr, Expr] = {}
    for loop in loops:
        roots = [e for store in loop.stores for e in (store.address, store.value)]
        fresh = walk(roots, computed_by)
        used = [*roots, *(arg for expr in fresh for arg in expr.args)]
        reloads[loop] = {}
        for expr in filter(computed_by.__contains__, used):
            if expr not in kept:
                source = computed_by[expr]
                [value] = substitute([expr], reloads[source])
                kept[expr] = _keep(value, source)
            reloads[loop][expr] = kept[expr]
        if reloads[loop]:
            new = iter(substitute(roots, reloads[loop]))
            loop.stores = [
                replace(store, address=next(new), value=next(new))
                for store in loop.stores
            ]
        for expr in fresh:
            if expr.step is None and expr.cost >= WORTH_KEEPING:
                computed_by[expr] = loop


def _keep(value: Expr, loop: Loop) -> Expr:
    """Have the loop store a value. Return the load that reads it back."""
    room = Strided.empty(value.dtype, loop.domain)
    address = room.address(loop_indices(loop.domain))
    loop.stores.append(Store(loop.domain, room.buffer, address, value))
    return room.buffer.load(address)
