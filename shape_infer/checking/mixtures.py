"""Mixtures whose weights and components do not fit, said in those words."""

from collections.abc import Collection, Iterator, Sequence

from pytensor.graph import Variable

from shape_infer.checking.fixes import Fix
from shape_infer.checking.problems import Inspection, Problem
from shape_infer.describe import describe
from shape_infer.errors import ShapeError
from shape_infer.source_lines import located
from shape_infer.written import as_written, class_name, is_draw, parameters_of


def mixture_problems(
    variables: Sequence[Variable], graph: Inspection, given: Collection[Variable]
) -> Iterator[Problem]:
    for rv in variables:
        node = graph.surveyed[rv].owner
        if node is None or rv in given or class_name(node) != "MixtureRV":
            continue
        weights, *components = parameters_of(node)
        count = graph.current.shape(weights)[-1]
        if not isinstance(count, int) or count == 1:
            continue
        has = f"{describe(weights)} has {count} weights"
        if len(components) > 1:
            if len(components) != count:
                text = f"{has}, but there are {len(components)} components"
                lengths = frozenset((count, len(components)))
                yield Problem(
                    ShapeError(located(text, rv)), Fix(), rv.name, node, lengths
                )
            continue
        [draw] = components
        cores = getattr(draw.owner_op, "ndims_params", None) if is_draw(draw) else None
        if cores is None or len(cores) != len(parameters := parameters_of(draw.owner)):
            continue
        for parameter, core in zip(parameters, cores, strict=True):
            written = as_written(parameter)[0]
            shape = graph.current.shape(written)
            batch = graph.current.shape(parameter)[: parameter.type.ndim - core]
            if not batch or not isinstance(batch[-1], int) or batch[-1] in (1, count):
                continue
            name = describe(written)
            text = f"{has}, but {name} has shape {shape}, which gives {batch[-1]} components"
            last = "last axis" if not core else "last axis before those of one draw"
            fix = ""
            if count in batch:
                fix = f"the components run along the {last}: transpose {name}."
            elif batch[-1:] == graph.current.shape(node.outputs[-1])[:1] and not core:
                fix = f"the components run along the {last}: write {name}[:, None]."
            lengths = frozenset((count, batch[-1]))
            yield Problem(
                ShapeError(located(text, rv)), Fix(fix), rv.name, node, lengths
            )
            break
