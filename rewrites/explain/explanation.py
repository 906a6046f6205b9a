"""An explanation, and its two renderings. In both, users' names stay text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import wrap
from typing import NamedTuple

from rewrites.explain.advice import Advice
from rewrites.explain.costs import Share
from rewrites.explain.picture import Sketch
from rewrites.explain.rule_reports import RuleReport

#: The text is one screen: so many columns, and so many entries in a section.
WIDTH, MAX_ENTRIES = 100, 16
#: So many variables have a bar of their own, if their share is not below the least.
MAX_BARS, LEAST_SHARE = 8, 0.005
_COSTS, _ADVICE = "Where the time goes (estimated)", "What would make it faster"
_NO_ADVICE = "no change that was tried frees a rule"

_STYLE = """<style>
.shapeproof { font: 14px/1.4 system-ui, sans-serif }
.shapeproof h4 { margin: 1em 0 .3em }
.shapeproof table { font-size: inherit;
  border-collapse: collapse; margin: 0; width: 100%; table-layout: fixed }
.shapeproof table td, .shapeproof table th {
  text-align: left; vertical-align: top; padding: 3px 12px 3px 0;
  border-top: 1px solid #8884; overflow-wrap: anywhere }
.shapeproof code { font-size: 12px; background: none }
.shapeproof small { opacity: .7; display: block }
.shapeproof .pictures { display: flex; gap: 16px }
.shapeproof figure { flex: 1; min-width: 0; margin: 0 }
.shapeproof figure div { overflow: auto; max-height: 700px; border: 1px solid #8884 }
.shapeproof svg { display: block; margin: auto; max-width: none }
.shapeproof table.chart { table-layout: auto }
.shapeproof .chart td { vertical-align: middle; border: 0; background: none }
.shapeproof .chart .number { text-align: right; white-space: nowrap; width: 1% }
.shapeproof .chart .name { width: 20% }
.shapeproof .chart .track { width: 35% }
.shapeproof .bar { height: 14px; min-width: 1px; border-radius: 2px; background: #e8833a }
</style>"""


class RunTimeCheck(NamedTuple):
    claim: str
    #: "on entry", or "before its op".
    when: str
    #: The user's line that needs it, if that is known.
    source: str


@dataclass(frozen=True, repr=False)
class Explanation:
    """What `explain` found. It holds no graph. A notebook shows it with pictures."""

    title: str
    fired: tuple[RuleReport, ...]
    held_back: tuple[RuleReport, ...]
    checks: tuple[RunTimeCheck, ...]
    #: The shared arrays, whose values and lengths no rule may rely on.
    changeable: tuple[str, ...]
    written: Sketch
    stock: Sketch
    rewritten: Sketch
    #: Of a model: each variable's share of the gradient's cost, the largest first.
    costs: tuple[Share, ...] = ()
    advice: tuple[Advice, ...] = ()

    @property
    def nodes(self) -> dict[str, int]:
        """The number of ops as written, after PyTensor alone, and with the rules."""
        return {k: getattr(self, k).nodes for k in ("written", "stock", "rewritten")}

    def __repr__(self) -> str:
        lines = [self.title]
        if self.costs:
            bars = self._bars()
            width = min(max(len(bar.variable) for bar in bars), 30)
            lines += _section(_COSTS, [[_bar_text(bar, width)] for bar in bars])
            lines += _section(_ADVICE, [*map(_advice_text, self.advice)], _NO_ADVICE)
            lines.append("")
        lines += self._counts()
        lines += _section("Fired", [_entry(t, "proved") for t in self.fired])
        lines += _section("Held back", [_entry(t, "needs") for t in self.held_back])
        checks = [[f"{check.claim}  ({check.when})"] for check in self.checks]
        lines += _section("Checked at run time", checks)
        lines += ["", *self._shared()] * bool(self.changeable)
        return "\n".join(map(_clipped, lines))

    def _repr_html_(self) -> str:
        checks = [
            (_code(c.claim), c.when, f"<small>{escape(c.source)}</small>")
            for c in self.checks
        ]
        parts = [
            f"<h3>{escape(self.title)}</h3>",
            self._chart() if self.costs else "",
            f"<p>{'<br>'.join(self._counts())}</p>",
            _table("Fired", ("rule", "on", "proved"), [*map(_row, self.fired)]),
            _table("Held back", ("rule", "on", "needs"), [*map(_row, self.held_back)]),
            _table("Checked at run time", ("claim", "when", "for"), checks),
            f"<p>{escape(' '.join(self._shared()))}</p>" * bool(self.changeable),
            "<h4>The graph</h4><small>A darker box has more entries, and a green one "
            "is the guard's. Point at a box for its whole text.</small>",
            '<div class="pictures">',
            _figure("Before: PyTensor alone", self.stock),
            _figure("After: with the rules", self.rewritten),
            "</div><details><summary>As written</summary>",
            f"{_figure('', self.written)}</details>",
        ]
        return f'<div class="shapeproof">{_STYLE}{"".join(parts)}</div>'

    def _bars(self) -> list[Share]:
        bars = [bar for bar in self.costs[:MAX_BARS] if bar.share >= LEAST_SHARE]
        rest = self.costs[len(bars) :]
        if len(rest) < 2:
            return [*bars, *rest]
        return [*bars, Share(f"{len(rest)} others", sum(bar.share for bar in rest), "")]

    def _chart(self) -> str:
        bars = "".join(
            f'<tr><td class="name">{_code(bar.variable)}</td>'
            f'<td class="number">{bar.share:.0%}</td><td class="track">'
            f'<div class="bar" style="width:{bar.share:.1%}"></div></td>'
            f"<td>{escape(bar.dominant)}</td></tr>"
            for bar in self._bars()
        )
        changes = "".join(
            f'<tr><td class="number"><b>{_gain(each)}</b></td>'
            f"<td>{escape(each.change)}</td></tr>"
            for each in self.advice
        )
        chart = f'<h4>{_COSTS}</h4><table class="chart">{bars}</table>'
        if not changes:
            return f"{chart}<h4>{_ADVICE}: {_NO_ADVICE}</h4>"
        return f'{chart}<h4>{_ADVICE}</h4><table class="chart">{changes}</table>'

    def _counts(self) -> list[str]:
        both = "{stock:,} after PyTensor alone, {rewritten:,} with the rules"
        lines = [f"Nodes: {{written:,}} as written, {both}".format(**self.nodes)]
        entries = {"stock": self.stock.largest, "rewritten": self.rewritten.largest}
        if None not in entries.values():
            lines.append(f"Entries of the largest array: {both}".format(**entries))
        return lines

    def _shared(self) -> list[str]:
        return [
            f"Shared, so no rule may rely on their values: {', '.join(self.changeable)}.",
            "Make them constants, as rewrites.sample does, to free the rules on data.",
        ]


def _clipped(line: str) -> str:
    line = "".join(c if c.isprintable() else " " for c in line)
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 2]}.."


def _bar_text(bar: Share, width: int) -> str:
    marks = "#" * round(20 * bar.share)
    return f"{bar.variable:{width}} {bar.share:4.0%} {marks:20} {bar.dominant}".rstrip()


def _gain(advice: Advice) -> str:
    # An estimate is good for one digit, or two if it is small.
    gain = (
        f"{advice.gain:.1f}"
        if advice.gain < 3
        else f"{float(f'{advice.gain:.1g}'):,.0f}"
    )
    return f"{'up to' if advice.is_bound else 'about'} {gain}x"


def _advice_text(advice: Advice) -> list[str]:
    return wrap(
        f"{_gain(advice)}: {advice.change}", WIDTH - 2, subsequent_indent="    "
    )


def _entry(report: RuleReport, verb: str) -> list[str]:
    count = f" x{len(report.targets)}" * (len(report.targets) > 1)
    lines = [f"{report.rule}{count}: {report.summary or report.targets[0]}"]
    if report.conditions:
        # The target comes first, as a long line is cut at its end.
        lines.append(
            f"    on {report.targets[0]}, {verb}: {'; '.join(report.conditions)}"
        )
    return lines + [f"    would do more with {limit}" for limit in report.limits]


def _section(
    title: str, entries: list[list[str]], none: str = "nothing"
) -> Iterator[str]:
    yield ""
    yield title if entries else f"{title}: {none}"
    yield from (f"  {line}" for entry in entries[:MAX_ENTRIES] for line in entry)
    if len(entries) > MAX_ENTRIES:
        yield f"  and {len(entries) - MAX_ENTRIES} more"


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _some(texts: Sequence[str], limit: int) -> str:
    more = f"<small>and {len(texts) - limit} more</small>" * (len(texts) > limit)
    return "<br>".join(_code(_clipped(text)) for text in texts[:limit]) + more


def _row(report: RuleReport) -> tuple[str, str, str]:
    conditions = (
        _some(report.conditions, 4) or "<small>by the match and known lengths</small>"
    )
    limits = (f"<small>would do more with {escape(x)}</small>" for x in report.limits)
    return (
        f"<b>{escape(report.rule)}</b><small>{escape(report.summary)}</small>",
        _some([*dict.fromkeys(report.targets)], 3),
        conditions + "".join(limits),
    )


def _table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return f"<h4>{title}: nothing</h4>"
    head = "".join(f"<th>{cell}</th>" for cell in header)
    body = "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    return f"<h4>{title}</h4><table><tr>{head}</tr>{body}</table>"


def _figure(caption: str, sketch: Sketch) -> str:
    return (
        f"<figure><figcaption>{caption}</figcaption><div>{sketch.svg()}</div></figure>"
    )
