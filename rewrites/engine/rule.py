"""Rules: local rewrites that fire only on proof."""

from collections.abc import Callable, Iterable, Sequence
from enum import Enum
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import NodeRewriter, copy_stack_trace
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scan.op import Scan

from rewrites.engine import journal
from rewrites.engine.database import database
from rewrites.engine.evidence import Evidence, HeldBack
from shape_infer.describe import describe
from shape_infer.sizes import ne

type RuleFunction = Callable[[Apply, Evidence], Variable | Sequence[Variable] | None]


class Stage(Enum):
    """When a rule runs. The first two also run before PyMC takes a gradient."""

    #: Right after the guard, on the graph as it was written.
    EARLY = "shapeproof_early"
    #: Once PyTensor's canonicalize and stabilize have converged.
    STABLE = "shapeproof_stable"
    #: After PyTensor's specialize, before fusion.
    LATE = "shapeproof_late"


class RuleError(TypeError, AssertionError):
    """A rule gave a replacement that cannot be right.

    It is an ``AssertionError`` because PyTensor only logs a rewrite's other errors.
    """


class Rule(NodeRewriter):
    """A function from a node and the facts to a replacement, as a PyTensor rewrite."""

    def __init__(self, function: RuleFunction, ops: Sequence[type[Op] | Op]) -> None:
        self.function = function
        self.name = self.__name__ = function.__name__
        self.__doc__ = function.__doc__
        self._ops = list(ops)

    def tracks(self) -> list[Any] | None:
        return self._ops or None

    def transform(
        self, fgraph: FunctionGraph, node: Apply, enforce_tracks: bool = True
    ) -> list[Variable] | None:
        if enforce_tracks and not self._matches(node.op):
            return None
        facts = Evidence(fgraph)
        try:
            result = self.function(node, facts)
            if result is None:
                return None
            results = list(result) if isinstance(result, list | tuple) else [result]
            if results == node.outputs:
                return None
            self._refuse_if_wrong(node, results, facts)
            if not facts.known.is_guarded:
                _require_no_error_is_lost(node, results, facts)
            for old, new in zip(node.outputs, results, strict=True):
                _require_same_broadcasting(old, new, facts)
        except HeldBack as held:
            self._record(node, facts, str(held))
            return None
        self._record(node, facts, None)
        return list(map(_fitted, node.outputs, results))

    def _matches(self, op: Op) -> bool:
        return not self._ops or any(
            isinstance(op, each) if isinstance(each, type) else op == each
            for each in self._ops
        )

    def _refuse_if_wrong(
        self, node: Apply, results: list[Any], facts: Evidence
    ) -> None:
        def refuse(problem: str) -> None:
            target = describe(node.outputs[0])
            raise RuleError(f"the rule {self.name} replaces {target} with {problem}")

        if len(results) != len(node.outputs):
            refuse(f"{len(results)} outputs, not {len(node.outputs)}")
        for old, new in zip(node.outputs, results, strict=True):
            if not isinstance(new, Variable):
                refuse(f"{new!r}, which is no PyTensor variable")
            dtypes = [getattr(each.type, "dtype", None) for each in (new, old)]
            if dtypes[0] != dtypes[1]:
                refuse("dtype {}, not {}".format(*dtypes))
            got, wanted = facts.shape(new), facts.shape(old)
            if len(got) != len(wanted) or any(
                m != n and facts.proves(ne(m, n))
                for m, n in zip(got, wanted, strict=True)
            ):
                # In a branch that is never taken, a node may have no valid shape.
                facts.require(_has_valid_call(node, facts), "the node can be valid")
                refuse(f"shape {got}, not {wanted}")

    def _record(self, node: Apply, facts: Evidence, unproved: str | None) -> None:
        if (events := journal.events.get()) is not None:
            proved = tuple(dict.fromkeys(map(str, facts.proved)))
            target = describe(node.outputs[0])
            events.append(journal.Event(self.name, target, proved, unproved))

    def __str__(self) -> str:
        return self.name


def _claims(nodes: Iterable[Apply], facts: Evidence) -> list[Any]:
    inference = facts.known.inference
    claims = []
    for node in nodes:
        inference.known(node.outputs[0])
        claims += [(o.sufficient | o.claim) for o in inference.obligations[node]]
        if inner := inference.inner_graphs.get(node):
            inside = _claims(toposort(inner.fgraph.outputs), facts)
            claims += [inner.skipped | inner.outer(claim) for claim in inside]
    return claims


def _has_valid_call(node: Apply, facts: Evidence) -> bool:
    return not any(
        facts.proves(~claim) for claim in _claims(toposort(node.outputs), facts)
    )


def _require_no_error_is_lost(
    node: Apply, results: list[Variable], facts: Evidence
) -> None:
    """Without a guard, each op checks itself. So it may go only if it cannot fail."""
    kept = set(ancestors(results))
    for claim in _claims(toposort(node.outputs, blockers=kept), facts):
        facts.require(claim)


def _require_same_broadcasting(old: Variable, new: Variable, facts: Evidence) -> None:
    """An axis that becomes statically 1 starts to broadcast, and its type to differ."""
    shapes = (getattr(each.type, "shape", ()) for each in (old, new))
    if not any(n == 1 != m for m, n in zip(*shapes, strict=True)):
        return
    users = [c for c, _ in facts.fgraph.clients[old] if c in facts.fgraph.apply_nodes]
    if users and not facts.known.is_guarded:
        facts.require(False, "a guard keeps a new static 1 from broadcasting")
    if any(isinstance(user.op, Scan) for user in users):
        facts.require(False, "no scan takes it, whose step was built for the old type")


def _fitted(old: Variable, new: Variable) -> Variable:
    if not old.type.is_super(new.type) and isinstance(old.type, pt.TensorType):
        new = pt.specify_shape(new, old.type.shape)
    return copy_stack_trace(old, new) if not getattr(new.tag, "trace", None) else new


def rule(
    *ops: type[Op] | Op,
    stages: Iterable[Stage] = tuple(Stage),
    tags: Iterable[str] = (),
    opt_in: bool = False,
) -> Callable[[RuleFunction], Rule]:
    """Register ``function(node, facts)`` as a rule for these ops, or for all if none.

    The function returns the replacement, one for each output, or None if the node does
    not match. It states its conditions with ``facts.require``. With `opt_in` it runs
    only in a mode that includes its name or one of its `tags`.
    """
    tags = [tags] if isinstance(tags, str) else list(tags)
    for op in ops:
        if not (isinstance(op, Op) or (isinstance(op, type) and issubclass(op, Op))):
            raise TypeError(
                f"@rule takes ops or their classes, as in @rule(Sum), not {op!r}"
            )

    def register(function: RuleFunction) -> Rule:
        new = Rule(function, ops)
        package, _, family = (function.__module__ or "").rpartition(".")
        own = [f"shapeproof_{family}"] * (package == "rewrites.rules")
        database.add(
            new, *(stage.value for stage in stages), *own, *tags, opt_in=opt_in
        )
        return new

    return register
