"""A model's log density and gradient, rewritten with each variable's term kept apart."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pytensor
from pytensor.compile import optdb
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Apply, FunctionGraph, Variable, rewrite_graph
from pytensor.graph.traversal import graph_inputs, walk
from pytensor.tensor import as_tensor

from rewrites.engine import journal
from shape_infer.describe import op_name
from shape_infer.facts.traits import Trait, has_trait
from shape_infer.upstream import query_of

#: Later passes fuse ops across terms, and do not change the work.
_BEFORE_FUSION = 46


def terms_of(model: Any) -> dict[str, Variable]:
    factors = [*model.basic_RVs, *model.potentials]
    terms = zip(factors, model.logp(factors, sum=False) if factors else [], strict=True)
    return {v.name: as_tensor(x, allow_xtensor_conversion=True).sum() for v, x in terms}


def rewrite_before_gradient(model: Any, fgraph: FunctionGraph, mode: Any) -> None:
    """Do what PyMC and nutpie do to a log density."""
    include = ["canonicalize", "stabilize"]
    include += ["local_remove_check_parameter"] * (not model.check_bounds)
    rewrite_graph(fgraph, include=include, exclude=query_of(mode).exclude)


def gradients_of(model: Any, logp: Variable) -> list[Variable]:
    """Return those of the continuous variables, or none if a sampler would have none."""
    inputs = set(graph_inputs([logp]))
    wrt = [value for value in model.continuous_value_vars if value in inputs]
    try:
        return pytensor.grad(logp, wrt, disconnected_inputs="ignore") if wrt else []
    except (NotImplementedError, NullTypeGradError):
        return []


class ByTerm:
    """Knows which terms each node serves. The rules must be enabled."""

    def __init__(self, model: Any, terms: Mapping[str, Variable], mode: Any) -> None:
        #: The term of each output.
        self._names = list(terms)
        self.fgraph = FunctionGraph(outputs=[*terms.values()], copy_inputs=False)
        with journal.recording(self._target) as self.events:
            rewrite_before_gradient(model, self.fgraph, mode)
            parts = [[logp, *gradients_of(model, logp)] for logp in self.fgraph.outputs]
            self._names = [
                n for n, part in zip(terms, parts, strict=True) for _ in part
            ]
            outputs = [x for part in parts for x in part]
            self.fgraph = FunctionGraph(
                outputs=outputs, copy_inputs=False, update_mapping={}
            )
            query = query_of(mode).including("local_check_parameter_to_ninf_switch")
            query = query.excluding("BlasOpt")
            query.position_cutoff = _BEFORE_FUSION
            optdb.query(query).rewrite(self.fgraph)

    def nodes(self) -> dict[str, list[Apply]]:
        """Return the nodes that each term and its gradient need."""
        outputs = defaultdict(list)
        for name, output in zip(self._names, self.fgraph.outputs, strict=True):
            outputs[name].append(output)
        return {
            name: list({x.owner: None for x in walk(each, _operands) if x.owner})
            for name, each in outputs.items()
        }

    def _target(self, fgraph: FunctionGraph, node: Apply) -> str:
        if fgraph is not self.fgraph:
            return f"{op_name(node)} in an inner graph"

        def users(variable: Variable) -> list[Variable]:
            outputs = (
                x for user, _ in fgraph.clients.get(variable, ()) for x in user.outputs
            )
            return [x for x in outputs if variable in _operands(x)]

        reached = set(walk(node.outputs, users))
        pairs = zip(self._names, fgraph.outputs, strict=False)
        return f"{op_name(node)} in {_listed([n for n, x in pairs if x in reached])}"


def _operands(x: Variable) -> list[Variable]:
    """Leave out the guard's tokens, which tie one term to the inputs of all."""
    if has_trait(x, Trait.WAITS):
        return [x.owner.inputs[x.index]]
    return x.owner.inputs if x.owner else []


def _listed(names: Sequence[str]) -> str:
    names = list(dict.fromkeys(names))
    return ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
