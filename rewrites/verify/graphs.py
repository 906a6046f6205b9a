"""Small random graphs that end in an op that a rewrite tracks."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from random import Random
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Op, Variable
from pytensor.graph.rewriting.basic import NodeRewriter, OpToRewriterTracker
from pytensor.raise_op import assert_op

from shape_infer.describe import op_name

#: What building an op on operands that do not suit it may raise.
_UNSUITABLE = (ValueError, TypeError, IndexError, NotImplementedError, AssertionError)


class _Operands:
    """Draws the operands of one graph. Inputs and results recur, as patterns need."""

    def __init__(self, rng: Random, steps: list["Step"], weights: list[int]) -> None:
        self.rng, self.pick = rng, rng.choice
        self._steps, self._weights = steps, weights
        self._depth = rng.choice([0, 1, 1, 1, 2, 2])
        rank, common = rng.choice([1, 1, 1, 2, 2, 3]), rng.choice([2, 3])
        self._shape = [rng.choice([common, common, 2, 3]) for _ in range(rank)]
        self._is_static = rng.random() < 0.3
        self._seen: list[Variable] = []
        self._inputs = 0

    def __call__(self) -> Variable:
        """Return a real tensor."""
        roll = self.rng.random()
        if self._seen and roll < 0.2:
            return self.pick(self._seen)
        if self._depth and roll < 0.75:
            self._depth -= 1
            result = self.rng.choices(self._steps, self._weights)[0](self)
            self._depth += 1
        else:
            result = self.input()
        self._seen.append(result)
        return result

    def any(self) -> Variable:
        """Return a real tensor, which may be a constant."""
        return self.constant() if self.rng.random() < 0.3 else self()

    def input(self, dtype: str = "float64", rank: int | None = None) -> Variable:
        shape = [n if n == 1 or self._is_static else None for n in self._lengths(rank)]
        self._inputs += 1
        name = {"f": "x", "i": "i", "b": "mask"}[dtype[0]] + str(self._inputs)
        return pt.tensor(name, shape=shape, dtype=dtype)

    def constant(self) -> Variable:
        if self.rng.random() < 0.5:
            return pt.constant(self.pick([0, 1, 1, -1, 2, 0.5]), dtype="float64")
        shape = self._lengths(None, ones=0.35)
        varied = [self.pick([n, n, 1]) for n in shape]
        entries = np.arange(1.0, np.prod(varied) + 1).reshape(varied)
        return pt.constant(np.broadcast_to(entries, shape).copy())

    def condition(self) -> Variable:
        return self.pick(
            [
                lambda: self.input("bool"),
                lambda: self() > 0,
                lambda: self.length() >= self.pick([0, 1]),
                lambda: pt.constant(self.pick([True, False])),
            ]
        )()

    def length(self) -> Variable:
        if self.rng.random() < 0.3:
            return self.pick([pt.constant(self._shape[0]), self.input("int64", 0)])
        x = self.pick(self._seen or [self()])
        return x.shape[self.axis(x)]

    def lengths(self, x: Variable) -> list[Variable]:
        return [n if self.rng.random() < 0.6 else self.length() for n in x.shape]

    def axis(self, x: Variable) -> int:
        return self.rng.randrange(x.type.ndim)

    def axes(self, x: Variable) -> int | None:
        return self.pick([None, self.axis(x)])

    def slice(self) -> slice:
        start, stop = (
            self.length() if self.rng.random() < 0.3 else self.pick([None, *fixed])
            for fixed in ([None, 0, 1, -1], [None, 1, 2, -1])
        )
        return slice(start, stop, self.pick([None, None, None, -1, 2]))

    def index(self) -> Any:
        return self.pick(
            [
                lambda: self.input("int64", 1),
                lambda: self.input("bool", 1),
                lambda: pt.arange(self.length()),
                lambda: np.array([self.rng.randrange(2) for _ in range(6)]),
            ]
        )()

    def _lengths(self, rank: int | None, ones: float = 0.15) -> list[int]:
        if rank is None:
            rank = len(self._shape) - (self.rng.random() < 0.15)
        shape = self._shape[len(self._shape) - rank :]
        return [1 if self.rng.random() < ones else n for n in shape]


type Step = Callable[[_Operands], Variable]


def _apply(op: Any, count: int, new: _Operands) -> Variable:
    operands = [new(), *(new.any() for _ in range(count - 1))]
    new.rng.shuffle(operands)
    result = op(*operands)
    return result[0] if isinstance(result, list) else result


def _reduce(function: Any, new: _Operands) -> Variable:
    return function(x := new(), axis=new.axes(x))


_UNARY = (
    *(pt.abs, pt.cos, pt.erf, pt.erfc, pt.exp, pt.expm1, pt.gammaln, pt.log, pt.log1p),
    *(pt.neg, pt.reciprocal, pt.sigmoid, pt.sign, pt.sin, pt.softplus, pt.sqr, pt.sqrt),
    *(pt.tanh, pt.transpose, pt.zeros_like, pt.ones_like, pt.flatten, pt.sort),
)
_BINARY = (
    *(pt.add, pt.sub, pt.mul, pt.true_div, pt.pow, pt.maximum, pt.minimum, pt.second),
    *(pt.eq, pt.lt, pt.le, pt.gt, pt.ge, pt.dot, pt.matmul),
)
_REDUCTIONS = (pt.sum, pt.prod, pt.max, pt.min, pt.mean, pt.all, pt.any, pt.cumsum)
_STEPS: list[Step] = [
    *(partial(_apply, op, 1) for op in _UNARY),
    *(partial(_apply, op, 2) for op in _BINARY),
    *(partial(_reduce, function) for function in _REDUCTIONS),
    lambda new: pt.switch(new.condition(), new(), new.any()),
    lambda new: assert_op(new(), new.condition().all()),
    lambda new: new().astype(new.pick(["float32", "int64"])),
    lambda new: new().shape,
    lambda new: new.length() - new.length(),
    lambda new: pt.arange(new.length()),
    lambda new: pt.alloc(x := new.any(), new.length(), *new.lengths(x)),
    lambda new: pt.alloc(x := new(), *new.lengths(x)),
    lambda new: pt.specify_shape(x := new(), new.lengths(x)),
    lambda new: (x := new()).reshape(new.lengths(x)),
    lambda new: pt.expand_dims(x := new(), new.axis(x)),
    lambda new: pt.concatenate([x := new(), new()], axis=new.axis(x)),
    lambda new: new()[new.slice()],
    lambda new: new()[new.pick([0, 1, -1, new.input("int64", 0)])],
    lambda new: new()[new.index()],
    lambda new: new()[new.slice()].set(new.any()),
    lambda new: new()[new.slice()].inc(new.any()),
    lambda new: new()[new.index()].set(new.any()),
    lambda new: new()[new.index()].inc(new.any()),
]


def _build(step: Step, new: _Operands) -> Variable | None:
    try:
        result = step(new)
    except _UNSUITABLE:
        return None
    return result if isinstance(result, Variable) and result.owner else None


@cache
def _samples() -> list[list[Variable]]:
    """Return some results of each step, to tell which ops it makes."""
    simple = partial(_Operands, Random(0), [_Operands.input], [1])
    return [
        [out for _ in range(8) if (out := _build(step, simple())) is not None]
        for step in _STEPS
    ]


def _words(rewrite: Any) -> set[str]:
    """Return the names that a rewrite mentions, which hint at the ops that it matches."""
    function = getattr(rewrite, "function", None) or getattr(rewrite, "fn", None)
    names = getattr(getattr(function, "__code__", None), "co_names", ())
    text = " ".join([*names, str(getattr(rewrite, "in_pattern", rewrite))])
    return {
        *text.replace("_", "").lower().split(),
        *re.findall("[a-z1]+", text.lower()),
    }


def _last_steps(rewrite: Any) -> list[Step]:
    if not isinstance(rewrite, NodeRewriter) or not rewrite.tracks():
        return _STEPS
    tracker = OpToRewriterTracker()
    tracker.add_tracker(rewrite)
    steps = [
        step
        for step, samples in zip(_STEPS, _samples(), strict=True)
        if any(tracker.get_trackers(out.owner.op) for out in samples)
    ]
    for tracked in rewrite.tracks():
        try:
            op = tracked() if isinstance(tracked, type) and not steps else tracked
        except TypeError:
            continue
        if isinstance(op, Op):
            is_variadic = getattr(getattr(op, "scalar_op", None), "nin", 0) < 0
            steps += [partial(_apply, op, n) for n in range(1 + is_variadic, 4)]
    return steps or _STEPS


def random_graphs(rewrite: Any, attempts: int, seed: int) -> Iterator[Variable]:
    """Yield graphs of up to three levels of ops, chosen so that `rewrite` may fire."""
    rng, words, last = Random(seed), _words(rewrite), _last_steps(rewrite)
    weights = [
        20 if any(op_name(out.owner).lower() in words for out in samples) else 1
        for samples in _samples()
    ]
    for _ in range(attempts):
        graph = _build(rng.choice(last), _Operands(rng, _STEPS, weights))
        if graph is not None:
            yield graph
