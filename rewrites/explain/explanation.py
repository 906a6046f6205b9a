"""An explanation, and its two renderings. In both, users' names stay text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from rewrites.explain.picture import Sketch
from rewrites.explain.rule_reports import RuleReport

#: The text is one screen: so many columns, and so many entries in a section.
WIDTH, MAX_ENTRIES = 100, 16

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

    @property
    def nodes(self) -> dict[str, int]:
        """The number of ops as written, after PyTensor alone, and with the rules."""
        return {k: getattr(self, k).nodes for k in ("written", "stock", "rewritten")}

    def __repr__(self) -> str:
        lines = [self.title, *self._counts()]
        lines += _section("Fired", [_entry(t, "proved") for t in self.fired])
        lines += _section("Held back", [_entry(t, "needs") for t in self.held_back])
        checks = [[f"{check.claim}  ({check.when})"] for check in self.checks]
        lines += _section("Checked at run time", checks)
        lines += ["", *self._advice()] * bool(self.changeable)
        return "\n".join(map(_clipped, lines))

    def _repr_html_(self) -> str:
        checks = [
            (_code(c.claim), c.when, f"<small>{escape(c.source)}</small>")
            for c in self.checks
        ]
        parts = [
            f"<h3>{escape(self.title)}</h3><p>{'<br>'.join(self._counts())}</p>",
            _table("Fired", ("rule", "on", "proved"), [*map(_row, self.fired)]),
            _table("Held back", ("rule", "on", "needs"), [*map(_row, self.held_back)]),
            _table("Checked at run time", ("claim", "when", "for"), checks),
            f"<p>{escape(' '.join(self._advice()))}</p>" * bool(self.changeable),
            "<h4>The graph</h4><small>A darker box has more entries, and a green one "
            "is the guard's. Point at a box for its whole text.</small>",
            '<div class="pictures">',
            _figure("Before: PyTensor alone", self.stock),
            _figure("After: with the rules", self.rewritten),
            "</div><details><summary>As written</summary>",
            f"{_figure('', self.written)}</details>",
        ]
        return f'<div class="shapeproof">{_STYLE}{"".join(parts)}</div>'

    def _counts(self) -> list[str]:
        both = "{stock:,} after PyTensor alone, {rewritten:,} with the rules"
        lines = [f"Nodes: {{written:,}} as written, {both}".format(**self.nodes)]
        entries = {"stock": self.stock.largest, "rewritten": self.rewritten.largest}
        if None not in entries.values():
            lines.append(f"Entries of the largest array: {both}".format(**entries))
        return lines

    def _advice(self) -> list[str]:
        return [
            f"Shared, so no rule may rely on their values: {', '.join(self.changeable)}.",
            "Make them constants, as rewrites.sample does, to free the rules on data.",
        ]


def _clipped(line: str) -> str:
    line = "".join(c if c.isprintable() else " " for c in line)
    return line if len(line) <= WIDTH else f"{line[: WIDTH - 2]}.."


def _entry(report: RuleReport, verb: str) -> list[str]:
    count = f" x{len(report.targets)}" * (len(report.targets) > 1)
    lines = [f"{report.rule}{count}: {report.summary or report.targets[0]}"]
    if report.conditions:
        lines.append(
            f"    {verb}: {'; '.join(report.conditions)}  [{report.targets[0]}]"
        )
    return lines


def _section(title: str, entries: list[list[str]]) -> Iterator[str]:
    yield ""
    yield title if entries else f"{title}: nothing"
    yield from (f"  {line}" for entry in entries[:MAX_ENTRIES] for line in entry)
    if len(entries) > MAX_ENTRIES:
        yield f"  and {len(entries) - MAX_ENTRIES} more"


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _some(texts: Sequence[str], limit: int) -> str:
    more = f"<small>and {len(texts) - limit} more</small>" * (len(texts) > limit)
    return "<br>".join(_code(_clipped(text)) for text in texts[:limit]) + more


def _row(report: RuleReport) -> tuple[str, str, str]:
    return (
        f"<b>{escape(report.rule)}</b><small>{escape(report.summary)}</small>",
        _some(report.targets, 1),
        _some(report.conditions, 4) or "<small>by the match and known lengths</small>",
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
