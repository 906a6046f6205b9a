"""Running one stage of the rules at the right moment of PyTensor's pipeline."""

from typing import Any, TextIO

from pytensor.graph import FunctionGraph
from pytensor.graph.features import Feature
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.graph.rewriting.db import RewriteDatabase, RewriteDatabaseQuery

from rewrites.engine.database import Profile, Sweeps, database
from rewrites.engine.rule import Stage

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
    for feature in fgraph._features:
        if isinstance(feature, _Progress):
            return feature
    fgraph.attach_feature(progress := _Progress())
    return progress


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
        if self.stage is Stage.STABLE:
            is_due = progress.is_quiet and runs < MAX_ROUNDS
        else:
            is_due = not runs
        if not is_due:
            return {}
        progress.runs[self.stage] += 1
        return self.sweeps.apply(fgraph)

    @classmethod
    def print_profile(cls, stream: TextIO, profile: Profile, level: int = 0) -> None:
        Sweeps.print_profile(stream, profile, level)


class StageDatabase(RewriteDatabase):
    """One stage of the rule database, as an entry for PyTensor's own databases."""

    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.stage = stage

    def query(self, query: RewriteDatabaseQuery) -> GraphRewriter:
        return _StageRun(self.stage, database.query(query, stage=self.stage.value))
