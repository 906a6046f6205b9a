"""Variables and ops in the words of the user who wrote them."""

import functools
import os
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytensor
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable, ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.scalar import Cast
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import Shape, Shape_i, SpecifyShape
from pytensor.tensor.subtensor import (
    AdvancedSubtensor,
    Subtensor,
    unflatten_index_variables,
)

#: How many ancestors are searched for a name or a source line.
_SEARCH_LIMIT = 40
_INFIX = {
    "Add": "+",
    "Sub": "-",
    "Mul": "*",
    "TrueDiv": "/",
    "IntDiv": "//",
    "Mod": "%",
    "Pow": "**",
    "LT": "<",
    "LE": "<=",
    "GT": ">",
    "GE": ">=",
    "Dot": "@",
}
_UNSEEN = (
    CheckAndRaise,
    ScalarFromTensor,
    SpecifyShape,
    TensorFromScalar,
    TypeCastingOp,
)
_LIBRARY_FOLDERS = tuple(
    os.path.join(Path(beside).parents[1], name, "")
    for beside, names in [
        (pytensor.__file__, ["pytensor", "pymc", "nutpie", "bambi"]),
        (__file__, ["rewrites", "shape_infer"]),
    ]
    for name in names
)
_LIBRARY_FILES = (*_LIBRARY_FOLDERS, functools.__file__)


def op_name(node: Apply) -> str:
    """Return the op's short name, such as ``Add`` or ``Dot``."""
    op = node.op
    if isinstance(op, Elemwise):
        op = op.scalar_op
    elif isinstance(op, Blockwise):
        op = op.core_op
    elif isinstance(op, DimShuffle) and op.is_transpose:
        return "Transpose"
    return type(op).__name__


def describe(variable: Variable, depth: int = 2) -> str:
    """Return the variable's name, or a short expression in the names behind it."""
    variable, _ = as_written(variable)
    if variable.name:
        return variable.name
    if isinstance(variable, Constant):
        data = variable.data
        if isinstance(data, np.ndarray) and data.size > 6:
            return f"<constant of shape {data.shape}>"
        return str(data.tolist() if isinstance(data, np.ndarray) else data)
    node = variable.owner
    if node is None:
        return f"<{variable.type}>"
    if depth == 0:
        named = (v.name for v in islice(ancestors([variable]), _SEARCH_LIMIT) if v.name)
        return f"{op_name(node)}(..{', '.join(islice(named, 3))}..)"
    return _expression(node, [describe(v, depth - 1) for v in node.inputs[:8]])


def definition(variable: Variable) -> str:
    """Return the expression behind a named variable, or its distribution."""
    node = variable.owner
    if node is None:
        return describe(variable)
    if isinstance(node.op, _UNSEEN):
        return describe(node.inputs[0], depth=4)
    if not isinstance(node.op, RNGConsumerOp):
        return _expression(node, [describe(v, depth=3) for v in node.inputs[:8]])
    try:
        parameters = node.op.dist_params(node)
    except (AttributeError, ValueError):
        parameters = node.inputs  # It has no signature that tells them from the rest.
    parts = [describe(v, depth=4) for v in parameters if hasattr(v.type, "shape")]
    return f"{op_name(node).removesuffix('RV')}({', '.join(parts)})"


def _expression(node: Apply, parts: list[str]) -> str:
    op, name = node.op, op_name(node)
    if name in _INFIX and isinstance(op, Elemwise | Blockwise | Dot):
        return f"({f' {_INFIX[name]} '.join(parts)})"
    if isinstance(op, Shape | Shape_i):
        return f"{parts[0]}.shape" + (f"[{op.i}]" if isinstance(op, Shape_i) else "")
    if isinstance(op, Subtensor | AdvancedSubtensor) and parts[op.n_index_vars :]:
        index = [
            f"{i.start or ''}:{i.stop or ''}{f':{i.step}' if i.step else ''}"
            if isinstance(i, slice)
            else i
            for i in unflatten_index_variables(parts[1:], op.idx_list)
        ]
        return f"{parts[0]}[{', '.join(index)}]"
    return f"{name}({', '.join(parts[:3])}{', ..' * (len(parts) > 3)})"


def as_written(variable: Variable, axis: int | None = None) -> tuple[Variable, int]:
    """Look behind the ops that PyTensor inserts unasked, and follow an axis there."""
    position = axis or 0
    while not variable.name and (node := variable.owner):
        op = node.op
        if getattr(op, "passes_inputs_on", False):
            variable = node.inputs[variable.index]
            continue
        if isinstance(op, DimShuffle) and not op.is_transpose:
            if axis is not None:
                if op.new_order[position] == "x":
                    break
                position = op.new_order[position]
        elif not (
            isinstance(op, _UNSEEN)
            or (isinstance(op, Elemwise) and isinstance(op.scalar_op, Cast))
        ):
            break
        variable = node.inputs[0]
    return variable, position


def located(text: str, variable: Variable) -> str:
    """Return a message, and below it the user's line that made the variable."""
    line = source_line(variable)
    return f"{text}\n  {line}" if line else text


def source_line(variable: Variable) -> str:
    """Return the user's line that made the variable, or else its nearest ancestor."""
    candidates, indirect = [variable], ""
    for candidate in candidates:
        for trace in getattr(candidate.tag, "trace", ()):
            frames = [f for f in trace if not str(f[0]).startswith(_LIBRARY_FILES)]
            if not frames:
                continue
            file, number, _, text = frames[-1]
            line = f"{_file_name(file)}, line {number}" + (f": {text}" if text else "")
            # A line that merely called a library says less than one that built the op.
            if frames[-1] == trace[-1] and candidate.owner:
                return line
            indirect = indirect or line
        if candidate.owner and len(candidates) < _SEARCH_LIMIT:
            candidates += candidate.owner.inputs
    return indirect


def _file_name(file: str) -> str:
    """Name a notebook's cell as its tracebacks do, not by its temporary file."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(file)
    return " ".join(cell) if cell else f'File "{file}"'
