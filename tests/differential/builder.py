"""Bookkeeping for a program under construction.

The builder runs every line on one example in NumPy, so it knows ranks and lengths
without asking PyTensor. It also tracks which axes are statically 1, cautiously: an
axis counts only if it was declared or created as 1 and then carried along.
"""

from dataclasses import dataclass

import numpy as np

from tests.differential.language import NUMPY_REFUSALS, Broadcast, Input, Step, evaluate
from tests.differential.vocabulary import Unspecified

MAX_RANK = 4
MAX_SIZE = 150


class Unsuitable(Exception):
    """The operation does not fit here; the generator tries another."""


def require(condition):
    if not condition:
        raise Unsuitable


@dataclass(frozen=True)
class Value:
    name: str
    #: Its shape in the example.
    shape: tuple[int, ...]
    #: Per axis, whether it is statically 1.
    unit: tuple[bool, ...]
    #: The real inputs that it is a differentiable function of.
    flows: frozenset[str]

    def __str__(self):
        return self.name

    @property
    def ndim(self):
        return len(self.shape)

    @property
    def lengths(self):
        return [f"{self}.shape[{axis}]" for axis in range(self.ndim)]

    def broadcast_to(self, target):
        return Broadcast(f"{self}.shape", self.unit, target)


def joint_unit(*units):
    """Return which axes are statically 1 after broadcasting."""
    rank = max(map(len, units))
    padded = [(True,) * (rank - len(unit)) + tuple(unit) for unit in units]
    return tuple(map(all, zip(*padded, strict=True)))


def as_tuple(items):
    items = list(map(str, items))
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


class Builder:
    def __init__(self, rng, smooth):
        self.rng = rng
        #: Whether the program will be differentiated.
        self.smooth = smooth
        self.lines = []
        #: The real tensors so far, for use as operands.
        self.pool = []
        self.scope = {}
        #: The latest index and the shape it was made for.
        self.last_index = None

    def copy(self):
        other = Builder(self.rng, self.smooth)
        other.lines, other.pool = list(self.lines), list(self.pool)
        other.scope, other.last_index = dict(self.scope), self.last_index
        return other

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return self.rng.choice(options)

    def example(self, source):
        try:
            return evaluate(source, self.scope)
        except (Unspecified, *NUMPY_REFUSALS) as error:
            raise Unsuitable from error

    @property
    def step_count(self):
        return sum(isinstance(line, Step) for line in self.lines)

    @property
    def next_step(self):
        return f"t{self.step_count}"

    def input(self, ties, role="real", extent=None):
        """Add an input. Each tie is a length expression, None (free) or 1 (static)."""
        shape, static = [], []
        for tie in ties:
            if tie is None and self.chance(0.15):
                tie = 1
            length = self.pick(2, 2, 3, 3, 4) if tie is None else self.example(str(tie))
            shape.append(int(length))
            static.append(int(length) if tie == 1 or self.chance(0.25) else None)
        require(np.prod(shape) <= MAX_SIZE)
        prefix = {"real": "x", "mask": "m", "index": "i"}.get(role, "n")
        name = f"{prefix}{len(self.lines) - self.step_count}"
        ties = tuple(None if tie is None else str(tie) for tie in ties)
        line = Input(name, role, tuple(static), ties, tuple(shape), extent)
        self.lines.append(line)
        self.scope[name] = line.draw(self.rng, shape, extent and self.example(extent))
        unit = tuple(length == 1 for length in static)
        value = Value(name, tuple(shape), unit, frozenset([name]))
        if role == "real":
            self.pool.append(value)
        return value

    def step(self, source, unit, operands=(), broadcasts=()):
        """Add a step that is a differentiable function of `operands`."""
        step = Step(self.next_step, source, tuple(broadcasts))
        result = self.scope[step.name] = np.asarray(self.example(source))
        assert result.ndim == len(unit), source
        require(result.ndim <= MAX_RANK and result.size <= MAX_SIZE)
        require(result.size or self.chance(0.1))
        require(np.all(np.abs(result) < 100))
        require(not step.stretches(self.scope))
        self.lines.append(step)
        flows = frozenset().union(*(operand.flows for operand in operands))
        value = Value(step.name, result.shape, tuple(unit), flows)
        self.pool.append(value)
        return value

    def elementwise(self, source, operands, shape_only=()):
        """Add a step that broadcasts `operands` and `shape_only` together."""
        both = [*operands, *shape_only]
        broadcasts = [each.broadcast_to(f"{self.next_step}.shape") for each in both]
        unit = joint_unit(*(each.unit for each in both))
        return self.step(source, unit, operands, broadcasts)

    def broadcastable_ties(self, lengths, unit=None):
        """Return ties that broadcast against `lengths` (or, without `unit`, to it)."""
        ties = []
        for axis, length in enumerate(lengths):
            if unit and unit[axis] and self.chance(0.7):
                ties.append(None)
            else:
                ties.append(1 if self.chance(0.15) else length)
        if self.chance(0.25):
            return ties[self.rng.randint(0, len(ties)) :]
        return [None, *ties] if unit is not None and self.chance(0.12) else ties

    def operand(self, ties):
        """Return a real tensor that fits `ties`: old, new, or one op away from new."""
        wanted = [None if tie is None else self.example(str(tie)) for tie in ties]
        old = [
            value
            for value in self.pool
            if value.ndim == len(ties)
            and all(
                n in (None, have) for n, have in zip(wanted, value.shape, strict=True)
            )
        ]
        if old and self.chance(0.3):
            return self.pick(*old)
        if self.chance(0.75):
            return self.input(ties)
        return self._side_branch(ties)

    def _side_branch(self, ties):
        kinds = ["map", "sum", "fill"]
        if ties and ties[0] not in (None, 1):
            kinds += ["transpose", "tail", "gather"]
        match self.pick(*kinds):
            case "map":
                x = self.input(ties)
                return self.step(f"xp.exp({x})", x.unit, [x])
            case "sum":
                require(len(ties) < MAX_RANK)
                x = self.input([None, *ties])
                return self.step(f"{x}.sum(axis=0)", x.unit[1:], [x])
            case "fill":
                x = self.input(ties)
                return self.step(f"xp.{self.pick('zeros', 'ones')}_like({x})", x.unit)
            case "transpose":
                x = self.input(ties[::-1])
                return self.step(f"{x}.T", x.unit[::-1], [x])
            case "tail":
                x = self.input([f"{ties[0]} + 1", *ties[1:]])
                return self.step(f"{x}[1:]", (False, *x.unit[1:]), [x])
            case "gather":
                x = self.input([None, *ties[1:]])
                i = self.input(ties[:1], "index", x.lengths[0])
                return self.step(f"{x}[{i}]", (False, *x.unit[1:]), [x])

    def partner(self, value):
        """Return a real tensor that broadcasts against `value`."""
        return self.operand(self.broadcastable_ties(value.lengths, value.unit))

    def condition(self, ties):
        """Return source and input of a boolean tensor that rounding cannot flip."""
        if self.chance(0.6):
            mask = self.input(ties, "mask")
            return str(mask), mask
        x = self.input(ties)
        return f"({x} > 0)", x

    def length(self, tie=None):
        """Return source for a length: equal to `tie` in the example, or any."""
        roll = self.rng.random()
        if roll < 0.2:
            return str(self.example(tie) if tie else self.rng.randint(1, 3))
        if roll < 0.35:
            return str(self.input([], "length", tie))
        if roll < 0.5:
            return self.input([tie]).lengths[0]
        if tie:
            return tie
        known = [length for value in self.pool for length in value.lengths]
        return self.pick("2", *known) + self.pick("", "", "", " + 1", " - 1")
