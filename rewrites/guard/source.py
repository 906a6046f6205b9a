"""The source of a check, which Python runs and numba compiles."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from shape_infer.obligations import Condition
from shape_infer.probes import Measure
from shape_infer.sizes import Symbol, interpret


class Reading(NamedTuple):
    """A probe of one of a node's inputs."""

    source: int
    measure: Measure
    at: int

    @property
    def symbol(self) -> Symbol:
        return Symbol(f"{self.measure.name.lower()}_{self.source}_{self.at}")


_EXTREMES = (Measure.LOWEST, Measure.HIGHEST)
_FORMS = {
    "add": "({} + {})",
    "sub": "({} - {})",
    "mul": "({} * {})",
    "floordiv": "floordiv({}, {})",
    "mod": "mod({}, {})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "select": "select({}, {}, {})",
    "eq": "({} == {})",
    "ne": "({} != {})",
    "le": "({} <= {})",
    "and": "({} and {})",
    "or": "({} or {})",
}
_OPERATIONS = {name: form.format for name, form in _FORMS.items()}


def floordiv(a: int, b: int) -> int:
    return a // b if b else 0


def mod(a: int, b: int) -> int:
    return a % b if b else 0


def select(test: bool, a: int, b: int) -> int:
    # numba 0.62 loses a conditional expression among the arguments of an exception.
    return a if test else b


def _statement(reading: Reading) -> str:
    x, at = f"x{reading.source}", reading.at
    match reading.measure:
        case Measure.LENGTH:
            return f"{reading.symbol} = {x}.shape[{at}]"
        case Measure.ENTRY:
            return f"{reading.symbol} = entry({x}, {at})"
        case Measure.COUNT:
            return f"{reading.symbol} = count({x})"
    low, high = (reading._replace(measure=measure).symbol for measure in _EXTREMES)
    return f"{low}, {high} = extremes({x})"


def check_source(
    readings: Sequence[Reading], conditions: Sequence[Condition]
) -> tuple[str, dict[str, Any]]:
    """Return the source of ``check(*sources)``, and the errors and texts that it names.

    The backend supplies `floordiv`, `mod`, `select`, `entry`, `count` and `extremes`.
    Users' names are in the texts alone, never in the source.
    """
    count = 1 + max((reading.source for reading in readings), default=-1)
    lines = [f"def check({', '.join(f'x{k}' for k in range(count))}):"]
    lines += dict.fromkeys(f"    {_statement(reading)}" for reading in readings)
    names: dict[str, Any] = {}
    for k, condition in enumerate(conditions):
        names |= {f"error{k}": condition.error, f"text{k}": condition.template}
        claim, *values = (
            interpret(size, str, _OPERATIONS)
            for size in (condition.claim, *condition.values)
        )
        lines.append(f"    if not {claim}:")
        lines.append(f"        raise error{k}(text{k}, {', '.join(values)})")
    return "\n".join([*lines, "    return True"]), names


def python_function(
    readings: Sequence[Reading], conditions: Sequence[Condition]
) -> Callable[..., bool]:
    source, names = check_source(readings, conditions)
    names |= {
        "floordiv": floordiv,
        "mod": mod,
        "select": select,
        "entry": Measure.ENTRY.read,
        "count": Measure.COUNT.read,
        "extremes": lambda x: [measure.read(x) for measure in _EXTREMES],
    }
    exec(source, names)
    return names["check"]
