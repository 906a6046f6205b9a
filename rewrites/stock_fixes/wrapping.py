"""Wrapping a stock rewrite, to correct or reject what it proposes."""

import operator
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from copy import copy
from typing import Any

from pytensor.compile import optdb
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import (
    EquilibriumGraphRewriter,
    NodeRewriter,
    OpToRewriterTracker,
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
type Correction = Callable[[Apply, Any, Evidence], Any]

#: The corrections of each stock rewrite, by its name.
CORRECTIONS: dict[str, list[Correction]] = {}
#: Tests that a node must pass before a stock rewrite spends time on it, by its name.
PRECONDITIONS: dict[str, Callable[[FunctionGraph, Apply], bool]] = {}


def precedes[T: Callable[[FunctionGraph, Apply], bool]](name: str) -> Callable[[T], T]:
    def register(test: T) -> T:
        PRECONDITIONS[name] = test
        return test

    return register


def corrects(*names: str) -> Callable[[Correction], Correction]:
    def register(function: Correction) -> Correction:
        for name in names:
            CORRECTIONS.setdefault(name, []).append(function)
        return function

    return register


def new_nodes(proposed: Any, facts: Evidence) -> list[Apply]:
    """Return the nodes of a proposal. They are in no graph, so they may be edited."""
    if isinstance(proposed, dict):
        proposed = [new for old, new in proposed.items() if old != "remove"]
    return list(toposort(proposed, blockers=facts.fgraph.variables))


class CorrectedRewrite(NodeRewriter):
    """A stock rewrite whose proposals pass through its corrections."""

    def __init__(self, stock: NodeRewriter) -> None:
        self.stock = stock
        self.name = self.__name__ = name_of(stock)

    def tracks(self) -> Any:
        return self.stock.tracks()

    def add_requirements(self, fgraph: FunctionGraph) -> None:
        self.stock.add_requirements(fgraph)

    def transform(
        self, fgraph: FunctionGraph, node: Apply, enforce_tracks: bool = True
    ) -> Any:
        if (test := PRECONDITIONS.get(self.name)) and not test(fgraph, node):
            return None
        proposed = self.stock.transform(fgraph, node, enforce_tracks=enforce_tracks)
        try:
            for each in CORRECTIONS.get(self.name, ()):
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


def _wrapped(rewriter: Any) -> Any:
    """Return a copy of a rewriter with its faulty parts wrapped, or it if it has none."""
    match rewriter:
        case WalkingGraphRewriter():
            parts = [rewriter.node_rewriter]
        case SequentialGraphRewriter():
            parts = list(rewriter)
        case SequentialNodeRewriter():
            parts = list(rewriter.rewrites)
        case NodeRewriter() if (
            name_of(rewriter) in CORRECTIONS or name_of(rewriter) in PRECONDITIONS
        ):
            return CorrectedRewrite(rewriter)
        case _:
            return rewriter
    wrapped = [_wrapped(part) for part in parts]
    if all(map(operator.is_, wrapped, parts)):
        return rewriter
    if isinstance(rewriter, SequentialNodeRewriter):
        apply_all = rewriter.apply_all_rewrites
        return SequentialNodeRewriter(*wrapped, apply_all_rewrites=apply_all)
    new = copy(rewriter)
    if isinstance(new, WalkingGraphRewriter):
        [new.node_rewriter] = wrapped
    else:
        new.data = wrapped
    return new


def wrap_stock_rewrites(undo: ExitStack) -> None:
    """Put a wrapped rewrite in the place of each faulty one, until `undo` is closed."""
    for database, entry in list(stock_entries()):
        if (new := _wrapped(entry)) is not entry:
            new.name = entry.name
            exchange(database, entry, new)
            undo.callback(exchange, database, new, entry)
    if pymc := sys.modules.get("pymc.logprob.rewriting"):
        # On import, PyMC took its own copies of the pass that canonicalizes.
        database = pymc.logprob_rewrites_db
        for name in ("pre-canonicalize", "post-canonicalize"):
            entry, new = database[name], copy(database[name])
            new.data = list(map(_with_preconditions, entry))
            exchange(database, entry, new)
            undo.callback(exchange, database, new, entry)


def _with_preconditions(rewriter: Any) -> Any:
    """Return a copy of an equilibrium. It keeps the order in which rewrites are tried."""
    if not isinstance(rewriter, EquilibriumGraphRewriter):
        return rewriter
    old, new = rewriter.node_tracker, copy(rewriter)
    new.node_tracker = tracker = OpToRewriterTracker()
    tracker.tracked_types = old.tracked_types
    tracker.tracked_pattern_types = old.tracked_pattern_types
    tracker.untracked_rewrites = old.untracked_rewrites
    for op, tracking in old.tracked_instances.items():
        tracker.tracked_instances[op] = [
            CorrectedRewrite(each) if name_of(each) in PRECONDITIONS else each
            for each in tracking
        ]
    return new
