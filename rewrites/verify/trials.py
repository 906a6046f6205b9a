"""One graph, compiled without a rewrite and with it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.compile.aliasing import Supervisor
from pytensor.compile.mode import Mode
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, FunctionGraph, Variable, rewrite_graph
from pytensor.graph.features import Feature
from pytensor.graph.rewriting.basic import GraphRewriter, NodeRewriter, dfs_rewriter
from pytensor.graph.traversal import ancestors, graph_inputs
from pytensor.link.vm import VMLinker
from pytensor.tensor.rewriting.shape import ShapeFeature

from rewrites.engine import journal
from rewrites.engine.rule import Rule
from rewrites.guard.passes import SealGuard
from rewrites.guard.placement import place_guard
from rewrites.pipeline import enabled
from rewrites.verify.reference import as_meant
from shape_infer import ShapeError

type Rewrite = NodeRewriter | GraphRewriter
type Compiled = Callable[..., Any]

#: What PyTensor raises for a graph that it cannot differentiate.
_NO_GRADIENT = (NotImplementedError, TypeError, ValueError)


class Slopes(NamedTuple):
    """Functions that give a weighted sum of the outputs, and then its gradients."""

    before: Compiled
    after: Compiled
    stock: Compiled | None
    #: The positions of the arguments that the gradients are taken for.
    positions: list[int]


class Trial(NamedTuple):
    #: The setting, as a failure names it.
    setting: str
    before: Compiled
    after: Compiled
    #: Whether a NaN must stay one. PyTensor's own algebra turns ``0 / 0`` into 1.
    keeps_nan: bool
    slopes: Any
    #: With PyTensor's rewrites alone, whose own losses at extremes are not ours.
    stock: Compiled | None = None


class _Changes(Feature):
    count = 0

    def on_change_input(self, *args: Any, **kwargs: Any) -> None:
        self.count += 1


def _has_numbers(variable: Variable) -> bool:
    kind = variable.type
    return isinstance(kind, ps.ScalarType | pt.TensorType) or hasattr(kind, "dims")


def _is_float(x: Variable) -> bool:
    return type(x.type) is pt.TensorType and x.dtype.startswith("float")


class Example:
    """A graph to rewrite. It is copied for each trial, and never changed."""

    def __init__(self, graph: Any) -> None:
        self.outputs = list(graph) if isinstance(graph, list | tuple) else [graph]
        if not self.outputs or not all(
            isinstance(out, Variable) and _has_numbers(out) for out in self.outputs
        ):
            raise TypeError(
                "verify takes a rewrite, such as @rule makes, and graphs, each a tensor "
                f"or a list of tensors, not {graph!r}"
            )
        self._roots = [
            x for x in graph_inputs(self.outputs) if not isinstance(x, Constant)
        ]
        #: Shared tensors are drawn anew too, since their values are no facts.
        self.inputs = sorted(filter(_has_numbers, self._roots), key=str)
        self._floats = [k for k, x in enumerate(self.inputs) if _is_float(x)]
        for x in self._roots:
            if not (_has_numbers(x) or isinstance(x, SharedVariable)):
                raise TypeError(f"verify cannot draw values for {x}, of type {x.type}")

    @property
    def tolerance(self) -> float:
        """About half of the digits of the least precise float that is computed."""
        dtypes = [
            np.dtype(v.type.dtype)
            for v in ancestors(self.outputs)
            if _has_numbers(v) and not isinstance(v, Constant)
        ]
        steps = [np.finfo(dtype).eps for dtype in dtypes if dtype.kind in "fc"]
        return float(max(steps, default=np.finfo("float64").eps)) ** 0.5

    def rewritten(self, rewrite: Rewrite, guarded: bool) -> list[Variable] | None:
        """Return the outputs after a rewrite, or None if it did not fire."""
        try:
            fgraph = self._copy(guarded)
        except ShapeError:
            return None
        fgraph.attach_feature(Supervisor(fgraph.inputs))
        if not isinstance(rewrite, Rule):
            fgraph.attach_feature(ShapeFeature())
        fgraph.attach_feature(changes := _Changes())
        if isinstance(rewrite, NodeRewriter):
            rewrite = dfs_rewriter(rewrite, ignore_newtrees=True, failure_callback=None)
        rewrite.rewrite(fgraph)
        if not changes.count:
            return None
        if guarded:
            SealGuard().apply(fgraph)
        return fgraph.outputs

    def alone(self, rewrite: Rewrite, guarded: bool, linker: str) -> Trial | None:
        """Return the trial of a rewrite with no other, if it fires."""
        if (outputs := self.rewritten(rewrite, guarded)) is None:
            return None
        before = self._as_it_is(self._copy(guarded).outputs, "py")
        after = self._as_it_is(outputs, linker)
        graphs = list(map(self._with_gradients, (self.outputs, outputs)))
        slopes = all(graphs) and Slopes(
            self._as_it_is(graphs[0], "py"),
            self._as_it_is(graphs[1], "py"),
            None,
            self._floats,
        )
        setting = f"{'with' if guarded else 'without'} a guard"
        return Trial(setting, before, after, True, slopes)

    def in_pipeline(self, rule: str | None, linker: str) -> Trial | None:
        """Return the trial of all rewrites together, if `rule` is None or fires."""
        mode = Mode(_lazy(linker), "fast_run").including(*filter(None, [rule]))
        with enabled(), journal.recording() as events:
            try:
                after = self._compile(self.outputs, mode)
            except ShapeError as error:
                after = partial(_raise, error)
        if rule and not any(e.rule == rule and e.unproved is None for e in events):
            return None
        before = self._as_it_is(self.outputs, "py")
        stock = Mode(_lazy("py"), "fast_run").excluding("shapeproof")
        slopes = None
        if written := self._with_gradients(self.outputs):
            with enabled():
                ours = self._as_samplers_do(mode, [])
            theirs = _on_demand(lambda: self._as_samplers_do(stock, ["shapeproof"]))
            slopes = Slopes(self._as_it_is(written, "py"), ours, theirs, self._floats)
        values = _on_demand(lambda: self._compile(self.outputs, stock))
        setting = "with the guard and all rewrites"
        return Trial(setting, before, after, False, slopes, values)

    def _as_samplers_do(self, mode: Mode, excluded: list[str]) -> Compiled:
        """Take the gradient between two rounds of rewriting."""
        fgraph = self._copy(guarded=False)
        try:
            rewrite_graph(fgraph, ["canonicalize", "stabilize"], exclude=excluded)
            return self._compile(self._gradients(fgraph.outputs), mode)
        except (ShapeError, *_NO_GRADIENT) as error:
            return partial(_raise, error)

    def _with_gradients(self, outputs: Sequence[Variable]) -> list[Variable]:
        """Return the outputs of a function of `Slopes`, or none if there is no gradient."""
        with suppress(*_NO_GRADIENT):
            return self._gradients(outputs) if self._floats else []
        return []

    def _gradients(self, outputs: Sequence[Variable]) -> list[Variable]:
        # Unequal weights show a gradient that goes to the wrong entry.
        flat = [x.ravel() for x in outputs if _is_float(x)]
        terms = (x * (2 + pt.cos(pt.arange(x.size, dtype=x.dtype))) for x in flat)
        cost = pt.add(pt.zeros(()), *map(pt.sum, terms))
        wrt = [self.inputs[k] for k in self._floats]
        return [cost, *pytensor.grad(cost, wrt, disconnected_inputs="ignore")]

    def _copy(self, guarded: bool) -> FunctionGraph:
        fgraph = FunctionGraph(self._roots, self.outputs, clone=True, copy_inputs=False)
        if guarded:
            place_guard(fgraph, on_every_output=True)
        return fgraph

    def _as_it_is(self, outputs: Sequence[Variable], linker: str) -> Compiled:
        mode = Mode(_lazy(linker), None).excluding("shapeproof")
        return self._compile(as_meant(outputs) if linker == "py" else outputs, mode)

    def _compile(self, outputs: Sequence[Variable], mode: Mode) -> Compiled:
        # Each function gets its own copy of a random generator, so all draw alike.
        fresh = {
            x: x.type(x.name) if _has_numbers(x) else pytensor.shared(x.get_value())
            for x in self._roots
            if isinstance(x, SharedVariable)
        }
        return pytensor.function(
            [fresh.get(x, x) for x in self.inputs],
            list(outputs),
            mode=mode,
            givens=fresh,
            accept_inplace=True,
            on_unused_input="ignore",
        )


def _lazy(linker: str) -> Any:
    """PyTensor's own "py" computes both branches of an `ifelse`."""
    return VMLinker(use_cloop=False, c_thunks=False) if linker == "py" else linker


def _on_demand(build: Callable[[], Compiled]) -> Compiled:
    build = cache(build)
    return lambda *arguments: build()(*arguments)


def _raise(error: Exception, *arguments: Any) -> None:
    raise error
