"""Each variable's share of a gradient's cost, by the rules' own cost model."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

from pytensor.graph import Apply, Constant, Variable
from pytensor.scan.op import Scan
from pytensor.tensor import TensorType
from pytensor.tensor.elemwise import Elemwise

from rewrites.engine.cost import DIVISION, cost_per_entry, node_cost
from rewrites.engine.inner_graphs import core_op
from rewrites.explain.by_term import ByTerm
from shape_infer.checking.problems import Inspection
from shape_infer.describe import op_name
from shape_infer.facts.traits import Trait, traits_of
from shape_infer.inner import InnerGraph

#: The least that these take, in the cost model's units. Their work cannot be seen.
PYTHON_CALL, SOLVER_CALL = 20_000.0, 500_000.0
#: The length that is assumed where only a call can tell.
UNKNOWN_LENGTH = 100
_FACTORISATIONS = ("Cholesky", "Eigh", "SVD", "QR", "LU", "LUFactor", "MatrixInverse")
_ALONG_AN_AXIS = ("Softmax", "LogSoftmax", "LogSumExp")
_COMPILED = ("pytensor.", "pymc.", "rewrites.")


class Work(NamedTuple):
    """Ops of one kind and size."""

    kind: str
    text: str
    #: The side of a matrix, or else a number of entries or steps.
    size: int = 0


class Share(NamedTuple):
    variable: str
    #: Of the whole gradient's estimated cost, from 0 to 1.
    share: float
    #: What most of it goes to, such as "Cholesky of 600 x 600".
    dominant: str


class Costs:
    """The estimated cost of each term. A node that serves several is split evenly."""

    def __init__(self, graph: ByTerm, shapes: Mapping[Variable, Any]) -> None:
        self._current = Inspection(graph.fgraph.outputs, shapes).current
        nodes = graph.nodes()
        users = Counter(node for each in nodes.values() for node in each)
        sized = {node: self._sized(node, ()) for node in users}
        costs = {node: self._cost(node, ()) for node in users}
        self.total = max(sum(costs.values()), 1)
        self.terms: dict[str, dict[Work, float]] = {}
        for name, each in nodes.items():
            factorised = {
                sized[node].inputs[0].type.shape[-1]: op_name(node)
                for node in each
                if op_name(node) in _FACTORISATIONS
            }
            works: dict[Work, float] = defaultdict(float)
            self.terms[name] = works
            for node in each:
                works[self._work(node, sized[node], factorised)] += (
                    costs[node] / users[node]
                )

    def shares(self) -> tuple[Share, ...]:
        shares = [
            Share(name, sum(works.values()) / self.total, self.dominant(name).text)
            for name, works in self.terms.items()
        ]
        return tuple(sorted(shares, key=lambda each: -each.share))

    def dominant(self, name: str) -> Work:
        works = self.terms[name]
        return max(works, key=works.__getitem__, default=Work("", "nothing"))

    def _number(self, size: Any, path: tuple[InnerGraph, ...]) -> int:
        for inner in reversed(path):
            size = inner.outer(size)
        return n if isinstance(n := self._current(size), int) else UNKNOWN_LENGTH

    def _sized(self, node: Apply, path: tuple[InnerGraph, ...]) -> Apply:
        """Return a stand-in whose types state the current lengths."""

        def typed(x: Variable) -> Variable:
            if not hasattr(x.type, "shape"):
                return x.type()
            shape = [self._number(n, path) for n in self._current.inference.shape(x)]
            return TensorType(x.type.dtype, shape)()

        inputs = [x if isinstance(x, Constant) else typed(x) for x in node.inputs]
        return Apply(node.op, inputs, [*map(typed, node.outputs)])

    def _steps(self, scan: Apply, path: tuple[InnerGraph, ...]) -> int:
        entries = self._current.inference.entries(scan.inputs[0])
        return (
            UNKNOWN_LENGTH if entries is None else self._number(entries.flat[0], path)
        )

    def _cost(self, node: Apply, path: tuple[InnerGraph, ...]) -> float:
        if kind := _opaque(node):
            return SOLVER_CALL if kind == "solver" else PYTHON_CALL
        inner = self._current.inference.inner_graphs.get(node)
        if inner is None or inner.node is not node or _is_entrywise(node):
            return node_cost(self._sized(node, path))
        steps = self._steps(node, path) if isinstance(node.op, Scan) else 1
        return steps * sum(
            self._cost(x, (*path, inner)) for x in inner.fgraph.apply_nodes
        )

    def _work(self, node: Apply, sized: Apply, factorised: Mapping[int, str]) -> Work:
        name = op_name(node)
        if kind := _opaque(node):
            return Work(
                kind, f"{name}, in Python" if kind == "python" else "an ODE's solver"
            )
        if isinstance(node.op, Scan):
            steps = self._steps(node, ())
            return Work("scan", f"a scan of {steps:,} steps", steps)
        shapes = [getattr(x.type, "shape", ()) for x in (*sized.inputs, *sized.outputs)]
        largest = max(shapes, key=math.prod)
        size = math.prod(largest)
        entries = f"{_shape_text(largest)} {'entries' if size != 1 else 'entry'}"
        if name == "Dot" or "linalg" in type(core_op(node)).__module__:
            side = largest[-1] if largest else 1
            if largest[-2:] == (side, side) and side in factorised:
                return Work("matrix", f"{factorised[side]} of {side} x {side}", side)
            name = "products" if name == "Dot" else name
            return Work("product", f"{name} of {_shape_text(largest, True)}", size)
        if isinstance(node.op, Elemwise) and cost_per_entry(node) <= DIVISION:
            name = "arithmetic"
        elif name in ("Indexing", "inc_subtensor", "set_subtensor"):
            name = "indexing"
        elif not _is_entrywise(node):
            name = "arithmetic"
        return Work("entries", f"{name} on {entries}", size)


def _is_entrywise(node: Apply) -> bool:
    return Trait.ELEMENTWISE in traits_of(node.op) or op_name(node) in _ALONG_AN_AXIS


def _opaque(node: Apply) -> str | None:
    """Return the kind of an op whose work the graph does not show."""
    kind = type(core_op(node))
    if "Equation" in kind.__name__:
        return "solver"
    is_own = "perform" in vars(kind) and not kind.__module__.startswith(_COMPILED)
    return "python" if is_own or kind.__name__ == "FromFunctionOp" else None


def _shape_text(shape: tuple[int, ...], wide_last: bool = False) -> str:
    """Return lengths other than 1. A matrix and its transpose may read the same."""
    lengths = [n for n in shape if n != 1] or [1]
    return " x ".join(
        f"{n:,}" for n in (sorted(lengths)[::-1] if wide_last else lengths)
    )
