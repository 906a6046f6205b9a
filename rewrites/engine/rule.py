"""Rules: local rewrites that fire only on proof."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from enum import Enum
from inspect import signature
from typing import Any, NamedTuple

from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import NodeRewriter

from rewrites.engine import journal
from rewrites.engine.database import database
from rewrites.engine.evidence import Evidence, HeldBack
from rewrites.engine.patterns import Pattern
from rewrites.engine.replacements import Replacements, replacements_from


class Stage(Enum):
    """When a rule runs. All but the last also run before PyMC takes a gradient."""

    #: Right after the guard, on the graph as it was written.
    EARLY = "shapeproof_early"
    #: Once PyTensor's canonicalize and stabilize have converged.
    STABLE = "shapeproof_stable"
    #: Once, when those rules are done, on a graph whose gradient may yet be taken.
    BEFORE_GRADIENT = "shapeproof_before_gradient"
    #: After PyTensor's specialize, before fusion.
    LATE = "shapeproof_late"


class Proposal(NamedTuple):
    rule: str
    node: Apply
    replacements: Replacements
    facts: Evidence

    def accept(self) -> Replacements:
        journal.record(self.rule, self.node, self.facts, fired=True)
        return self.replacements


class Rule(NodeRewriter):
    """A function from a match and the facts to a replacement, as a PyTensor rewrite."""

    def __init__(
        self,
        function: Callable[..., Any],
        ops: Sequence[type[Op] | Op],
        pattern: Pattern | None = None,
        strategy_of: str | None = None,
    ) -> None:
        self.function, self.pattern, self.strategy_of = function, pattern, strategy_of
        self.name = self.__name__ = function.__name__
        self.__doc__ = function.__doc__
        self._ops = pattern.heads if pattern else list(ops)
        self._parameters = list(signature(function).parameters) if pattern else []
        known = ["node", "facts", *(pattern.names if pattern else ())]
        if unknown := [name for name in self._parameters if name not in known]:
            raise TypeError(
                f"the rule {self.name} takes {unknown[0]}, but its pattern gives only "
                + ", ".join(known)
            )

    def tracks(self) -> list[Any] | None:
        return self._ops or None

    def transform(
        self, fgraph: FunctionGraph, node: Apply, enforce_tracks: bool = True
    ) -> Replacements | None:
        if enforce_tracks and not self.is_tracked(node.op):
            return None
        proposal = self.propose(fgraph, node)
        return proposal.accept() if proposal else None

    def propose(self, fgraph: FunctionGraph, node: Apply) -> Proposal | None:
        """Return what the rule would replace, in the first way that it matches."""
        for bound in self.pattern.matches(node) if self.pattern else [None]:
            facts = Evidence(fgraph)
            with suppress(HeldBack):
                if bound is None:
                    result = self.function(node, facts)
                else:
                    given = {"node": node, "facts": facts} | bound
                    result = self.function(
                        **{k: given.get(k) for k in self._parameters}
                    )
                if result is not None and (
                    replacements := replacements_from(self.name, node, result, facts)
                ):
                    return Proposal(self.name, node, replacements, facts)
            journal.record(self.name, node, facts, fired=False)
        return None

    def is_tracked(self, op: Op) -> bool:
        return not self._ops or any(
            isinstance(op, each) if isinstance(each, type) else op == each
            for each in self._ops
        )

    def __str__(self) -> str:
        return self.name


def rule(
    *ops: type[Op] | Op,
    pattern: Variable | Sequence[Variable] | None = None,
    stages: Iterable[Stage] = (Stage.EARLY, Stage.STABLE, Stage.LATE),
    tags: Iterable[str] = (),
    opt_in: bool = False,
    strategy_of: str | None = None,
) -> Callable[[Callable[..., Any]], Rule]:
    """Register a function as a rule for a pattern, for some ops, or for every node.

    With a pattern, it takes the pattern's inputs, `facts` and `node`, each by name and
    only if it needs it. Otherwise it takes ``(node, facts)``. It returns the
    replacement, or None if there is no match. With `opt_in` it runs only in a mode that
    includes its name or one of its `tags`. Of the rules that are a `strategy_of` the
    same name, only the one that saves most work fires.
    """
    tags = [tags] if isinstance(tags, str) else list(tags)
    for op in ops:
        if not (isinstance(op, Op) or (isinstance(op, type) and issubclass(op, Op))):
            raise TypeError(
                f"@rule takes ops or their classes, as in @rule(Sum), not {op!r}. "
                "Give an expression as pattern=..."
            )
    if ops and pattern is not None:
        raise TypeError("@rule takes ops or a pattern, not both")
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    compiled = None if pattern is None else Pattern(*patterns)

    def register(function: Callable[..., Any]) -> Rule:
        new = Rule(function, ops, compiled, strategy_of)
        path = (function.__module__ or "").split(".")
        own = path[2:] if path[:2] == ["rewrites", "rules"] else []
        database.add(
            new,
            *(stage.value for stage in stages),
            *(f"shapeproof_{name}" for name in own),
            *filter(None, [strategy_of, *tags]),
            opt_in=opt_in,
        )
        return new

    return register
