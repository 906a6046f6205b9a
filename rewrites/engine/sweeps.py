"""The rewriter that applies rules to a graph."""

import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from pytensor.compile.aliasing import Supervisor
from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.features import Feature
from pytensor.graph.rewriting.basic import (
    DispatchingFeature,
    MergeOptimizer,
    NodeProcessingGraphRewriter,
    NodeRewriter,
    OpToRewriterTracker,
)
from pytensor.graph.traversal import toposort

from shape_infer.upstream import feature_of, supervisor_of

#: Rules that undo each other stop here. The graph is right after any number of sweeps.
MAX_SWEEPS = 25
#: What a rule builds is simplified before its users see it, this many times over.
MAX_GENERATIONS = 3

type Profile = dict[str, tuple[int, float]]


class _Settled(Feature):
    """The nodes on which some rules have all declined, and near which nothing changed."""

    def __init__(self) -> None:
        self.by_rules: dict[object, set[Apply]] = defaultdict(set)

    def on_change_input(
        self, fgraph: FunctionGraph, node: Apply, i: int, old: Any, new: Any, **_: Any
    ) -> None:
        self._unsettle(fgraph, [node, old.owner, new.owner])

    def on_prune(self, fgraph: FunctionGraph, node: Apply, reason: Any) -> None:
        # A rule may have declined because this node shared its work.
        self._unsettle(fgraph, [node, *(x.owner for x in node.inputs)])

    def _unsettle(self, fgraph: FunctionGraph, changed: list[Apply]) -> None:
        for settled in self.by_rules.values():
            stack = [node for node in changed if node in settled]
            while stack:
                settled.discard(node := stack.pop())
                uses = (use for x in node.outputs for use in fgraph.clients.get(x, ()))
                stack += [user for user, _ in uses if user in settled]

    def clone(self) -> "_Settled":
        return _Settled()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Settled, ()


class Sweeps(NodeProcessingGraphRewriter):
    """Applies rules from the inputs to the outputs, until none fires.

    In this order a rule sees inputs that are already simple, and a change invalidates
    few inferred shapes.
    """

    def __init__(self, rules: Sequence[NodeRewriter]) -> None:
        super().__init__(None, ignore_newtrees=True, failure_callback=self.warn_inplace)
        self.rules = list(rules)
        self._tracker = OpToRewriterTracker()
        for rule in rules:
            self._tracker.add_tracker(rule)

    def apply(self, fgraph: FunctionGraph) -> Profile:
        fired: Counter[str] = Counter()
        seconds: dict[str, float] = dict.fromkeys((r.name for r in self.rules), 0.0)
        if (memory := feature_of(fgraph, _Settled)) is None:
            fgraph.attach_feature(memory := _Settled())
        settled = memory.by_rules[self]
        with _watching(fgraph) as fresh:
            _merge(fgraph)
            for _ in range(MAX_SWEEPS):
                before = fired.total()
                stack = [(node, 0) for node in toposort(fgraph.outputs)][::-1]
                while stack:
                    node, generation = stack.pop()
                    if node in settled:
                        continue
                    if all(x.owner in settled or not x.owner for x in node.inputs):
                        settled.add(node)
                    self._try_rules(fgraph, node, fired, seconds)
                    if generation < MAX_GENERATIONS:
                        stack += [(new, generation + 1) for new in reversed(fresh)]
                    fresh.clear()
                if fired.total() == before:
                    break
        return {name: (fired[name], seconds[name]) for name in seconds}

    def _try_rules(
        self,
        fgraph: FunctionGraph,
        node: Apply,
        fired: Counter[str],
        seconds: dict[str, float],
    ) -> None:
        for rule in self._tracker.get_trackers(node.op):
            if node not in fgraph.apply_nodes:
                break
            start = time.perf_counter()
            if self.process_node(fgraph, node, rule, False):
                fired[rule.name] += 1
                _merge(fgraph)
            seconds[rule.name] += time.perf_counter() - start

    @classmethod
    def print_profile(cls, stream: TextIO, profile: Profile, level: int = 0) -> None:
        for name, (count, seconds) in sorted(profile.items(), key=lambda r: -r[1][1]):
            print(f"{'    ' * level}{seconds:.3f}s - {count} - {name}", file=stream)

    def print_summary(
        self, stream: TextIO = sys.stdout, level: int = 0, depth: int = -1
    ) -> None:
        for rule in self.rules:
            print(f"{' ' * level}{rule.name}", file=stream)


@contextmanager
def _watching(fgraph: FunctionGraph) -> Iterator[list[Apply]]:
    """Collect the nodes that enter a graph.

    Until one works in place, also spare the supervisor its walk over all inputs after
    each replacement, which is quadratic on a model of many variables.
    """
    supervisor = supervisor_of(fgraph) or Supervisor([])
    protected, fresh = supervisor.protected, []

    def on_import(node: Apply) -> None:
        fresh.append(node)
        if node.op.destroy_map:
            supervisor.protected = protected

    if not any(node.op.destroy_map for node in fgraph.apply_nodes):
        supervisor.protected = []
    fgraph.attach_feature(listener := DispatchingFeature(on_import, None, None))
    try:
        yield fresh
    finally:
        supervisor.protected = protected
        fgraph.remove_feature(listener)


def _merge(fgraph: FunctionGraph) -> None:
    """Merge equal nodes now: PyTensor forgets a pending merge if either node goes."""
    if hasattr(fgraph, "merge_feature"):
        MergeOptimizer().apply(fgraph)
