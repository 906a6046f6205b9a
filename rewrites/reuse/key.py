"""A key that is equal for two graphs only if they compute the same from their inputs."""

from collections.abc import Hashable, Sequence
from hashlib import sha256

import numpy as np
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.op import HasInnerGraph
from pytensor.graph.traversal import toposort

#: Code that is kept holds its constants, so a graph with more bytes of them has no key.
MAX_CONSTANT_BYTES = 2**20
#: Any other op may have state that its `__eq__` does not see, or that has changed since.
_PACKAGES = ("pytensor.", "pymc.", "rewrites.")
_WRAPPERS = ("FromFunctionOp", "JAXOp")


class _NoKeyError(Exception):
    pass


def graph_key(
    inputs: Sequence[Variable], outputs: Sequence[Variable]
) -> Hashable | None:
    """Return the ops, the types and the present values of the constants. Names aside.

    It is None for a graph with an op of the user's, with large constants, or with a
    root that is neither a constant nor among the inputs.
    """
    try:
        return _Reader().graph(inputs, outputs)
    except _NoKeyError:
        return None


class _Reader:
    def __init__(self) -> None:
        self._bytes = 0

    def graph(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable]
    ) -> Hashable:
        seen: dict[Variable, Hashable] = {v: k for k, v in enumerate(inputs)}

        def place(variable: Variable) -> Hashable:
            if variable not in seen:
                seen[variable] = self._constant(variable)
            return seen[variable]

        steps: list[Hashable] = [tuple(map(_kind, inputs))]
        for node in toposort(outputs, blockers=inputs):
            used, made = map(place, node.inputs), map(_kind, node.outputs)
            steps.append((self._op(node.op), tuple(used), tuple(made)))
            seen.update((v, (len(steps), k)) for k, v in enumerate(node.outputs))
        return *steps, tuple(map(place, outputs))

    def _op(self, op: Op) -> Hashable:
        kind = type(op)
        if not kind.__module__.startswith(_PACKAGES) or kind.__name__ in _WRAPPERS:
            raise _NoKeyError
        inner = getattr(op, "scalar_op", None) or getattr(op, "core_op", None)
        if inner is not None:
            return op, self._op(inner)
        if isinstance(op, HasInnerGraph):
            # Its own hash is of the values that its constants once had.
            return op, self.graph(op.inner_inputs, op.inner_outputs)
        return op

    def _constant(self, variable: Variable) -> Hashable:
        if not isinstance(variable, Constant):
            raise _NoKeyError
        data = variable.data
        if data is None or isinstance(data, str | bool | int):
            return variable.type, data
        if not isinstance(data, np.ndarray | np.generic) or data.dtype.hasobject:
            raise _NoKeyError
        self._bytes += data.nbytes
        if self._bytes > MAX_CONSTANT_BYTES:
            raise _NoKeyError
        return variable.type, data.shape, sha256(data.tobytes()).digest()


def _kind(variable: Variable) -> Hashable:
    """Return a variable's type, and the marks on it that a rewrite may believe."""
    # Compiling marks a generator as used.
    marks = (item for item in vars(variable.tag).items() if item[0] != "used")
    return variable.type, *(
        (name, mark)
        for name, mark in marks
        if isinstance(mark, bool) or name == "declared_shape"
    )
