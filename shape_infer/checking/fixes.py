"""The likely fix for a broken obligation."""

from collections.abc import Callable, Iterable, Sequence

from pytensor.compile import SharedVariable
from pytensor.graph import Variable

from shape_infer.decide import Decision
from shape_infer.describe import as_written, describe
from shape_infer.facts.inference import Inference
from shape_infer.obligations import Axis
from shape_infer.sizes import SizeLike

RENUMBERING = (
    "number the labels from 0, as pd.factorize does, or add the missing levels."
)


def likely_fix(
    decision: Decision, inference: Inference, value_of: Callable[[SizeLike], SizeLike]
) -> str:
    """Return a sentence of advice, or nothing if the message says all that is known."""
    fields = decision.obligation.fields
    if "index" in fields:
        return RENUMBERING

    axes = [field for field in fields.values() if isinstance(field, Axis)]
    if len(axes) == 2:
        a, b = (as_written(axis.variable)[0] for axis in axes)
        first, second = ([*map(value_of, inference.shape(v))] for v in (a, b))
        if is_transposed(first, second):
            return (
                f"{describe(a)} has shape {tuple(first)} and {describe(b)} has shape "
                f"{tuple(second)}. If their axes are swapped, transpose one."
            )
        for axis, variable in zip(axes, (a, b), strict=True):
            if value_of(axis.length) == 1:
                return (
                    f"to stretch {describe(variable)}, mark its axis with "
                    "pt.specify_broadcastable, or take its one entry with [0]."
                )
    claim = decision.outer_claim(decision.obligation.claim)
    return resizing(inference.sources(claim))


def is_transposed(a: Sequence[SizeLike], b: Sequence[SizeLike]) -> bool:
    return list(a) != list(b) and sorted(map(str, a)) == sorted(map(str, b))


def resizing(sources: Iterable[Variable]) -> str:
    """Return advice on the shared variables that clashing lengths are read off."""
    values = {
        v: v.get_value(borrow=True) for v in sources if isinstance(v, SharedVariable)
    }
    facts = [
        f"{describe(v)} has shape {value.shape}"
        if v.type.ndim
        else f"{describe(v)} is {value}"
        for v, value in values.items()
    ]
    if not facts:
        return ""
    return f"{' and '.join(facts)}. Resize together all that share an axis."
