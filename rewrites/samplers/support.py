"""Letting a sampler propose a discrete value outside its support, though it is an index.

A log density is a sum with the priors first. Once a term has ruled a point out, the
later terms cannot matter, so their indices are replaced by 0 and not checked.
"""

import sys
from collections.abc import Iterator
from functools import reduce

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pytensor.graph import Apply, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs, toposort, walk
from pytensor.scan.op import Scan
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum, variadic_add
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import (
    AdvancedIncSubtensor,
    AdvancedSubtensor,
    IncSubtensor,
    Subtensor,
)

from rewrites.engine.inner_graphs import core_op
from rewrites.reuse.copies import rebuilt, remade
from rewrites.samplers.calls import callers
from rewrites.samplers.first_pass import FirstPass
from shape_infer.describe import describe
from shape_infer.upstream import NUTS_COMPILER, SMC_COMPILER, smc_prior

_INDEXING = Subtensor | AdvancedSubtensor | IncSubtensor | AdvancedIncSubtensor


class RejectOutsideSupport(FirstPass):
    """Makes a model's log density -inf where an earlier term rules out an index."""

    def new_outputs(self, outputs: list[Variable]) -> list[Variable]:
        if "pymc" not in sys.modules:
            return outputs
        calls = dict(callers())
        if NUTS_COMPILER in calls:
            return outputs  # Gradients move no discrete variable.
        if frame := calls.get(SMC_COMPILER):
            terms = _terms(smc_prior(frame, outputs[0]))
            gated, least = _gated([*terms, *_terms(outputs[0])], moves_floats=True)
            return outputs if least is None else [_total(gated[len(terms) :], least)]
        # A step method's copy of the density has lost its name, and may take floats.
        is_step = any(name.startswith("pymc.step_methods.") for name in calls)
        new = {}
        for total in walk(outputs, _scalar_operands):
            if _is_a_total(total) and (is_step or str(total.name).startswith("__logp")):
                gated, least = _gated(_terms(total), moves_floats=is_step)
                if least is not None:
                    new[total] = _total(gated, least)
        return rebuilt(outputs, new) if new else outputs


def _scalar_operands(x: Variable) -> list[Variable]:
    is_scalar = x.owner and isinstance(x.owner.op, Elemwise) and not x.type.ndim
    return x.owner.inputs if is_scalar else []


def _is_a_total(x: Variable) -> bool:
    terms = _scalar_operands(x)
    return (
        bool(terms)
        and isinstance(x.owner.op.scalar_op, ps.Add)
        and all(term.owner and isinstance(term.owner.op, Sum) for term in terms)
    )


def _terms(x: Variable) -> list[Variable]:
    return list(x.owner.inputs) if _is_a_total(x) else [x]


def _total(terms: list[Variable], least: Variable) -> Variable:
    summed = variadic_add(*terms)
    return pt.switch(pt.eq(least, -np.inf), least, summed).astype(summed.type.dtype)


def _gated(
    terms: list[Variable], moves_floats: bool
) -> tuple[list[Variable], Variable | None]:
    """Return the terms with safe indices, and the least term that an index waits for."""
    sources = _sources(terms, moves_floats)
    if not any(sources[n.inputs[at]] for n in toposort(terms) for at in _indices(n)):
        return terms, None
    copies: dict[Variable, Variable] = {}
    least: dict[tuple[Variable, ...], Variable] = {}
    for k, term in enumerate(terms):
        for node in toposort([term], blockers=copies):
            inputs = [copies.get(v, v) for v in node.inputs]
            for at in _indices(node):
                moved = sources[node.inputs[at]]
                if priors := tuple(copies[t] for t in terms[:k] if moved & sources[t]):
                    prior = least.setdefault(priors, reduce(pt.minimum, priors))
                    inputs[at] = _zero_if(pt.eq(prior, -np.inf), inputs[at])
            copies.update(zip(node.outputs, remade(node, inputs), strict=True))
    gated = [copies.get(term, term) for term in terms]
    return gated, reduce(pt.minimum, least.values()) if least else None


def _sources(
    terms: list[Variable], moves_floats: bool
) -> dict[Variable, frozenset[Variable]]:
    """Return the inputs that a sampler moves, on whose values each variable depends."""
    sources = dict.fromkeys(graph_inputs(terms), frozenset[Variable]())
    for root in explicit_graph_inputs(terms):
        if moves_floats or _is_integer(root):
            sources[root] = frozenset([root])
    for node in toposort(terms):
        read = [] if isinstance(node.op, Shape | Shape_i) else node.inputs
        found = frozenset[Variable]().union(*(sources[v] for v in read))
        sources.update(dict.fromkeys(node.outputs, found))
    return sources


def _is_integer(x: Variable) -> bool:
    return getattr(x.type, "dtype", "").startswith(("int", "uint"))


def _indices(node: Apply) -> Iterator[int]:
    """Yield the positions of the inputs that index, or that may do so further in."""
    op = core_op(node)
    if isinstance(op, _INDEXING):
        first = 1 + isinstance(op, IncSubtensor | AdvancedIncSubtensor)
        # The bounds of a slice are never out of range.
        positions = [first + k for k in op.idx_list if not isinstance(k, slice)]
    elif isinstance(op, HasInnerGraph) and any(
        isinstance(core_op(inner), _INDEXING | HasInnerGraph)
        for inner in op.fgraph.apply_nodes
    ):
        positions = list(range(isinstance(op, Scan), len(node.inputs)))
    else:
        return
    yield from (at for at in positions if _is_integer(node.inputs[at]))


def _zero_if(is_rejected: Variable, index: Variable) -> Variable:
    tensor = pt.as_tensor(index)
    safe = pt.switch(is_rejected, np.zeros((), tensor.dtype), tensor)
    safe.name = describe(index)  # For the message, if the prior allows a bad index.
    is_scalar = isinstance(index.type, ps.ScalarType)
    return pt.scalar_from_tensor(safe) if is_scalar else safe
