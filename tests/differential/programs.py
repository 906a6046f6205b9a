"""Seeded random tensor programs: `generate(seed)`.

Each operation takes the builder `b` and the previous result `a` and adds a step that
uses `a`. So the output depends on every step, by value or by shape.
"""

import random
import warnings
from dataclasses import replace

from tests.differential import wide
from tests.differential.builder import (
    Builder,
    Unsuitable,
    as_tuple,
    joint_unit,
    require,
)
from tests.differential.indexing import random_index
from tests.differential.language import Broadcast, Input, Program

GRADIENT_CHANCE = 0.25
SHAPE_OUTPUT_CHANCE = 0.15
STATIC_CLASH_CHANCE = 0.04
NEW_AXIS_IN_READ_CHANCE = 0.2
# PyTensor builds `x[None, 1:].set(y)` with the wrong rank, before any rewrite runs.
NEW_AXIS_IN_WRITE_CHANCE = 0


def unary(b, a):
    forms = ["xp.exp({a})", "xp.tanh({a})", "xp.sin({a})", "-{a}", "{a} ** 2"]
    forms += ["{a} * 2.5", "{a} + 1", "xp.log(xp.exp({a}))", "xp.log1p({a} * {a})"]
    forms += ["{a} - {a}", "{a} * 0", "{a} * 1", "{a} + xp.zeros_like({a})"]
    forms += [] if b.smooth else ["xp.abs({a})", "xp.maximum({a}, 0)", "{a} ** 0"]
    return b.step(b.pick(*forms).format(a=a), a.unit, [a])


def binary(b, a):
    forms = ["{} + {}", "{} - {}", "{} * {}"]
    forms += [] if b.smooth else ["xp.maximum({}, {})"]
    operands = b.rng.sample([a, b.partner(a)], 2)
    return b.elementwise(b.pick(*forms).format(*operands), operands)


def algebra(b, a):
    form = b.pick(
        "{x} + {y} - {y}",
        "{x} + ({y} - {y})",
        "{x} + {y} * 0",
        "{x} * {y} * 0",
        "{x} * {y} + {x}",
        "xp.exp({x}) * xp.exp({y})",
        "xp.exp({x}) / xp.exp({y})",
        "xp.where(np.array(True), {x}, {y})",
        "xp.where(np.array(False), {x}, {y})",
    )
    x, y = b.rng.sample([a, b.partner(a)], 2)
    return b.elementwise(form.format(x=x, y=y), [x, y])


def division(b, a):
    y = b.input(b.broadcastable_ties(a.lengths, a.unit))  # An input is never 0.
    form = b.pick(
        "{a} * {y} / {y}", "{a} / {y} * {y}", "{a} * ({y} / {y})", "{a} / {y}"
    )
    return b.elementwise(form.format(a=a, y=y), [a, y])


def neutral(b, a):
    form = b.pick(
        "{} + xp.zeros_like({})",
        "{} * xp.ones_like({})",
        "{} * xp.zeros_like({})",
        "{} + xp.zeros({}.shape)",
        "{} * xp.full_like({}, 2.0)",
    )
    x, y = b.rng.sample([a, b.partner(a)], 2)
    if ".shape" in form:
        require(y.ndim)  # An empty shape would not depend on `y`.
        y = replace(y, unit=(False,) * y.ndim)
    return b.elementwise(form.format(x, y), [x], [y])


def switch(b, a):
    condition, mask = b.condition(b.broadcastable_ties(a.lengths, a.unit))
    if b.chance(0.6):
        other = b.pick(a, a, "0.0")
        return b.elementwise(f"xp.where({condition}, {a}, {other})", [a], [mask])
    x, y = b.rng.sample([a, b.partner(a)], 2)
    return b.elementwise(f"xp.where({condition}, {x}, {y})", [x, y], [mask])


def reduction(b, a):
    require(a.ndim)
    axes = sorted(b.rng.sample(range(a.ndim), b.pick(1, 1, b.rng.randint(1, a.ndim))))
    keep = b.chance(0.3)
    unit = [k in axes or u for k, u in enumerate(a.unit) if keep or k not in axes]
    axis = as_tuple(axes) if len(axes) > 1 else axes[0] - b.pick(0, a.ndim)
    arguments = [] if len(axes) == a.ndim else [f"axis={axis}"]
    call = f"({', '.join(arguments + ['keepdims=True'] * keep)})"
    if not b.smooth and b.chance(0.08):
        truth = f"xp.{b.pick('zeros', 'ones')}_like({a}).astype('bool')"
        return b.step(f"real({truth}.{b.pick('all', 'any')}{call})", unit)
    names = ["sum", "sum", "sum", "mean", "prod"] + ["max", "min"] * (not b.smooth)
    return b.step(f"{a}.{b.pick(*names)}{call}", unit, [a])


def cumulative(b, a):
    require(a.ndim)
    return b.step(f"xp.cumsum({a}, axis={b.rng.randrange(a.ndim)})", a.unit, [a])


def dot(b, a):
    require(1 <= a.ndim <= 3)
    extra = b.pick([], [None], [None])
    if b.chance(0.6):
        x, y = a, b.operand([a.lengths[-1], *extra])
    else:
        x, y = b.operand([*extra, a.lengths[max(a.ndim - 2, 0)]]), a
    unit = x.unit[:-1] + (y.unit[:-2] + y.unit[-1:] if y.ndim > 1 else ())
    if a.ndim > 2:
        unit = (False,) * len(unit)
    return b.step(f"xp.dot({x}, {y})", unit, [x, y])


def matmul(b, a):
    require(a.ndim >= 2)
    batch = b.broadcastable_ties(a.lengths[:-2], a.unit[:-2])
    require(len(batch) <= 2)
    if b.chance(0.5):
        x, y = a, b.operand([*batch, a.lengths[-1], None])
    else:
        x, y = b.operand([*batch, None, a.lengths[-2]]), a
    target = f"{b.next_step}.shape[:-2]"
    broadcasts = [Broadcast(f"{v}.shape[:-2]", v.unit[:-2], target) for v in (x, y)]
    unit = (*joint_unit(x.unit[:-2], y.unit[:-2]), x.unit[-2], y.unit[-1])
    return b.step(f"{x} @ {y}", unit, [x, y], broadcasts)


def reshape(b, a):
    lengths = a.lengths
    match b.pick("flatten", "same", "shuffle", "merge", "split"):
        case "flatten":
            return b.step(b.pick(f"{a}.ravel()", f"{a}.reshape((-1,))"), [False], [a])
        case "shuffle":
            b.rng.shuffle(lengths)
        case "merge":
            require(a.ndim >= 2)
            k = b.rng.randrange(a.ndim - 1)
            lengths[k : k + 2] = [" * ".join(lengths[k : k + 2])]
        case "split":
            require(a.ndim)
            k, factor = b.rng.randrange(a.ndim), b.pick(2, 2, 3)
            lengths[k : k + 1] = [f"{lengths[k]} // {factor}", str(factor)]
    lengths = [b.length(length) for length in lengths]
    if lengths and b.chance(0.35):
        lengths[b.rng.randrange(len(lengths))] = "-1"
    if not lengths or b.chance(0.2):
        lengths.insert(b.rng.randint(0, len(lengths)), "1")
    unit = [length == "1" for length in lengths]
    return b.step(f"{a}.reshape({as_tuple(lengths)})", unit, [a])


def dimshuffle(b, a):
    kind = b.pick("transpose", "transpose", "expand", "squeeze")
    if kind == "expand":
        k = b.rng.randint(0, a.ndim)
        return b.step(
            f"xp.expand_dims({a}, {k})", (*a.unit[:k], True, *a.unit[k:]), [a]
        )
    if kind == "squeeze":
        require(1 in a.shape)
        k = b.pick(*(k for k in range(a.ndim) if a.shape[k] == 1))
        return b.step(f"xp.squeeze({a}, axis={k})", a.unit[:k] + a.unit[k + 1 :], [a])
    require(a.ndim >= 2)
    order = b.rng.sample(range(a.ndim), a.ndim)
    return b.step(f"{a}.transpose({as_tuple(order)})", [a.unit[k] for k in order], [a])


def join(b, a):
    stack = not a.ndim or b.chance(0.35)
    axis = b.rng.randrange(a.ndim + stack)
    ties = a.lengths
    if not stack:
        ties[axis] = None
    parts = [a, *(b.operand(ties) for _ in range(b.pick(0, 1, 1, 1, 1, 1, 2)))]
    b.rng.shuffle(parts)
    unit = list(joint_unit(*(part.unit for part in parts)))
    unit[axis : axis + (not stack)] = [False]
    axis -= b.pick(0, 0, len(unit))
    name, listed = "stack" if stack else "concatenate", ", ".join(map(str, parts))
    return b.step(f"xp.{name}([{listed}], axis={axis})", unit, parts)


def allocation(b, a):
    lengths = [
        b.length(None if unit else n) for n, unit in zip(a.lengths, a.unit, strict=True)
    ]
    if not lengths or b.chance(0.6):
        lengths.insert(0, b.length())
    source = b.pick(
        f"alloc({a}, {', '.join(lengths)})",
        f"xp.broadcast_to({a}, {as_tuple(lengths)})",
    )
    unit = [length == "1" for length in lengths]
    return b.step(source, unit, [a], [a.broadcast_to(f"{b.next_step}.shape")])


def fill(b, a):
    if b.chance(0.5):
        value = b.input([])
        return b.step(f"xp.full_like({a}, {value})", a.unit, [value])
    require(not b.smooth)
    return b.step(f"xp.full_like({a}, {b.pick(0.0, 1.0, 2.5)})", a.unit)


def arange(b, a):
    require(a.ndim)
    form = b.pick("{}", "{}", "{} - 2", "1, {}", "0, {}, 2", "{}, 0, -1", "{}, -1, -2")
    if not b.smooth and b.chance(0.5):
        return b.step(f"real(xp.arange({form.format(b.pick(*a.lengths))}))", [False])
    ramp = b.step(f"real(xp.arange({b.length(a.lengths[-1])}))", [False])
    return b.elementwise(f"{a} {b.pick('+', '*')} {ramp}", [a, ramp])


def read(b, a, advanced):
    index = random_index(b, a, advanced, NEW_AXIS_IN_READ_CHANCE)
    return b.step(f"{a}[{index}]", index.result_unit(a), [a], index.broadcasts())


def basic_read(b, a):
    return read(b, a, advanced=False)


def advanced_read(b, a):
    return read(b, a, advanced=True)


def write(b, a):
    index = random_index(b, a, b.chance(0.6), NEW_AXIS_IN_WRITE_CHANCE)
    region = f"{a}[{index}]"
    operands, broadcasts = [a], index.broadcasts()
    if b.chance(0.2):
        y = b.pick("0.0", "1.0")
    else:
        rank = b.example(region).ndim
        require(rank <= 4)
        lengths = [f"{region}.shape[{k}]" for k in range(rank)]
        y = b.operand(b.broadcastable_ties(lengths))
        operands.append(y)
        broadcasts.append(replace(y.broadcast_to(f"{region}.shape"), is_indexing=True))
    base = b.pick(a, a, a, f"xp.zeros_like({a})")
    if base is not a:
        operands.pop(0)
    source = f"{b.pick('set_at', 'inc_at')}({base}, s_[{index}], {y})"
    return b.step(source, a.unit, operands, broadcasts)


def shape_output(b, a):
    require(a.ndim)
    if b.chance(0.7):
        return b.step(f"{a}.shape", [False])
    return b.step(b.pick(f"{a}.size", *a.lengths), [])


WEIGHTS = {
    unary: 6,
    binary: 8,
    algebra: 6,
    division: 4,
    neutral: 4,
    switch: 4,
    reduction: 9,
    cumulative: 1,
    dot: 6,
    matmul: 6,
    reshape: 8,
    dimshuffle: 7,
    join: 6,
    allocation: 6,
    fill: 2,
    arange: 3,
    basic_read: 10,
    advanced_read: 12,
    write: 12,
    **wide.WEIGHTS,
}


def generate(seed):
    """Return the program of this seed."""
    rng = random.Random(f"program {seed}")
    with warnings.catch_warnings(action="ignore"):
        while True:
            try:
                return _attempt(seed, rng)
            except Unsuitable:
                continue


def _attempt(seed, rng):
    b = Builder(rng, smooth=rng.random() < GRADIENT_CHANCE)
    ends_in_shape = not b.smooth and b.chance(SHAPE_OUTPUT_CHANCE)
    count = rng.randint(2, 8) - ends_in_shape
    a = b.input([None] * b.pick(0, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4))
    while b.step_count < count:
        [operation] = rng.choices(list(WEIGHTS), list(WEIGHTS.values()))
        trial = b.copy()
        try:
            result = operation(trial, a)
            require(trial.step_count <= count)
        except Unsuitable:
            continue
        b, a = trial, result
    if ends_in_shape:
        shape_output(b, a)
    require(a.flows or not b.smooth)
    wrt = b.pick(*sorted(a.flows)) if b.smooth else None
    if b.chance(STATIC_CLASH_CHANCE):
        _lengthen_a_static_axis(b)
    return Program(seed, tuple(b.lines), wrt)


def _lengthen_a_static_axis(b):
    """Make a program that may be wrong for every input, visibly so in its types."""
    places = [
        (position, axis)
        for position, line in enumerate(b.lines)
        if isinstance(line, Input)
        for axis, length in enumerate(line.static)
        if length and length > 1 and line.ties[axis]
    ]
    if places:
        position, axis = b.pick(*places)
        static = list(b.lines[position].static)
        static[axis] += 1
        b.lines[position] = replace(b.lines[position], static=tuple(static))
