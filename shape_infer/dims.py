"""What each `Dim` stands for in a graph, and the obligations that declared shapes add."""

from collections.abc import Iterable

from pytensor.graph import Variable

from shape_infer.declared import declared_shape
from shape_infer.facts.inference import Inference
from shape_infer.obligations import Axis, Obligation
from shape_infer.sizes import (
    Size,
    SizeLike,
    Symbol,
    eq,
    substitute,
    symbols_of,
)


class Dims:
    """Reads each `Dim` off the first axis that determines it, and checks the others."""

    def __init__(self, inputs: Iterable[Variable], inference: Inference) -> None:
        #: Each `Dim` in terms of probes.
        self.definitions: dict[Symbol, SizeLike] = {}
        self.obligations: list[Obligation] = []
        self._by_name: dict[str, tuple[SizeLike, Axis]] = {}
        axes = [
            (Axis(variable, k, inference.shape(variable)[k]), size)
            for variable in inputs
            for k, size in enumerate(declared_shape(variable))
            if size is not None
        ]
        axes.sort(key=lambda pair: not isinstance(pair[1], Symbol))
        while axes:
            waiting = [pair for pair in axes if not self._settle(*pair)]
            if len(waiting) == len(axes):
                break
            axes = waiting
        #: Axes such as ``a * b``, where no input tells `a` or `b`.
        self.unsolved: list[tuple[Axis, Size]] = axes

    def _settle(self, axis: Axis, size: Size) -> bool:
        dims = symbols_of(size)
        unknown = [dim for dim in dims if dim.name not in self._by_name]
        if len(unknown) > 1 or (unknown and not self._solve(axis, size, unknown[0])):
            return False
        for dim in dims:
            if dim not in self.definitions:
                self._define(dim)
        expected = substitute(size, self._values(size))
        origins = ", ".join(
            f"{dim.name} is read off {self._by_name[dim.name][1]}" for dim in dims
        )
        fields = {"axis": axis, "m": axis.length, "size": str(size), "n": expected}
        self.obligations.append(
            Obligation(
                None,
                eq(axis.length, expected),
                "{axis} has length {m}, but is declared as {size}, which is {n} ({origins})",
                fields | {"origins": origins},
            )
        )
        return True

    def _solve(self, axis: Axis, size: Size, dim: Symbol) -> bool:
        """Read `dim` off an axis of length ``factor * dim + rest``."""
        rest = substitute(size, {dim: 0})
        factor = substitute(size, {dim: 1}) - rest
        if not isinstance(factor, int) or not factor or factor * dim + rest != size:
            return False
        value = (axis.length - substitute(rest, self._values(rest))) // factor
        self._by_name[dim.name] = value, axis
        return True

    def _values(self, size: SizeLike) -> dict[Symbol, SizeLike]:
        return {dim: self._by_name[dim.name][0] for dim in symbols_of(size)}

    def _define(self, dim: Symbol) -> None:
        value, axis = self._by_name[dim.name]
        self.definitions[dim] = value
        low, high = dim.min or 0, dim.max
        self.obligations.append(
            Obligation(
                None,
                (value >= low) & (high is None or value <= high),
                "{axis} makes {dim} equal to {n}, but {dim} must be {bounds}",
                {
                    "axis": axis,
                    "dim": dim.name,
                    "n": value,
                    "bounds": f"at least {low}"
                    if high is None
                    else f"from {low} to {high}",
                },
            )
        )
