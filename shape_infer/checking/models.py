"""What a PyMC model must meet: its graph, its dims and its log density."""

import re
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

from pytensor.graph import Variable
from pytensor.tensor.random.basic import CategoricalRV

from shape_infer.checking.fixes import RENUMBERING, is_transposed, resizing
from shape_infer.checking.problems import Inspection, Problem, outer_node
from shape_infer.describe import located
from shape_infer.errors import IndexRangeError, ShapeError
from shape_infer.obligations import unclamped
from shape_infer.probes import Measure
from shape_infer.sizes import SizeLike, Symbol


def is_model(subject: object) -> bool:
    # No model can exist before PyMC is imported, so this never imports it.
    core = sys.modules.get("pymc.model.core")
    return core is not None and isinstance(subject, core.BaseModel)


def variables_of(model: Any) -> list[Variable]:
    """Return a model's random variables, deterministics and potentials, in order."""
    return [v for v in model.named_vars.values() if v not in model.data_vars]


class ModelInspection:
    """A model's obligations, decided on its present data and coords."""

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
        #: Each free variable's value, and a graph that has its shape.
        self._values = {
            model.rvs_to_values[rv]: _transformed(rv, model.rvs_to_transforms[rv])
            for rv in model.free_RVs
            if self._has_density
        }
        self.graph = Inspection(
            [
                *self._labelled,
                *given,
                *self._values.values(),
                *self._observations.values(),
                *(
                    n
                    for n in model.dim_lengths.values()
                    if drawn is None or not n.owner
                ),
            ],
            given=given,
        )
        self._inference = self.graph.survey.inference

    @cached_property
    def problems(self) -> list[Problem]:
        problems = [*self.graph.problems, *self._coords(), *self._dims()]
        problems += self._categories()
        # The density repeats most of the graph's obligations, in PyMC's own terms.
        return problems or (self._density() if self._has_density else [])

    def doubts(self) -> list[str]:
        """Return a warning for each two named dimensions that fit by coincidence."""
        names = self._names_of_lengths
        meetings: list[tuple[str | None, str | None, str, Variable]] = [
            (names.get(size), dim, f"axis {axis} of {name}", variable)
            for name, variable, axis, dim, size in self._labelled_axes()
            if self.graph.current(size) == self._length(dim)
        ]
        for decision in self.graph.survey.decisions:
            fields, node = decision.obligation.fields, outer_node(decision)
            if node and "m" in fields and "n" in fields:
                m, n = (
                    names.get(unclamped(decision.outer_size(fields[k]))) for k in "mn"
                )
                place = self.graph.place(decision) or "the model"
                meetings.append((m, n, place, node.outputs[-1]))
        doubts: dict[frozenset[str], str] = {}
        for a, b, place, variable in meetings:
            if a and b and self._may_be_confused(a, b):
                text = (
                    f"In {place}, the dimension {a} meets the dimension {b}. They fit "
                    f"only because both have length {self._length(a)}: are axes swapped?"
                )
                doubts.setdefault(frozenset((a, b)), located(text, variable))
        return list(doubts.values())

    def axes(self, variable: Variable) -> list[str]:
        """Return each axis as its present length, after its dimension if it has one."""
        dims = self._model.named_vars_to_dims.get(variable.name, ())
        axes = []
        for size, dim in zip_longest(self._shape(variable), dims):
            dim = dim or self._names_of_lengths.get(unclamped(size))
            axes.append(f"{dim}=" * bool(dim) + str(self.graph.current(size)))
        return axes

    def value_shapes(self) -> dict[Variable, tuple[SizeLike, ...]]:
        """Return the present shape of each input of the log density."""
        return {
            value: self.graph.current.shape(self.graph.surveyed[like])
            for value, like in self._values.items()
        }

    def _may_be_confused(self, a: str, b: str) -> bool:
        if a == b or self._length(a) != self._length(b) or self._length(a) in (0, 1):
            return False
        # Two names for one set of labels, as on a covariance matrix, are meant to meet.
        first, second = (self._model.coords[dim] or () for dim in (a, b))
        return first != second or first == tuple(range(len(first)))

    @cached_property
    def _names_of_lengths(self) -> dict[SizeLike, str]:
        lengths = [(self._size(dim), dim) for dim in self._model.dim_lengths]
        lengths += [(size, dim) for *_, dim, size in self._labelled_axes()]
        return {size: dim for size, dim in lengths[::-1] if isinstance(size, Symbol)}

    def _size(self, dim: str) -> SizeLike | None:
        length = self.graph.surveyed.get(self._model.dim_lengths[dim])
        entries = None if length is None else self._inference.entries(length)
        return None if entries is None else entries.flat[0]

    def _length(self, dim: str) -> int | None:
        labels, size = self._model.coords[dim], self._size(dim)
        if labels is not None:
            return len(labels)
        length = None if size is None else self.graph.current(size)
        return length if isinstance(length, int) else None

    def _shape(self, variable: Variable) -> tuple[SizeLike, ...]:
        """Return the shape that a variable will have in the results."""
        variable = self._observations.get(variable, variable)
        return self._inference.shape(self.graph.surveyed[variable])

    def _labelled_axes(self) -> Iterator[tuple[str, Variable, int, str, SizeLike]]:
        for variable in self._labelled:
            dims = self._model.named_vars_to_dims.get(variable.name, ())
            prefix = "the observations of " * (variable in self._observations)
            shape = self._shape(variable)
            for axis, (dim, size) in enumerate(zip(dims, shape, strict=False)):
                if dim is not None:
                    yield (
                        f"{prefix}{variable.name}",
                        variable,
                        axis,
                        dim,
                        unclamped(size),
                    )

    def _coords(self) -> Iterator[Problem]:
        """Report labels that are not as many as their dimension is long."""
        used = dict.fromkeys(dim for *_, dim, _ in self._labelled_axes())
        for dim in used:
            size, count = self._size(dim), self._length(dim)
            length = None if size is None else self.graph.current(size)
            if isinstance(length, int) and length != count:
                text = f"the dimension {dim} has length {length}, but {count} labels"
                fix = f"give new labels too: pm.set_data(..., coords={{{dim!r}: ...}})."
                yield Problem(ShapeError(text), fix)

    def _dims(self) -> Iterator[Problem]:
        """Report variables whose lengths contradict their dims."""
        told = set()
        for name, variable, axis, dim, size in self._labelled_axes():
            m, n = self.graph.current(size), self._length(dim)
            if not isinstance(m, int) or n in (None, m):
                continue
            # One resized input is one problem, however many variables follow from it.
            cause = (size if isinstance(size, Symbol) else variable, dim)
            if variable in told or cause in told:
                continue
            told |= {variable, cause}
            text = (
                f"axis {axis} of {name} has length {m}, "
                f"but its dimension {dim} has length {n}"
            )
            error = ShapeError(located(text, variable))
            yield Problem(error, self._relabelling(variable, size))

    def _relabelling(self, variable: Variable, size: SizeLike) -> str:
        dims = self._model.named_vars_to_dims[variable.name]
        shape = [self.graph.current(length) for length in self._shape(variable)]
        lengths: list[Any] = [dim and self._length(dim) for dim in dims]
        if is_transposed(shape, lengths):
            return (
                f"its axes look swapped. Transpose it, or reorder dims={tuple(dims)}."
            )
        if (own := self._names_of_lengths.get(size)) and own not in dims:
            return f"that axis runs over {own}, so label it with {own}."
        return resizing(self._inference.sources(size)) or (
            "label it with a dimension of that length, or correct the coords."
        )

    def _categories(self) -> Iterator[Problem]:
        """Report observed labels that no category has, whose density is just -inf."""
        for rv, labels in self._observations.items():
            node = self.graph.surveyed[rv].owner
            if not isinstance(node.op, CategoricalRV):
                continue
            count = self.graph.current.shape(node.inputs[-1])[-1]
            low, high = (
                self.graph.current(
                    self._inference.probe(self.graph.surveyed[labels], end)
                )
                for end in (Measure.LOWEST, Measure.HIGHEST)
            )
            is_known = all(isinstance(n, int) for n in (low, high, count))
            if is_known and (low < 0 or high >= count):
                text = (
                    f"the observations of {rv.name} run from {low} to {high}, "
                    f"but its {count} categories from 0 to {count - 1}"
                )
                yield Problem(IndexRangeError(located(text, rv)), RENUMBERING)

    def _density(self) -> list[Problem]:
        factors = [*self._model.basic_RVs, *self._model.potentials]
        try:
            with warnings.catch_warnings(action="ignore"):
                terms = self._model.logp(factors, sum=False) if factors else []
        except Exception as error:
            # A model without a density is no fault of shapes, and can be drawn from.
            if not re.search("shape|broadcast", str(error)):
                return []
            return [Problem(ShapeError(f"the log density cannot be built: {error}"))]
        named = [
            term.copy(name=f"the log density of {factor.name}")
            for term, factor in zip(terms, factors, strict=True)
        ]
        return Inspection(named, self.value_shapes()).problems


def _transformed(rv: Variable, transform: Any) -> Variable:
    return rv if transform is None else transform.forward(rv, *rv.owner.inputs)
