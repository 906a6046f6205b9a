"""What a test program is, and what its lines mean in NumPy.

A program is Python source in which `xp` stands for `numpy` or `pytensor.tensor`.
The few operations that the two spell differently are named in `vocabulary.py`.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from tests.differential.vocabulary import NUMPY

NUMPY_REFUSALS = (ValueError, IndexError)


@dataclass(frozen=True)
class Input:
    """An argument of the program, and how to draw a value that fits."""

    name: str
    #: "real", "mask", "index" (in range for `extent`), "length" (equal to `extent`
    #: if there is one) or "bound" (any small integer).
    role: str
    static: tuple[int | None, ...]
    #: Per axis, an expression for the length that fits, or None if any does.
    ties: tuple[str | None, ...]
    #: The shape it had while the program was generated.
    example: tuple[int, ...]
    extent: str | None = None

    @property
    def dtype(self):
        return {"real": "float64", "mask": "bool"}.get(self.role, "int64")

    def __str__(self):
        return (
            f'{self.name} = xp.tensor("{self.name}", dtype="{self.dtype}", '
            f"shape={self.static})"
        )

    def draw(self, rng, shape, extent):
        """Return a value. Reals stay away from 0: they are divisors and signs."""
        entry = {
            "real": lambda: rng.choice((-1, 1)) * round(rng.uniform(0.5, 1.5), 3),
            "mask": lambda: rng.random() < 0.6,
            "index": lambda: rng.randrange(-extent, extent) if extent else 0,
            "length": lambda: rng.randint(0, 3) if extent is None else extent,
            "bound": lambda: rng.randint(-4, 4),
        }[self.role]
        entries = [entry() for _ in range(math.prod(shape))]
        return np.array(entries, dtype=self.dtype).reshape(shape)


@dataclass(frozen=True)
class Broadcast:
    """A step broadcasts the shape `source` to the shape `target` (expressions)."""

    source: str
    #: Per axis of `source`, whether it is statically 1.
    unit: tuple[bool, ...]
    target: str
    #: Indexing stretches any axis of length 1, and other ops only a static one.
    is_indexing: bool = False

    def breaks_strict_rule(self, scope):
        source, target = evaluate(self.source, scope), evaluate(self.target, scope)
        axes = zip(source[::-1], self.unit[::-1], target[::-1], strict=False)
        return any(have != want and not unit for have, unit, want in axes)


@dataclass(frozen=True)
class Step:
    name: str
    source: str
    broadcasts: tuple[Broadcast, ...] = ()

    def __str__(self):
        return f"{self.name} = {self.source}"

    def run(self, scope):
        scope[self.name] = np.asarray(evaluate(self.source, scope))

    def stretches(self, scope):
        """Return the broadcasts that stretch an axis which is not statically 1."""
        return [each for each in self.broadcasts if each.breaks_strict_rule(scope)]


@dataclass(frozen=True)
class Program:
    """Its result is the last step, or the gradient of that step's sum in `wrt`."""

    seed: int
    lines: tuple[Input | Step, ...]
    wrt: str | None = None

    @property
    def inputs(self):
        return [line for line in self.lines if isinstance(line, Input)]

    @property
    def steps(self):
        return [line for line in self.lines if isinstance(line, Step)]

    @property
    def output(self):
        return self.steps[-1].name

    def source(self, numpy_broadcasting=False):
        """Return the source that builds the PyTensor variable `result`."""
        result = self.output
        if numpy_broadcasting:
            result = f"numpy_broadcasting({result})"
        if self.wrt:
            result = f"grad({result}.sum(), {self.wrt})"
        return "\n".join(map(str, [*self.inputs, *self.steps, f"result = {result}"]))


@lru_cache(maxsize=4096)
def _compiled(source):
    return compile(source, "<program>", "eval")


def evaluate(source, scope):
    return eval(_compiled(source), NUMPY | scope)
