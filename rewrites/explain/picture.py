"""A graph as boxes in layers, drawn in SVG so that no Graphviz is needed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import batched
from statistics import fmean
from typing import NamedTuple

from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import graph_inputs, toposort

from rewrites.engine.inner_graphs import core_op
from rewrites.guard.ops import GuardOp
from shape_infer.decide import Survey
from shape_infer.describe import describe, op_name
from shape_infer.printing import shape_text
from shape_infer.queries import survey_of

#: A larger graph is drawn from its outputs up to so many ops.
MAX_OPS = 120
_WIDTH, _HEIGHT, _STEP_X, _STEP_Y, _LETTERS = 104, 32, 112, 50, 15
_MAX_COLUMNS = 6
#: Pictures are shrunk to fit, but no further than this.
_LEAST_SCALE = 0.55


class Box(NamedTuple):
    label: str
    shape: str
    detail: str
    colour: str
    #: Positions of the boxes that it reads.
    sources: tuple[int, ...]
    is_input: bool


@dataclass(frozen=True, repr=False)
class Sketch:
    """What a picture shows of a graph. Inputs come before their readers."""

    nodes: int
    #: The number of entries of the largest array, or None if only a call can tell.
    largest: int | None
    boxes: tuple[Box, ...]

    @classmethod
    def of(cls, outputs: Sequence[Variable]) -> "Sketch":
        survey, outputs = survey_of(outputs)
        nodes = list(toposort(outputs))
        boxes: list[Box] = []
        positions: dict[Apply | Variable, int] = {}

        def add(variable: Variable, sources: tuple[int, ...] = ()) -> None:
            node, shape = variable.owner, survey.inference.shape(variable)
            shape = tuple(map(survey.assumptions.simplify, shape))
            label = _label(variable)
            detail = f"{node.op if node else label} {shape_text(shape)}"
            is_guard = isinstance(variable.owner_op, GuardOp)
            colour = "hsl(140 45% 82%)" if is_guard else _shade(shape)
            positions[node or variable] = len(boxes)
            boxes.append(
                Box(label, shape_text(shape), detail, colour, sources, not node)
            )

        for node in nodes[-MAX_OPS:]:
            operands = _operands(node)
            for variable in filter(_is_drawn_input, operands):
                if variable not in positions:
                    add(variable)
            sources = (positions.get(v.owner or v) for v in operands)
            add(node.outputs[-1], tuple(k for k in sources if k is not None))
        for output in outputs:
            if output.owner is None:
                add(output)
        return cls(len(nodes), _largest(nodes, survey), tuple(boxes))

    def svg(self) -> str:
        places = self._places()
        width = max((x for x, _ in places), default=0) + _STEP_X + 4
        height = max((y for _, y in places), default=0) + _STEP_Y
        shapes = []
        for box, (x, y) in zip(self.boxes, places, strict=True):
            for from_x, from_y in (places[k] for k in box.sources):
                start, end, bend = from_x + _WIDTH / 2, x + _WIDTH / 2, y - 14
                shapes.append(
                    f'<path d="M{start} {from_y + _HEIGHT}C{start} {bend} {end} {bend} '
                    f'{end} {y}" fill="none" stroke="#8888"/>'
                )
        shapes += [_box(box, *at) for box, at in zip(self.boxes, places, strict=True)]
        note = f"<small>The last {MAX_OPS} of {self.nodes} ops</small>"
        return (
            f'{note * (self.nodes > MAX_OPS)}<svg viewBox="0 0 {width} {height}" '
            f'style="width:clamp({width * _LEAST_SCALE:.0f}px,100%,{width}px)" '
            f'font-family="monospace" font-size="11" text-anchor="middle">'
            f"{''.join(shapes)}</svg>"
        )

    def _places(self) -> list[tuple[float, float]]:
        """Put each box just above its first reader, and near its readers."""
        readers: dict[int, list[int]] = defaultdict(list)
        levels = [0] * len(self.boxes)
        layers: dict[int, list[int]] = defaultdict(list)
        for k in reversed(range(len(self.boxes))):
            layers[levels[k]].insert(0, k)
            for source in self.boxes[k].sources:
                readers[source].append(k)
                levels[source] = max(levels[source], levels[k] + 1)
        widest = min(max(map(len, layers.values()), default=0), _MAX_COLUMNS)
        columns: dict[int, float] = {}
        rows: list[tuple[int, ...]] = []
        for _, layer in sorted(layers.items()):
            layer.sort(key=lambda k: fmean([columns[r] for r in readers[k]] or [0]))
            for row in batched(layer, _MAX_COLUMNS):
                columns.update(
                    (k, (widest - len(row)) / 2 + n) for n, k in enumerate(row)
                )
                rows.append(row)
        heights = {k: height for height, row in enumerate(rows[::-1]) for k in row}
        return [
            (6 + columns[k] * _STEP_X, 8 + heights[k] * _STEP_Y)
            for k in range(len(self.boxes))
        ]


def _label(variable: Variable) -> str:
    if node := variable.owner:
        return str(node.op) if len(str(node.op)) <= _LETTERS else op_name(node)
    is_data = isinstance(variable, Constant) and not variable.name
    return "constant" if is_data else describe(variable)


def _operands(node: Apply) -> list[Variable]:
    """Return a node's inputs, and the data that a fused op holds inside."""
    op = core_op(node)
    inside = graph_inputs(op.fgraph.outputs) if isinstance(op, HasInnerGraph) else ()
    return [*node.inputs, *(v for v in inside if isinstance(v, Constant))]


def _largest(nodes: Sequence[Apply], survey: Survey) -> int | None:
    sizes = [
        survey.assumptions.simplify(math.prod(survey.inference.shape(variable)))
        for node in nodes
        for variable in (*_operands(node), *node.outputs)
    ]
    known = [size for size in sizes if isinstance(size, int)]
    return max(known, default=None) if len(known) == len(sizes) else None


def _is_drawn_input(variable: Variable) -> bool:
    """Single numbers are left out: they are many, and say little."""
    if isinstance(variable, Constant):
        return getattr(variable.data, "size", 1) > 1
    return variable.owner is None


def _shade(shape: tuple[object, ...]) -> str:
    # A length that only a call tells is shaded as if it were a hundred.
    size = math.prod(n if isinstance(n, int) else 100 for n in shape)
    return f"hsl(25 90% {max(98 - 9 * math.log10(max(size, 1)), 55):.0f}%)"


def _box(box: Box, x: float, y: float) -> str:
    label, shape = (
        escape(text if len(text) <= _LETTERS else f"{text[: _LETTERS - 1]}…")
        for text in (box.label, box.shape)
    )
    middle = _WIDTH / 2
    return (
        f'<g transform="translate({x} {y})"><title>{escape(box.detail)}</title>'
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" rx="{14 if box.is_input else 3}" '
        f'fill="{box.colour}" stroke="#777"/>'
        f'<text x="{middle}" y="13" fill="#111" font-weight="bold">{label}</text>'
        f'<text x="{middle}" y="26" fill="#333">{shape}</text></g>'
    )
