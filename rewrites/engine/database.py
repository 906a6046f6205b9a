"""The rules as a PyTensor rewrite database."""

from typing import Any

from pytensor.graph import Apply, FunctionGraph
from pytensor.graph.rewriting.basic import NodeRewriter
from pytensor.graph.rewriting.db import RewriteDatabase

from rewrites.engine.registries import register, unregister
from rewrites.engine.sweeps import Sweeps
from shape_infer.upstream import entries_by_tag

_MARGIN = 1.05


class Cheapest(NodeRewriter):
    """One rule made of several strategies, of which the one that saves most fires."""

    def __init__(self, name: str) -> None:
        self.name = self.__name__ = name
        self.strategies: list[Any] = []

    def tracks(self) -> list[Any]:
        return list(dict.fromkeys(op for s in self.strategies for op in s.tracks()))

    def transform(
        self, fgraph: FunctionGraph, node: Apply, enforce_tracks: bool = True
    ) -> Any:
        best = None
        for each in self.strategies:
            new = each.is_tracked(node.op) and each.propose(fgraph, node)
            # Costs are rough, so one that is only as good leaves it to an earlier one.
            if new and (not best or new.facts.saving > best.facts.saving * _MARGIN):
                best = new
        return best and best.accept()

    def __str__(self) -> str:
        return self.__name__


class RuleDatabase(RewriteDatabase):
    """A query by tags and names gives one rewriter for the rules that it selects."""

    def __init__(self) -> None:
        super().__init__()
        self.rules: dict[str, Any] = {}
        #: The modules whose rules are tried first. Others follow as they were defined.
        self.order: list[str] = []

    def add(self, rule: NodeRewriter, *tags: str, opt_in: bool = False) -> None:
        """Register a rule. One defined again, as in a notebook, replaces the old one."""
        if rule.name in self.rules:
            self.remove(rule.name)
        by_default = () if opt_in else ("shapeproof", "fast_run", "stabilize")
        register(self, rule.name, rule, *by_default, *tags)
        self.rules[rule.name] = rule

    def remove(self, name: str) -> None:
        del self.rules[name]
        unregister(self, name)

    def in_order(self) -> list[Any]:
        ranks = {module: k for k, module in enumerate(self.order)}
        return sorted(
            self.rules.values(),
            key=lambda rule: ranks.get(rule.function.__module__, len(ranks)),
        )

    def query(self, *tags: Any, stage: str | None = None) -> Sweeps:
        selected = super().query(*tags)
        staged = selected if stage is None else entries_by_tag(self)[stage]
        rules: dict[str, Any] = {}
        for rule in self.in_order():
            if rule not in selected or rule not in staged:
                continue
            if name := rule.strategy_of:
                rules.setdefault(name, Cheapest(name)).strategies.append(rule)
            else:
                rules[rule.name] = rule
        return Sweeps(list(rules.values()))


database = RuleDatabase()
