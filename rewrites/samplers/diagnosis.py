"""Where a model's log density or its gradient first stops being finite, at its start.

The compiled density says which terms or variables fail, as rewriting cures some. The
graph as it was written, which has the user's names and lines, then says why.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pytensor
from pymc.initial_point import make_initial_point_fn
from pymc.pytensorf import rewrite_pregrad
from pytensor.graph import FunctionGraph, Variable, graph_replace
from pytensor.graph.traversal import ancestors

from rewrites.samplers.data import with_present_data
from shape_infer.checking.data.evaluation import AtPoint
from shape_infer.checking.data.origins import Entry, Trail, first_of, trail_of
from shape_infer.checking.data.wording import Wording, count_text, row_text
from shape_infer.checking.density import terms_of
from shape_infer.source_lines import located
from shape_infer.xtensor import lower_labelled_ops

#: Samplers jitter their start, so a cause must show at this many such points.
POINTS = 4
_MODE = pytensor.Mode("py", "fast_run")
_FIX = "Fix: change the model so that this cannot happen, or pass other initvals."

type Point = Mapping[str, np.ndarray]


def diagnose(model: Any, initvals: Any = None) -> str:
    """Return the cause in the user's names, or nothing if none is found."""
    starts = initvals if isinstance(initvals, list | tuple) else [initvals]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return next(filter(None, map(_Density(model).cause, starts)), "")


class _Failure(NamedTuple):
    variable: Variable
    point: Point
    value: np.ndarray


class _Density:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._factors = [*model.basic_RVs, *model.potentials]
        self._continuous = [model.values_to_rvs[v] for v in model.continuous_value_vars]

    def cause(self, initvals: Any) -> str:
        model = self._model
        for jittered in (set(model.free_RVs), set()):
            start = make_initial_point_fn(
                model=model, overrides=initvals, jitter_rvs=jittered
            )
            points = [*map(start, range(POINTS if jittered else 1))]
            try:
                values = [*map(self._values, points)]
            except Exception:
                # An op raises, which nutpie hides. The graph as written shows which.
                causes = (self._of_value(v, points[0]) for v in self._factors)
                return next(filter(None, causes), "")
            if failure := _at_all(self._factors, points, values, _not_finite):
                return self._of_value(failure.variable, failure.point, failure.value)
            slopes = [*map(self._slopes, points)]
            if all(any(_not_finite(x).any() for x in each) for each in values):
                k = next(k for k, x in enumerate(values[0]) if _not_finite(x).any())
                return self._of_value(self._factors[k], points[0], values[0][k])
            if failure := _at_all(self._continuous, points, slopes, _not_finite):
                return self._of_gradient(failure)
            failure = _at_all(self._continuous, points, slopes, lambda x: x == 0)
            if failure and jittered:
                return self._of_flatness(failure)
        return ""

    def _as_in_a_fit(self, outputs: Sequence[Variable]) -> list[Variable]:
        return with_present_data(self._model, outputs)

    def _function(self, outputs: Sequence[Variable]) -> Callable[[Point], Any]:
        inputs = self._model.value_vars
        return self._model.compile_fn(
            outputs, inputs=inputs, mode=_MODE, on_unused_input="ignore"
        )

    @cached_property
    def _values(self) -> Callable[[Point], Any]:
        return self._function(
            self._as_in_a_fit(self._model.logp(self._factors, sum=False))
        )

    @cached_property
    def _slopes(self) -> Callable[[Point], Any]:
        logp, wrt = (
            rewrite_pregrad(*self._as_in_a_fit([self._model.logp()])),
            self._model.continuous_value_vars,
        )
        return self._function(pytensor.grad(logp, wrt, disconnected_inputs="ignore"))

    @cached_property
    def _constrained(self) -> Callable[[Point], Any]:
        return self._function(self._model.replace_rvs_by_values(self._model.free_RVs))

    def _as_written(
        self, factor: Variable, point: Point
    ) -> tuple[Variable, dict[Variable, Variable], AtPoint]:
        """Return a factor's term, the inputs that replace random variables, and values."""
        model, term = self._model, terms_of(self._model, [factor])[factor]
        inputs = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
        given = dict(zip(inputs.values(), self._constrained(point), strict=True))
        given |= {v: point[v.name] for v in model.value_vars}
        observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
        # PyMC copies the graph to derive some densities, and the copies keep their names.
        by_name = {rv.name: new for rv, new in (inputs | observed).items()}
        replaced = {
            v: v.type.filter_variable(by_name[v.name])
            for v in ancestors([term], blockers=model.basic_RVs)
            if v.owner and v.name in by_name and v.type.is_super(model[v.name].type)
        }
        term = graph_replace(term, replaced) if replaced else term
        copy = FunctionGraph(
            outputs=[term], clone=True, copy_inputs=False, copy_orphans=False
        )
        lower_labelled_ops(copy)
        return copy.outputs[0], inputs, AtPoint(given, model.check_bounds)

    def _of_value(self, factor: Variable, point: Point, value: Any = None) -> str:
        term, _, values = self._as_written(factor, point)
        if not np.any(values(term).not_finite):
            if value is None:
                return ""
            # Then it is the transform that fails, as on a start outside its range.
            text = (
                f"The start of {factor.name} lies outside the range of its transform."
            )
            return f"{located(text, factor)}\n  {_FIX}"
        words = Wording(self._model, factor, trail_of(term, values), values)
        text = (
            f"In {factor.name}, the log density is not finite{words.where()}: "
            f"{words.cause()}.{words.count()}"
        )
        return "\n  ".join(filter(None, (text, words.line(), _FIX)))

    def _of_gradient(self, failure: _Failure) -> str:
        rv = failure.variable
        for factor in self._factors:
            term, inputs, values = self._as_written(factor, failure.point)
            wrt = [inputs[rv], self._model.rvs_to_values[rv]]
            if trail := _trail_of_slope(term, wrt, values):
                words = Wording(self._model, factor, trail, values)
                text = (
                    f"In {factor.name}, the gradient with respect to {rv.name} stops "
                    f"being finite{words.where()}, in {words.applied()}."
                )
                return "\n  ".join(filter(None, (text, words.line(), _FIX)))
        text = (
            f"The gradient with respect to {rv.name} is not finite{self._at(failure)}"
        )
        return f"{located(text, rv)}\n  {_FIX}"

    def _of_flatness(self, failure: _Failure) -> str:
        rv = failure.variable
        text = (
            f"nutpie needs a slope, but the gradient with respect to {rv.name} is "
            f"0{self._at(failure, lambda x: x == 0)}"
        )
        fix = (
            "Fix: give it a prior that is not flat there, or use it in the likelihood."
        )
        return f"{located(text, rv)}\n  {fix}"

    def _at(self, failure: _Failure, test: Callable[[Any], Any] | None = None) -> str:
        mask = (test or _not_finite)(failure.value)
        at = first_of(mask)
        row = f" at {row_text(self._model, at, failure.variable)}" if at else ""
        return f"{row}.{count_text(mask)}"


def _not_finite(x: Any) -> Any:
    return ~np.isfinite(x)


def _at_all(
    variables: Sequence[Variable],
    points: Sequence[Point],
    results: Sequence[Sequence[np.ndarray]],
    test: Callable[[Any], Any],
) -> _Failure | None:
    """Return the first variable whose result fails a test at every point."""
    for variable, *values in zip(variables, *results, strict=True):
        if all(np.any(test(value)) for value in values):
            return _Failure(variable, points[0], values[0])
    return None


def _trail_of_slope(
    term: Variable, inputs: Sequence[Variable], values: AtPoint
) -> Trail | None:
    """Return the entry of the op that takes a finite slope and hands on one that is not."""
    forward = [v for v in ancestors([term]) if "float" in getattr(v.type, "dtype", "")]
    if not set(inputs).intersection(forward):
        return None
    options = {"disconnected_inputs": "ignore", "null_gradients": "return"}
    varying = [v for v in forward if v.owner or v in inputs]
    slopes = dict(
        zip(varying, pytensor.grad(term.sum(), varying, **options), strict=True)
    )
    slopes = {v: slope for v, slope in slopes.items() if hasattr(slope.type, "shape")}
    wrt = [v for v in inputs if v in slopes and np.any(values(slopes[v]).not_finite)]
    if not wrt:
        return None
    of_slope = {slope: v for v, slope in slopes.items()}
    trail = trail_of(slopes[wrt[0]], values).entries
    # The trail of a slope runs from the input towards the term.
    operand, at = next((of_slope[v], at) for v, at in trail[::-1] if v in of_slope)
    for out in slopes:
        if out.owner and operand in out.owner.inputs:
            share = pytensor.grad(
                None, operand, known_grads={out: slopes[out]}, **options
            )
            if hasattr(share.type, "shape") and np.any(values(share).not_finite):
                shape = values(out).values.shape
                rows = (k for v, k in trail[::-1] if values(v).values.shape == shape)
                return Trail(
                    [
                        Entry(
                            out,
                            next(
                                rows, at if len(at) == len(shape) else (0,) * len(shape)
                            ),
                        )
                    ]
                )
    return None
