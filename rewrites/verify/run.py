"""`verify`: finding the graphs on which a rewrite fires, and judging each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytensor
from pytensor.graph.rewriting.basic import GraphRewriter, NodeRewriter
from pytensor.graph.rewriting.db import RewriteDatabase
from pytensor.graph.traversal import apply_ancestors

from rewrites.engine.database import database
from rewrites.engine.rule import Rule
from rewrites.verify.graphs import random_graphs
from rewrites.verify.judging import Call
from rewrites.verify.outcomes import show, show_value
from rewrites.verify.trials import Example, Rewrite, Trial

#: How many random graphs are tried for each one that is asked for.
ATTEMPTS_PER_GRAPH = 100


class VerificationError(AssertionError):
    """A rewrite changed what a graph does, or it could not be put to the test."""

    #: The graph and the smallest arguments found that show a difference.
    outputs: Sequence[Any] = ()
    arguments: Sequence[Any] = ()


@dataclass
class Report:
    """How much was compared. No difference was found."""

    #: The graphs on which the rewrite fired, and which had a valid call.
    graphs: int = 0
    #: The calls that returned, and those that raised, both before and after.
    valid_calls: int = 0
    invalid_calls: int = 0


def verify(
    subject: Any,
    *examples: Any,
    guarded: bool | None = None,
    linker: str = "py",
    graphs: int = 20,
    calls: int = 50,
    seed: int = 0,
) -> Report:
    """Compare values, gradients, shapes, dtypes and errors before and after rewriting.

    `subject` is a rule or its name, or any PyTensor rewrite or rewrite database. It is
    applied to each of `examples`, or without any to at most `graphs` random graphs. Or
    else `subject` is a graph, to which all rewrites are applied. Each graph gets `calls`
    calls, on `linker` after the rewrite and on the Python linker before.

    `guarded` says whether the guard is placed first. By default a rule is tried both
    ways, and any other rewrite without.

    Raises `VerificationError` with a small example of a difference, and also if the
    rewrite never fired or no call was valid.
    """
    from rewrites.verify.calls import Calls

    if graphs < 1 or calls < 1:
        raise ValueError(f"graphs and calls must be positive, not {graphs} and {calls}")
    rewrite = _as_rewrite(subject)
    settings = _settings(rewrite, guarded, linker)
    if rewrite is None:
        name, chosen = "rewriting", [Example(graph) for graph in (subject, *examples)]
    else:
        name, chosen = str(rewrite), [Example(graph) for graph in examples]
        chosen = chosen or _search(rewrite, settings, graphs, seed)
    # A rule may need the form that other rewrites give to a graph as it was written.
    is_registered = bool(examples) and rewrite in database.rules.values()

    report, is_given = Report(), rewrite is None or bool(examples)
    for example in chosen:
        trials: list[Trial | None] = []
        with _blaming(name, example):
            if rewrite is not None:
                trials += [example.alone(rewrite, each, linker) for each in settings]
            if rewrite is None or (is_registered and True in settings):
                trials.append(example.in_pipeline(rewrite and name, linker))
        if any(trials):
            valid_before = report.valid_calls
            judge = _Judge(name, example, list(filter(None, trials)), report)
            found = Calls(example.inputs, example.outputs).find(
                judge.fails, calls, seed
            )
            if found is not None:
                raise judge.error(found)
            if report.valid_calls > valid_before:
                report.graphs += 1
            elif is_given:
                raise VerificationError(
                    f"no value was compared for {name}: every call raised\n"
                    + _text(example)
                )
    if not report.graphs:
        raise VerificationError(
            f"{name} never fired: pass a graph that it matches, as in "
            "verify(rule, example)"
        )
    return report


def _as_rewrite(subject: Any) -> Rewrite | None:
    if isinstance(subject, str):
        if subject not in database.rules:
            raise ValueError(f"rewrites.database has no rule named {subject!r}")
        return database.rules[subject]
    if isinstance(subject, RewriteDatabase):
        return subject.query("+fast_run")
    return subject if isinstance(subject, NodeRewriter | GraphRewriter) else None


def _settings(rewrite: Rewrite | None, guarded: bool | None, linker: str) -> list[bool]:
    """Return, for each trial of a rewrite on its own, whether it has a guard."""
    if guarded is False and rewrite is None:
        raise ValueError(
            "a graph is verified with the guard: name a rewrite to go without"
        )
    if linker != "py":
        if guarded is False:
            raise ValueError(f"without a guard, {linker} may index out of range")
        return [True]
    if guarded is None:
        return [True, False] if isinstance(rewrite, Rule) else [False]
    return [guarded]


def _search(
    rewrite: Rewrite, settings: list[bool], count: int, seed: int
) -> list[Example]:
    """Return random graphs on which the rewrite fires, the smallest first."""
    found: dict[str, Example] = {}
    for graph in random_graphs(rewrite, ATTEMPTS_PER_GRAPH * count, seed):
        example = Example(graph)
        with _blaming(str(rewrite), example):
            if example.rewritten(rewrite, settings[0]) is not None:
                found[_text(example)] = example
        if len(found) == count:
            break
    return sorted(found.values(), key=lambda e: len(list(apply_ancestors(e.outputs))))


class _Judge:
    def __init__(
        self, name: str, example: Example, trials: list[Trial], report: Report
    ) -> None:
        self.name, self.example, self.trials, self.report = (
            name,
            example,
            trials,
            report,
        )
        self._tolerance = example.tolerance

    def fails(self, arguments: Sequence[Any]) -> bool:
        return self._problem(arguments) is not None

    def _problem(self, arguments: Sequence[Any]) -> str | None:
        is_valid = False
        for trial in self.trials:
            call = Call(trial, arguments, self._tolerance)
            if problem := call.problem():
                return f"{self.name}, {trial.setting}: {problem}"
            is_valid |= call.is_valid
        self.report.valid_calls += is_valid
        self.report.invalid_calls += not is_valid
        return None

    def error(self, arguments: Sequence[Any]) -> VerificationError:
        pairs = zip(self.example.inputs, arguments, strict=True)
        lines = [f"  {x} = {show_value(value)}" for x, value in pairs]
        text = [str(self._problem(arguments)), *lines, _text(self.example)]
        error = VerificationError("\n".join(text))
        error.outputs, error.arguments = self.example.outputs, arguments
        return error


@contextmanager
def _blaming(name: str, example: Example) -> Iterator[None]:
    """Report a rewrite that raises, which PyTensor would only log."""
    try:
        with pytensor.config.change_flags(on_opt_error="raise"):
            yield
    except Exception as cause:
        error = VerificationError(f"{name} {show(cause)}\n{_text(example)}")
        error.outputs = example.outputs
        raise error from cause


def _text(example: Example) -> str:
    return pytensor.dprint(example.outputs, print_type=True, file="str").rstrip()
