"""Putting a stock rewrite under review: a mend corrects or rejects what it proposes."""

import operator
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import copy
from fnmatch import fnmatchcase
from typing import Any

from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import (
    NodeRewriter,
    SequentialGraphRewriter,
    SequentialNodeRewriter,
    WalkingGraphRewriter,
)
from pytensor.graph.rewriting.db import RewriteDatabase
from pytensor.graph.traversal import toposort

from rewrites.engine.evidence import Evidence, HeldBack
from rewrites.engine.registries import exchange
from shape_infer.upstream import entry_names

#: From the node, the proposed replacements and the facts, to the right replacements.
type Mend = Callable[[Apply, Any, Evidence], Any]

#: Each mend, with the patterns of the stock rewrites' names.
MENDS: dict[Mend, tuple[str, ...]] = {}


def mend(*patterns: str) -> Callable[[Mend], Mend]:
    def register(function: Mend) -> Mend:
        MENDS[function] = patterns
        return function

    return register


def new_nodes(proposed: Any, facts: Evidence) -> list[Apply]:
    """Return the nodes of a proposal. They are in no graph, so a mend may edit them."""
    if isinstance(proposed, dict):
        proposed = [new for old, new in proposed.items() if old != "remove"]
    return list(toposort(proposed, blockers=facts.fgraph.variables))


class Mended(NodeRewriter):
    """A stock rewrite whose proposals pass through mends."""

    def __init__(self, stock: NodeRewriter, mends: list[Mend]) -> None:
        self.stock, self.mends = stock, mends
        self.name = self.__name__ = name_of(stock)

    def tracks(self) -> Any:
        return self.stock.tracks()

    def add_requirements(self, fgraph: FunctionGraph) -> None:
        self.stock.add_requirements(fgraph)

    def transform(
        self, fgraph: FunctionGraph, node: Apply, enforce_tracks: bool = True
    ) -> Any:
        proposed = self.stock.transform(fgraph, node, enforce_tracks=enforce_tracks)
        try:
            for each in self.mends:
                proposed = proposed and each(node, proposed, Evidence(fgraph))
        except HeldBack:
            return None
        return proposed

    def __str__(self) -> str:
        return self.__name__


def name_of(rewriter: Any) -> str:
    return getattr(rewriter, "__name__", None) or str(getattr(rewriter, "name", ""))


def stock_entries(database: Any = optdb) -> Iterator[tuple[RewriteDatabase, Any]]:
    """Yield each rewriter in PyTensor's nested databases, with its database."""
    database = getattr(database, "db", database)
    for name in sorted(entry_names(database)):
        if name.startswith("shapeproof"):
            continue
        if isinstance(entry := database[name], RewriteDatabase):
            yield from stock_entries(entry)
        else:
            yield database, entry


def _mended(rewriter: Any) -> Any:
    """Return a copy of a rewriter with its faulty parts mended, or it if it has none."""
    match rewriter:
        case WalkingGraphRewriter():
            parts = [rewriter.node_rewriter]
        case SequentialGraphRewriter():
            parts = list(rewriter)
        case SequentialNodeRewriter():
            parts = list(rewriter.rewrites)
        case _:
            mends = [
                each
                for each, patterns in MENDS.items()
                if any(fnmatchcase(name_of(rewriter), name) for name in patterns)
            ]
            is_faulty = mends and isinstance(rewriter, NodeRewriter)
            return Mended(rewriter, mends) if is_faulty else rewriter
    mended = [_mended(part) for part in parts]
    if all(map(operator.is_, mended, parts)):
        return rewriter
    if isinstance(rewriter, SequentialNodeRewriter):
        apply_all = rewriter.apply_all_rewrites
        return SequentialNodeRewriter(*mended, apply_all_rewrites=apply_all)
    new = copy(rewriter)
    if isinstance(new, WalkingGraphRewriter):
        [new.node_rewriter] = mended
    else:
        new.data = mended
    return new


def mend_stock_rewrites(undo: ExitStack) -> None:
    """Put a mended rewrite in the place of each faulty one, until `undo` is closed."""
    for database, entry in list(stock_entries()):
        if (new := _mended(entry)) is not entry:
            new.name = entry.name
            exchange(database, entry, new)
            undo.callback(exchange, database, new, entry)
