"""The calls of a program, what NumPy says about each, and the verdict on an outcome.

Nothing here runs PyTensor, so every configuration is judged on the same calls.
"""

import random
import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tests.differential.language import NUMPY_REFUSALS, Step, evaluate
from tests.differential.vocabulary import Unspecified

VALID, RUNTIME_BROADCAST, INVALID = "valid", "runtime-broadcast", "invalid"
#: Valid too: only index arrays and written values stretch at run time.
INDEX_BROADCAST = "index-broadcast"
#: The most calls of each class that a program gets.
QUOTAS = {VALID: 4, INDEX_BROADCAST: 3, RUNTIME_BROADCAST: 2, INVALID: 2}
#: The faults tried, in order, while filling the quotas.
FAULTS = [None] * 12 + ["one", "length", "one", "value"] * 5
#: Calls with a larger (or non-finite) intermediate are dropped as ill-conditioned.
MAX_MAGNITUDE = 1e3
DIFFERENCE_STEP = 1e-5
VALUE_TOLERANCE = 1e-9
GRADIENT_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Call:
    kind: str
    arguments: dict[str, np.ndarray]
    #: NumPy's result, or its error message for an invalid call.
    expected: np.ndarray | str
    tolerance: float = 0.0


@dataclass(frozen=True)
class Outcome:
    #: "returned", "raised", "refused" (before any call), "mutated" or "crashed".
    event: str
    detail: np.ndarray | str


def judge(call, outcome, numpy_broadcasting):
    """Return what is wrong with the outcome, or None if it is right."""
    if outcome.event in ("crashed", "mutated"):
        return outcome.event
    if outcome.event in ("raised", "refused"):
        strict = call.kind == RUNTIME_BROADCAST and not numpy_broadcasting
        return None if strict or call.kind == INVALID else outcome.event
    if call.kind == INVALID:
        return "no error"
    if outcome.detail.shape != call.expected.shape:
        return "wrong shape"
    close = np.abs(outcome.detail - call.expected) <= call.tolerance
    return None if close.all() else "wrong value"


def calls_of(program):
    """Return the calls of a program, valid ones first."""
    rng = random.Random(f"calls {program.seed}")
    calls, seen = {kind: [] for kind in QUOTAS}, set()
    with warnings.catch_warnings(action="ignore"):
        for attempt, fault in enumerate(FAULTS):
            wanted = {None: VALID, "one": RUNTIME_BROADCAST}.get(fault, INVALID)
            if len(calls[wanted]) == QUOTAS[wanted]:
                continue
            arguments = _draw(program, rng, fault, resize=attempt > 0)
            key = tuple(
                (value.shape, value.dtype != "float64" and value.tobytes())
                for value in arguments.values()
            )
            if key in seen:
                continue
            seen.add(key)
            kind, result = _classify(program, arguments)
            if kind and len(calls[kind]) < QUOTAS[kind]:
                calls[kind].append(_call(program, kind, arguments, result))
    return [call for group in calls.values() for call in group]


def _draw(program, rng, fault, resize):
    """Draw arguments that fit each other, except for a `fault` in one of them."""
    # Free axes that were equally long in the example mostly stay so.
    sizes = {
        n: rng.choice((0, 1, 1, 2, 3, 4, n, n, n)) if resize else n for n in range(5)
    }
    candidates = [line for line in program.inputs if _can_have(line, fault)]
    victim = rng.choice(candidates) if candidates else None
    scope, arguments = {}, {}

    def lookup(source, default):
        # After a step that NumPy refuses, later names are undefined.
        with suppress(NameError, Unspecified, *NUMPY_REFUSALS):
            return int(evaluate(source, scope)) if source else default
        return default

    for line in program.lines:
        if isinstance(line, Step):
            with suppress(NameError, Unspecified, *NUMPY_REFUSALS):
                line.run(scope)
            continue
        shape = []
        for static, tie, example in zip(
            line.static, line.ties, line.example, strict=True
        ):
            free = sizes.get(example, example)
            if resize and rng.random() < 0.15:
                free = rng.randint(0, 4)
            shape.append(lookup(tie, free) if static is None else static)
        extent = lookup(line.extent, None)
        scope[line.name] = arguments[line.name] = line.draw(rng, shape, extent)
        if line is victim:
            arguments[line.name] = _faulty(line, rng, fault, shape, extent)
            if rng.random() < 0.5:  # Later arguments fit the faulty one.
                scope[line.name] = arguments[line.name]
    return arguments


def _can_have(line, fault):
    if fault == "value":
        return line.role in ("index", "length")
    return fault is not None and None in line.static


def _faulty(line, rng, fault, shape, extent):
    if fault == "value":
        value, n = line.draw(rng, shape, extent), extent or 0
        wrong = (n, n + 1, -n - 1) if line.role == "index" else (n + 1, abs(n - 1), 1)
        if value.size:
            value.flat[rng.randrange(value.size)] = rng.choice(wrong)
        return value
    axis = rng.choice([k for k, length in enumerate(line.static) if length is None])
    n, shape = shape[axis], list(shape)
    if fault == "one":
        shape[axis] = 1 if n != 1 else rng.choice((0, 2, 3))
    else:
        shape[axis] = rng.choice((n + 1, n + 1, n + 2, abs(n - 1), 0))
    return line.draw(rng, shape, extent)


def _run(program, arguments):
    scope = dict(arguments)
    for step in program.steps:
        step.run(scope)
    return scope


def _classify(program, arguments):
    """Return the class (None if ill-conditioned) and NumPy's scope or error."""
    try:
        scope = _run(program, arguments)
    except NUMPY_REFUSALS as error:
        return INVALID, f"{type(error).__name__}: {error}"
    except Unspecified:
        return None, None
    if not all(np.all(np.abs(value) < MAX_MAGNITUDE) for value in scope.values()):
        return None, scope
    if stretches := [each for step in program.steps for each in step.stretches(scope)]:
        is_indexing = all(each.is_indexing for each in stretches)
        return INDEX_BROADCAST if is_indexing else RUNTIME_BROADCAST, scope
    return VALID, scope


def _call(program, kind, arguments, result):
    if kind == INVALID:
        return Call(kind, arguments, result)
    if program.wrt:
        expected = _central_differences(program, arguments)
        tolerance = GRADIENT_TOLERANCE * np.abs(expected).max(initial=1)
    else:
        expected = result[program.output]
        scale = max(np.abs(value).max(initial=1) for value in result.values())
        tolerance = VALUE_TOLERANCE * scale
    return Call(kind, arguments, expected, tolerance)


def _central_differences(program, arguments):
    point = arguments[program.wrt]

    def total(position, offset):
        moved = point.copy()
        moved[position] += offset
        return _run(program, arguments | {program.wrt: moved})[program.output].sum()

    gradient = np.zeros(point.shape)
    for position in np.ndindex(point.shape):
        rise = total(position, DIFFERENCE_STEP) - total(position, -DIFFERENCE_STEP)
        gradient[position] = rise / (2 * DIFFERENCE_STEP)
    return gradient
