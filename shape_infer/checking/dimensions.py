"""A model's named dimensions: their lengths, and what contradicts them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np
from pytensor.graph import Variable

from shape_infer.checking.current_data import held_by
from shape_infer.checking.fixes import Fix, is_transposed, resizing
from shape_infer.checking.problems import Inspection, Problem, outer_node
from shape_infer.errors import ShapeError
from shape_infer.obligations import unclamped
from shape_infer.sizes import SizeLike, Symbol
from shape_infer.source_lines import located
from shape_infer.written import as_written


class Dimensions:
    """The dims of the `labelled` variables, on the current data and coords."""

    def __init__(
        self,
        model: Any,
        graph: Inspection,
        labelled: Sequence[Variable],
        observations: Mapping[Variable, Variable],
    ) -> None:
        self._model, self.graph = model, graph
        self._labelled, self._observations = labelled, observations
        self._inference = graph.survey.inference

    def problems(self) -> list[Problem]:
        return [*self._coords(), *self._dims()]

    def dim_of(self, variable: Variable, axis: int) -> str | None:
        """Return the dimension that an axis of any variable runs over, if it has one."""
        variable, axis = as_written(variable, axis)
        size = unclamped(self._inference.shape(variable)[axis])
        if size in self._names_of_lengths:
            return self._names_of_lengths[size]
        dims = self._model.named_vars_to_dims.get(variable.name, ())
        return dims[axis] if axis < len(dims) else None

    def index_for(self, groups: int, rows: int) -> str | None:
        """Return the name of data that could give each row its group."""
        observed = {as_written(v)[0] for v in self._observations.values()}
        for data in self._model.data_vars:
            codes = np.asarray(held_by(data))
            if (
                codes.dtype.kind not in "iu"
                or codes.shape != (rows,)
                or data in observed
            ):
                continue
            if codes.min() >= 0 and codes.max() == groups - 1:
                return data.name
        return None

    def is_observed(self, variable: Variable) -> bool:
        return any(
            self.graph.surveyed.get(rv) is variable for rv in self._model.observed_RVs
        )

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
                lengths = frozenset((length, count))
                yield Problem(ShapeError(text), Fix(fix), subject=lengths)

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
            fix, node = (
                self._relabelling(variable, size),
                self.graph.surveyed[variable].owner,
            )
            yield Problem(error, fix, node=node, subject=frozenset((m, n)))

    def _relabelling(self, variable: Variable, size: SizeLike) -> Fix:
        dims = self._model.named_vars_to_dims[variable.name]
        shape = [self.graph.current(length) for length in self._shape(variable)]
        lengths: list[Any] = [dim and self._length(dim) for dim in dims]
        if is_transposed(shape, lengths):
            return Fix(
                f"its axes look swapped. Transpose it, or reorder dims={tuple(dims)}."
            )
        if (own := self._names_of_lengths.get(size)) and own not in dims:
            return Fix(f"that axis runs over {own}, so label it with {own}.")
        fix = resizing(self._inference.sources(size))
        return (
            fix
            if fix.text
            else Fix("label it with a dimension of that length, or correct the coords.")
        )
