"""Arguments for a graph, drawn and shrunk by Hypothesis."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from rewrites.verify.outcomes import large_offset
from shape_infer.probes import Measure
from shape_infer.queries import survey_of
from shape_infer.sizes import SizeLike, Symbol, evaluate, symbols_of

try:
    import hypothesis
    from hypothesis import strategies as st
except ImportError as error:
    raise ImportError(
        "rewrites.verify needs Hypothesis: pip install 'shapeproof[verify]'"
    ) from error

#: The longest axis that is drawn freely. A graph may ask for longer ones.
MAX_LENGTH = 4

type Arguments = list[np.ndarray]

# Failures shrink towards the first, whose entries are all different and easy to read.
_REALS: list[Callable[[np.random.Generator, int], np.ndarray]] = [
    lambda rng, n: np.arange(n) % 7 + np.arange(n) // 7 / (n // 7 + 1) + 1,
    lambda rng, n: rng.uniform(0.05, 0.95, n),
    lambda rng, n: rng.uniform(0.2, 3, n),
    lambda rng, n: rng.normal(size=n),
    lambda rng, n: rng.integers(-2, 3, n),
    lambda rng, n: rng.choice([0, 0, rng.uniform(0.2, 3)], n),
    lambda rng, n: rng.choice([-np.inf, np.inf, 0, -1.5, 0.5, 2], n),
    lambda rng, n: rng.normal(size=n),  # This last one is moved far from 0.
]


class Calls:
    """Mostly calls whose lengths fit together, and some with one length that is off.

    Shape inference only suggests the lengths. It has no say in which call is valid.
    """

    def __init__(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> None:
        self.inputs = inputs
        survey, _ = survey_of(outputs)
        inference, simplify = survey.inference, survey.assumptions.simplify
        self._shapes = [list(map(simplify, inference.shape(x))) for x in inputs]
        self._scalars = {
            x: simplify(inference.probe(x, Measure.ENTRY))
            for x in inputs
            if np.dtype(x.type.dtype).kind in "iu" and not getattr(x.type, "ndim", 0)
        }
        static = (getattr(v.type, "shape", ()) for v in ancestors(outputs))
        self._static_lengths = sorted({n for shape in static for n in shape if n})

    def find(
        self, fails: Callable[[Arguments], bool], count: int, seed: int
    ) -> Arguments | None:
        """Return the smallest arguments found on which `fails` is true."""
        settings = hypothesis.settings(
            max_examples=count,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
            suppress_health_check=list(hypothesis.HealthCheck),
            verbosity=hypothesis.Verbosity.quiet,
        )
        arguments = st.composite(lambda draw: self._draw(draw))()
        try:
            return hypothesis.find(
                arguments, fails, settings=settings, random=Random(seed)
            )
        except hypothesis.errors.NoSuchExample:
            return None

    def _draw(self, draw: Any) -> Arguments:
        values: dict[Symbol, int] = {}
        # Half of all free lengths are this one, since equal lengths hide wrong axes.
        common = draw(st.integers(0, MAX_LENGTH))

        def value_of(size: SizeLike) -> int:
            for symbol in symbols_of(size):
                if symbol not in values:
                    low = -MAX_LENGTH if symbol.min is None else max(symbol.min, -4)
                    high = max(low, 0) + MAX_LENGTH
                    high = high if symbol.max is None else min(high, symbol.max)
                    is_own = draw(st.booleans()) or not low <= common <= high
                    values[symbol] = draw(st.integers(low, high)) if is_own else common
            return evaluate(size, values)

        shapes = [[max(value_of(n), 0) for n in shape] for shape in self._shapes]
        scalars = {x: value_of(size) for x, size in self._scalars.items()}
        free = [
            (shape, axis)
            for x, shape in zip(self.inputs, shapes, strict=True)
            for axis in range(len(shape))
            if x.type.shape[axis] is None
        ]
        if (free or scalars) and draw(st.sampled_from([False, False, False, True])):
            slots = [*free, *((scalars, x) for x in scalars)]
            holder, key = slots[draw(st.integers(0, len(slots) - 1))]
            n = holder[key]
            holder[key] = draw(st.sampled_from([1, 0, n + 1, abs(n - 1)]))

        lengths = sorted({1, *self._static_lengths, *(n for s in shapes for n in s)})
        rng = np.random.default_rng(draw(st.integers(0, 255)))
        style = draw(st.integers(0, len(_REALS) - 1))
        return [
            np.array(scalars[x]).astype(x.type.dtype)
            if x in scalars
            else _entries(draw, x, shape, lengths, rng, style)
            for x, shape in zip(self.inputs, shapes, strict=True)
        ]


def _entries(
    draw: Any,
    x: Variable,
    shape: list[int],
    lengths: list[int],
    rng: np.random.Generator,
    style: int,
) -> np.ndarray:
    size, kind = math.prod(shape), np.dtype(x.type.dtype).kind
    if isinstance(x, SharedVariable) and not draw(st.booleans()):
        # Its present entries are the likeliest to be valid, at any length.
        entries = np.resize(x.get_value(), size)
    elif kind == "b":
        entries = rng.random(size) < draw(st.sampled_from([0.5, 1, 0]))
    elif kind in "iu":
        # They may be indices, so they fit one of the axes, or overrun it by one.
        n = draw(st.sampled_from(lengths))
        low, high = draw(st.sampled_from([(0, n), (-n, n), (0, n + 1), (-n - 1, n)]))
        entries = rng.integers(0 if kind == "u" else low, max(high, 1), size)
    else:
        if draw(st.booleans()):
            style = draw(st.integers(0, len(_REALS) - 1))
        entries = _REALS[style](rng, size)
        if style == len(_REALS) - 1:
            entries += large_offset(x.type.dtype)
        if kind == "c":
            entries = entries + 1j * rng.normal(size=size)
    return entries.astype(x.type.dtype).reshape(shape)
