"""Running one stage of the rules at the right moment of PyTensor's pipeline."""

from typing import Any, TextIO

import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import FunctionGraph
from pytensor.graph.features import Feature
from pytensor.graph.rewriting.basic import GraphRewriter, copy_stack_trace
from pytensor.graph.rewriting.db import RewriteDatabase, RewriteDatabaseQuery

from rewrites.engine.database import database
from rewrites.engine.matching import operands, product
from rewrites.engine.rule import Rule, Stage
from rewrites.engine.sweeps import Profile, Sweeps
from shape_infer.facts.data import number_of
from shape_infer.upstream import feature_of

#: How often the rules and PyTensor's stabilize may each answer the other's changes.
MAX_ROUNDS = 4


class _Progress(Feature):
    """How far the rewriting of one graph has come."""

    def __init__(self) -> None:
        self.runs = dict.fromkeys(Stage, 0)
        self.is_quiet = False

    def on_change_input(self, *args: Any, **kwargs: Any) -> None:
        self.is_quiet = False

    def clone(self) -> "_Progress":
        return _Progress()


def _progress(fgraph: FunctionGraph) -> _Progress:
    if (progress := feature_of(fgraph, _Progress)) is None:
        fgraph.attach_feature(progress := _Progress())
    return progress


def is_last_pass(fgraph: FunctionGraph) -> bool:
    """Say whether this pass of `stabilize` has changed nothing."""
    return _progress(fgraph).is_quiet


class StartOfPass(GraphRewriter):
    """Opens each pass of an equilibrium, so that a stage can tell a quiet pass."""

    def apply(self, fgraph: FunctionGraph) -> None:
        _progress(fgraph).is_quiet = True


class _StageRun(GraphRewriter):
    def __init__(self, stage: Stage, sweeps: Sweeps) -> None:
        self.stage, self.sweeps = stage, sweeps

    def apply(self, fgraph: FunctionGraph) -> Profile:
        progress = _progress(fgraph)
        runs = progress.runs[self.stage]
        match self.stage:
            case Stage.STABLE:
                is_due = progress.is_quiet and runs < MAX_ROUNDS
            case Stage.BEFORE_GRADIENT:
                is_function = fgraph.update_mapping is not None
                is_due = progress.is_quiet and not (runs or is_function)
            case _:
                is_due = not runs
        if not (is_due and self.sweeps.rules):
            return {}
        progress.runs[self.stage] += 1
        profile = self.sweeps.apply(fgraph)
        if (
            self.stage is Stage.EARLY
            and any(map(_is_users, self.sweeps.rules))
            and _restore_negations(fgraph)
        ):
            for name, (count, seconds) in self.sweeps.apply(fgraph).items():
                profile[name] = profile[name][0] + count, profile[name][1] + seconds
        return profile

    @classmethod
    def print_profile(cls, stream: TextIO, profile: Profile, level: int = 0) -> None:
        Sweeps.print_profile(stream, profile, level)


def _is_users(rule: object) -> bool:
    if not isinstance(rule, Rule):
        return False
    return not str(rule.function.__module__).startswith("rewrites.")


def _restore_negations(fgraph: FunctionGraph) -> bool:
    """Undo the ``-1 * x`` that PyMC makes of ``-x`` while it derives a density."""
    changed = False
    for x in (out for node in fgraph.toposort() for out in node.outputs):
        inputs = operands(x, ps.Mul)
        rest = [(v, 1) for v in inputs if number_of(v) != -1]
        is_negated = rest and len(rest) == len(inputs) - 1
        if is_negated and (operand := product(rest)).type == x.type:
            new = copy_stack_trace(x, pt.neg(operand))
            fgraph.replace(x, new, "shapeproof_early_rules")
            changed = True
    return changed


class StageDatabase(RewriteDatabase):
    """One stage of the rule database, as an entry for PyTensor's own databases."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage = stage

    def query(self, query: RewriteDatabaseQuery) -> GraphRewriter:
        return _StageRun(self.stage, database.query(query, stage=self.stage.value))
