"""Variables and ops in the words of the user who wrote them."""

from itertools import islice

import numpy as np
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import walk
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.subtensor import unflatten_index_variables

from shape_infer.written import (
    UNSEEN,
    as_written,
    class_name,
    distribution,
    distribution_name,
    is_draw,
    is_number,
    operands,
)

#: A definition is cut to fewer levels until it has no more characters than this.
MAX_DEFINITION = 110
MAX_BRIEF = 48
#: How many ancestors are searched for a name.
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
#: What users call the ops whose classes they never meet.
_PLAIN_NAMES = {
    "AdvancedSubtensor": "Indexing",
    "Subtensor": "Indexing",
    "Alloc": "Broadcast",
    "AllocDiag": "Diag",
    "AllocEmpty": "Empty",
    "ExtractDiag": "Diagonal",
    "MakeVector": "Stack",
    "Second": "Broadcast",
}


def op_name(node: Apply) -> str:
    """Return the op's short name, such as ``Add``, ``Indexing`` or ``Normal``."""
    name = class_name(node)
    if isinstance(node.op, RNGConsumerOp):
        return distribution_name(node)
    if name in ("IncSubtensor", "AdvancedIncSubtensor"):
        op = getattr(node.op, "core_op", node.op)
        return "set_subtensor" if op.set_instead_of_inc else "inc_subtensor"
    return _PLAIN_NAMES.get(name, name)


def describe(variable: Variable, depth: int = 2) -> str:
    """Return the variable's name, or a short expression in the names behind it."""
    variable, _ = as_written(variable)
    if isinstance(variable, Constant) and variable.data is None:
        return "None"
    if variable.name:
        return variable.name
    if isinstance(variable, Constant):
        data = variable.data
        if not isinstance(data, np.ndarray):
            return str(data)
        if data.size > 6:
            return f"<constant of shape {data.shape}>"
        return number(data)
    if variable.owner is None:
        return f"<{variable.type}>" if hasattr(variable.type, "shape") else "rng"
    return _expression(variable.owner, depth)


def brief(variable: Variable) -> str:
    """Return a name, a whole short expression, or else the op and the names behind it."""
    text = describe(variable, depth=3)
    node = as_written(variable)[0].owner
    if node is None or (
        len(text) <= MAX_BRIEF and ".." not in text and "<constant" not in text
    ):
        return text
    names = names_behind(variable)
    listed = ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
    return f"{op_name(node)} of {listed or 'constants'}"


def number(value: np.ndarray | np.generic) -> str:
    """Return a number, or nested lists of a few, in no more digits than tell it."""
    if value.ndim:
        return f"[{', '.join(map(number, value))}]"  # type: ignore[arg-type]
    if value.dtype.kind != "f":
        return str(value.item())
    # Rounding must not hide that 2.9999999 is no whole number.
    short = float(f"{value.item():.6g}")
    return str(value[()]) if short.is_integer() else str(short)


def names_behind(variable: Variable) -> list[str]:
    """Return the names of the nearest named variables that this one is made of."""

    def inputs(v: Variable) -> list[Variable]:
        return v.owner.inputs if v.owner and (v is variable or not v.name) else []

    near = islice(walk([variable], inputs), 1, _SEARCH_LIMIT)
    return list(dict.fromkeys(v.name for v in near if v.name and hasattr(v, "ndim")))


def definition(variable: Variable) -> str:
    """Return the expression behind a named variable, or its distribution."""
    node = variable.owner
    if node is None:
        return describe(variable)
    for depth in range(5, -1, -1):
        if isinstance(node.op, UNSEEN):
            text = describe(node.inputs[0], depth)
        else:
            text = _expression(node, depth)
        if len(text) <= MAX_DEFINITION:
            break
    return text


def _expression(node: Apply, depth: int) -> str:
    name, inputs = class_name(node), node.inputs
    if _unpacks_factor(node):
        return f"expand_packed_triangular({describe(inputs[1], 0)})"
    if name in ("Alloc", "Second") and is_number(
        value := inputs[name == "Second"], 0, 1
    ):
        return "ones(..)" if is_number(value, 1) else "zeros(..)"
    if (
        name == "Transpose"
        and inputs[0].type.ndim == 2
        and not operands(inputs[0], name)
    ):
        return f"{describe(inputs[0], depth)}.T"
    if depth == 0:
        names = ", ".join(names_behind(node.outputs[-1])[:3])
        return f"{op_name(node)}(..{names}..)" if names else f"{op_name(node)}(..)"
    if isinstance(node.op, RNGConsumerOp):
        return _call(node, depth - 1)
    if name in ("Alloc", "Second"):
        return describe(value, depth - 1)
    if name in ("Subtensor", "AdvancedSubtensor") and not as_written(inputs[0])[0].ndim:
        return describe(inputs[0], depth - 1)  # A scalar that was given axes.
    parts = [describe(v, depth - 1) for v in inputs[:8]]
    if name in _INFIX:
        return f"({f' {_INFIX[name]} '.join(parts)})"
    match name:
        case "Neg":
            return f"-{parts[0]}"
        case "Shape" | "Shape_i":
            return f"{parts[0]}.shape" + (f"[{node.op.i}]" if name == "Shape_i" else "")
        case "MakeVector":
            return f"[{', '.join(parts[:4])}{', ..' * (len(parts) > 4)}]"
        case "Subtensor" | "AdvancedSubtensor" if _has_index(node, parts[1:]):
            return f"{parts[0]}[{_index(node, parts[1:])}]"
        case "IncSubtensor" | "AdvancedIncSubtensor" if _has_index(node, parts[2:]):
            verb = "set" if node.op.set_instead_of_inc else "inc"
            return f"{parts[0]}[{_index(node, parts[2:])}].{verb}({parts[1]})"
    return f"{op_name(node)}({', '.join(parts[:3])}{', ..' * (len(parts) > 3)})"


def _has_index(node: Apply, parts: list[str]) -> bool:
    return getattr(node.op, "n_index_vars", None) == len(parts)


def _index(node: Apply, parts: list[str]) -> str:
    return ", ".join(
        f"{i.start or ''}:{i.stop or ''}{f':{i.step}' if i.step else ''}"
        if isinstance(i, slice)
        else i
        for i in unflatten_index_variables(parts, node.op.idx_list)
    )


def _unpacks_factor(node: Apply) -> bool:
    """Say whether this is how `LKJCholeskyCov` makes a matrix of its vector."""
    if class_name(node) != "AdvancedIncSubtensor":
        return False
    matrix, vector = node.inputs[:2]
    is_factor = is_draw(vector) and "Cholesky" in class_name(vector.owner)
    return is_factor and bool(operands(matrix, "Alloc"))


def _call(node: Apply, depth: int) -> str:
    call = distribution(node)
    parts = [
        f"[{', '.join(describe(v, depth) for v in each)}]"
        if isinstance(each, list)
        else describe(each, depth)
        for each in call.arguments
    ]
    parts += [f"{key}={describe(v, depth)}" for key, v in call.keywords.items()]
    return f"{call.name}({', '.join(parts)})"
