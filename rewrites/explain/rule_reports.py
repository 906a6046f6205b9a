"""The journal's events, summed up by rule."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from rewrites.engine.journal import Event

# What a claim about plain integers prints as. It tells a reader nothing.
_SETTLED = ("True", "False")


@dataclass(frozen=True)
class RuleReport:
    """The matches of one rule that all fired, or that all held back."""

    rule: str
    #: The first line of its docstring.
    summary: str
    #: The matched variables, in the user's names.
    targets: tuple[str, ...]
    #: What was proved if it fired, and else what would free it.
    conditions: tuple[str, ...]
    #: The limits without which it would have done more, where it fired.
    limits: tuple[str, ...] = ()


def summary_of(rule: object) -> str:
    return " ".join((rule.__doc__ or "").split("\n\n")[0].split())


def reports_of(
    events: Iterable[Event], rules: Mapping[str, object]
) -> tuple[tuple[RuleReport, ...], tuple[RuleReport, ...]]:
    """Return what fired, and what held back on a condition that could come to hold."""
    fired: dict[str, list[Event]] = defaultdict(list)
    held: dict[str, dict[str, Event]] = defaultdict(dict)
    #: For each rule that fired on a target, the limits that it has met there since.
    limits: dict[tuple[str, str], list[str]] = {}
    for event in events:
        key, earlier = (event.rule, event.target), held[event.rule].get(event.target)
        if event.unproved is None:
            fired[event.rule].append(event)
            held[event.rule].pop(event.target, None)
            limits[key] = [*map(str, event.limits)]
        elif key in limits:
            limits[key] += map(str, event.limits)
        elif event.unproved not in _SETTLED and (
            event.limits or not (earlier and earlier.limits)
        ):
            held[event.rule][event.target] = event

    def summed(name: str, matches: list[Event]) -> RuleReport:
        conditions = [
            c for e in matches for c in ([e.unproved] if e.unproved else e.proved)
        ]
        met = [limit for e in matches for limit in limits.get((name, e.target), ())]
        return RuleReport(
            name,
            summary_of(rules[name]) if name in rules else "",
            tuple(event.target for event in matches),
            tuple(c for c in dict.fromkeys(conditions) if c not in _SETTLED),
            tuple(dict.fromkeys(met)),
        )

    done = [summed(name, matches) for name, matches in fired.items()]
    return (
        # The rules with a proof to show come before the housekeeping.
        tuple(sorted(done, key=lambda each: not each.conditions)),
        tuple(summed(name, [*each.values()]) for name, each in held.items() if each),
    )
