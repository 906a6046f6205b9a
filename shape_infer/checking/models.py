"""What a PyMC model must meet: its graph, its dims, its log density and its data."""

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from pytensor.graph import Variable
from pytensor.graph.traversal import graph_inputs

from shape_infer.checking.data.evaluation import FromData
from shape_infer.checking.data.impossible import impossible_data
from shape_infer.checking.data.indices import lookups_of, missing_labels, wrong_codes
from shape_infer.checking.data.misread import (
    Flow,
    accidental_pairs,
    infinite_predictors,
)
from shape_infer.checking.data.observations import Observations
from shape_infer.checking.density import is_plain_prior, terms_of
from shape_infer.checking.dimensions import Dimensions
from shape_infer.checking.mixtures import mixture_problems
from shape_infer.checking.problems import Inspection, Problem, each_once
from shape_infer.errors import DataWarning, DimensionWarning, ShapeError
from shape_infer.sizes import SizeLike
from shape_infer.written import is_draw, parameters_of


def is_model(subject: object) -> bool:
    # No model can exist before PyMC is imported, so this never imports it.
    core = sys.modules.get("pymc.model.core")
    return core is not None and isinstance(subject, core.BaseModel)


def variables_of(model: Any) -> list[Variable]:
    """Return a model's random variables, deterministics and potentials, in order."""
    return [v for v in model.named_vars.values() if v not in model.data_vars]


class ModelInspection:
    """A model's obligations, decided on its current data and coords."""

    def __init__(
        self,
        model: Any,
        *,
        observed: bool = True,
        var_names: Collection[str] | None = None,
        drawn: Sequence[Variable] | None = None,
        given: Sequence[Variable] = (),
    ) -> None:
        """Inspect the whole model, or what is needed to draw some variables."""
        self._model, self._has_density = model, observed and drawn is None
        self._observations = {
            rv: model.rvs_to_values[rv]
            for rv in model.observed_RVs
            if self._has_density
        }
        self._labelled = list(model.named_vars.values() if drawn is None else drawn)
        if not observed:
            stale = {model.rvs_to_values[rv] for rv in model.observed_RVs}
            self._labelled = [v for v in self._labelled if v not in stale]
        if var_names is not None:
            unseen = {v for v in model.deterministics if v.name not in var_names}
            self._labelled = [v for v in self._labelled if v not in unseen]
        self.graph = Inspection(
            [
                *self._labelled,
                *given,
                *self._observations.values(),
                *(
                    n
                    for n in model.dim_lengths.values()
                    if drawn is None or not n.owner
                ),
            ],
            given=given,
        )
        self._inference, self._given = self.graph.survey.inference, given
        self.dimensions = Dimensions(
            model, self.graph, self._labelled, self._observations
        )
        self._observed = {
            rv: Observations(model, rv, self.graph) for rv in self._observations
        }
        #: Set once the log density is built, and its shapes fit.
        self._flow: Flow | None = None

    @cached_property
    def problems(self) -> list[Problem]:
        problems = [*mixture_problems(self._labelled, self.graph, self._given)]
        problems += self.graph.problems(self.dimensions)
        problems += [p for each in self._observed.values() for p in each.problems()]
        problems += self.dimensions.problems()
        # The density repeats most of the graph's obligations, in PyMC's own terms.
        return each_once(problems) or (self._density() if self._has_density else [])

    def doubts(self) -> Iterator[Warning]:
        """Yield a warning for each likely mistake that a correct model could also show."""
        yield from map(DimensionWarning, self.dimensions.doubts())
        if self.problems:
            return
        flow = self._flow or self._flow_of_draws()
        lookups, dim_of = lookups_of(flow), self.dimensions.dim_of
        texts = [*missing_labels(flow, lookups, dim_of)]
        if self._flow is not None:
            texts += wrong_codes(flow, lookups, dim_of)
            texts += [*accidental_pairs(flow), *infinite_predictors(flow)]
            texts += [
                text for each in self._observed.values() for text in each.doubts()
            ]
        yield from map(DataWarning, texts)

    def value_shapes(self) -> dict[Variable, tuple[SizeLike, ...]]:
        """Return the current shape of each input of the log density."""
        model = self._model
        likes = {
            model.rvs_to_values[rv]: _transformed(rv, model.rvs_to_transforms[rv])
            for rv in model.free_RVs
        }
        graph = Inspection([*likes.values()], inference=self._inference)
        return {v: graph.current.shape(graph.surveyed[x]) for v, x in likes.items()}

    def _density(self) -> list[Problem]:
        model = self._model
        factors = [rv for rv in model.free_RVs if not is_plain_prior(rv)]
        try:
            terms = terms_of(model, [*factors, *model.observed_RVs, *model.potentials])
        except Exception as error:
            # A model without a density is no fault of shapes, and can be drawn from.
            if not re.search("shape|broadcast", str(error)):
                return []
            return [Problem(ShapeError(f"the log density cannot be built: {error}"))]
        named = [
            term.copy(name=f"the log density of {v.name}") for v, term in terms.items()
        ]
        is_derived = not set(model.value_vars).isdisjoint(graph_inputs(named))
        shapes = self.value_shapes() if is_derived else {}
        density = Inspection(named, shapes, inference=self._inference)
        if problems := density.problems(self.dimensions):
            return problems
        terms = dict(zip(terms, density.surveyed.values(), strict=True))
        for rv, observations in self._observed.items():
            problems += observations.squared(density.current.shape(terms[rv]))
        observed = {rv: self.graph.surveyed[v] for rv, v in self._observations.items()}
        values = FromData(
            density.current.shape, observed, model.rvs_to_transforms, model.check_bounds
        )
        self._flow = Flow(model, {term: v for v, term in terms.items()}, values)
        return problems or [*impossible_data(model, terms, values)]

    def _flow_of_draws(self) -> Flow:
        """Return the flow into the variables themselves, for want of a log density."""
        ends = {}
        for variable in self._labelled:
            surveyed = self.graph.surveyed[variable]
            if is_draw(surveyed) and variable not in self._given:
                ends.update(dict.fromkeys(parameters_of(surveyed.owner), variable))
            elif variable.name:
                ends[surveyed] = variable
        return Flow(self._model, ends, FromData(self.graph.current.shape, {}, {}))


def _transformed(rv: Variable, transform: Any) -> Variable:
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)
