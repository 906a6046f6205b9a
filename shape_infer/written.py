"""What the user wrote, behind the ops and parameters that PyTensor and PyMC put there."""

from typing import NamedTuple

import numpy as np
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import ScalarFromTensor, TensorFromScalar
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RNGConsumerOp
from pytensor.tensor.shape import SpecifyShape

from shape_infer.facts.traits import Trait, traits_of

UNSEEN = (
    CheckAndRaise,
    ScalarFromTensor,
    SpecifyShape,
    TensorFromScalar,
    TypeCastingOp,
)
#: PyMC's names for the distributions whose ops are called otherwise.
_DISTRIBUTIONS = {
    "AutoRegressive": "AR",
    "InvGamma": "InverseGamma",
    "NegBinomial": "NegativeBinomial",
    "WeibullBeta": "Weibull",
}


class Call(NamedTuple):
    """A distribution and its arguments. A list stands for a list of distributions."""

    name: str
    arguments: list[Variable | list[Variable]]
    keywords: dict[str, Variable]


def class_name(node: Apply) -> str:
    """Return the class of the op, or of the op that it applies to each entry or item."""
    op = node.op
    if isinstance(op, Elemwise):
        op = op.scalar_op
    elif isinstance(op, Blockwise):
        op = op.core_op
    elif isinstance(op, DimShuffle) and op.is_transpose:
        return "Transpose"
    return type(op).__name__


def is_draw(variable: Variable) -> bool:
    return isinstance(variable.owner_op, RNGConsumerOp)


def as_written(variable: Variable, axis: int | None = None) -> tuple[Variable, int]:
    """Look behind the ops that PyTensor inserts unasked, and follow an axis there."""
    position = axis or 0
    while not variable.name and (node := variable.owner):
        op = node.op
        if Trait.PASSES_ON | Trait.WAITS in traits_of(op):
            variable = node.inputs[variable.index]
            continue
        if isinstance(op, DimShuffle) and not op.is_transpose:
            if axis is not None:
                if op.new_order[position] == "x":
                    break
                position = op.new_order[position]
        elif not (isinstance(op, UNSEEN) or class_name(node) == "Cast"):
            break
        variable = node.inputs[0]
    return variable, position


def operands(variable: Variable, *path: str | int) -> list[Variable]:
    """Return the inputs of an unnamed op, or nothing if the graph has another form.

    ``operands(x, "Exp", 0, "Add")`` gives ``[a, b]`` for ``exp(a + b)``.
    """
    inputs = [variable]
    for position, name in zip((0, *path[1::2]), path[::2], strict=True):
        if int(position) >= len(inputs):
            return []
        variable = as_written(inputs[int(position)])[0]
        if variable.name or not variable.owner or class_name(variable.owner) != name:
            return []
        inputs = variable.owner.inputs
    return inputs


def is_number(variable: Variable, *numbers: float) -> bool:
    constant = as_written(variable)[0]
    return (
        isinstance(constant, Constant)
        and np.size(constant.data) == 1
        and np.ravel(constant.data)[0] in numbers
    )


def distribution_name(node: Apply) -> str:
    name = class_name(node).removesuffix("RV").removeprefix("_")
    is_custom = name.startswith(("CustomDist_", "Simulator_"))
    return name.partition("_")[0] if is_custom else _DISTRIBUTIONS.get(name, name)


def parameters_of(node: Apply) -> list[Variable]:
    try:
        parameters = node.op.dist_params(node)
    except (AttributeError, ValueError):
        parameters = node.inputs  # It has no signature that tells them from the rest.
    return [v for v in parameters if hasattr(v.type, "shape")]


def distribution(node: Apply) -> Call:
    """Return the call that made a random variable, as far as its graph tells."""
    name, given = distribution_name(node), parameters_of(node)
    match name, given:
        case "Gamma", [alpha, scale]:
            mu = operands(alpha, "Mul", 0, "TrueDiv", 0, "Pow")
            if mu and (sigma := operands(alpha, "Mul", 1, "Sign")):
                return Call(name, [], {"mu": mu[0], "sigma": sigma[0]})
            return _with_rate(name, [alpha], scale)
        case "Exponential", [scale]:
            return _with_rate(name, [], scale)
        case "NegativeBinomial", [n, p]:
            if mu := operands(p, "Sigmoid", 0, "Sub", 1, "Log"):
                return Call(name, [], {"mu": mu[0], "alpha": n})
            return Call(name, [], {"n": n, "p": p})
        case "HalfNormal", [loc, sigma] if is_number(loc, 0):
            given = [sigma]
        case "MvNormal" | "MvStudentT", [*others, cov]:
            factors = operands(cov, "Dot")
            if factors and operands(factors[1], "Transpose") == factors[:1]:
                return Call(name, [*others], {"chol": factors[0]})
        case "ZeroSumNormal" | "AR", [*others, _]:
            given = others  # The last is a length.
        case "RandomWalk", [start, step, _] if _is_normal(step):
            steps = parameters_of(step.owner)
            return Call("GaussianRandomWalk", [*steps], {"init_dist": start})
        case "RandomWalk", [start, step, _]:
            return Call(name, [], {"innovation_dist": step, "init_dist": start})
        case "Truncated", _:
            base = node.op.base_rv_op.make_node(*node.inputs[:-2]).default_output()
            return _bounded(name, [base], *node.inputs[-2:])
        case "Censored" | "TruncatedNormal", [*others, lower, upper]:
            return _bounded(name, others, lower, upper)
        case "Mixture" | "Hurdle", [weights, *components]:
            return _mixture(name, weights, components)
        case "Categorical", [p] if call := _ordered(p):
            return call
    tau = operands(given[-1], "Mul", 0, "Pow", 0, "Abs") if given else []
    if tau and operands(given[-1], "Mul", 1, "Sign") == tau:
        return Call(name, [*given[:-1]], {"tau": tau[0]})
    return Call(name, [*given], {})


def _is_normal(variable: Variable) -> bool:
    return is_draw(variable) and distribution_name(variable.owner) == "Normal"


def _with_rate(name: str, others: list[Variable], scale: Variable) -> Call:
    if rate := operands(scale, "Reciprocal"):
        return Call(name, [*others, *rate], {})
    return Call(name, [*others], {"scale": scale})


def _bounded(
    name: str, others: list[Variable], lower: Variable, upper: Variable
) -> Call:
    bounds = {"lower": lower, "upper": upper}.items()
    finite = {key: v for key, v in bounds if not is_number(v, -np.inf, np.inf)}
    return Call(name, [*others], finite)


def _mixture(name: str, weights: Variable, components: list[Variable]) -> Call:
    first, last = components[0], components[-1]
    if len(components) == 1:
        if _is_normal(first):
            return Call("NormalMixture", [weights, *parameters_of(first.owner)], {})
        return Call(name, [weights, first], {})
    pair = operands(weights, "MakeVector") or operands(weights, "Join")
    zero = operands(first, "DiracDeltaRV")
    if len(pair) == 2 and zero and is_number(zero[-1], 0) and is_draw(last):
        psi = as_written(pair[1])[0]
        if psi in (as_written(v)[0] for v in operands(pair[0], "Sub")[1:]):
            inner = distribution(last.owner)
            if name == "Hurdle" and inner.name == "Truncated":
                inner = distribution(inner.arguments[0].owner)  # type: ignore[union-attr]
            prefix = "Hurdle" if name == "Hurdle" else "ZeroInflated"
            return Call(prefix + inner.name, [psi, *inner.arguments], inner.keywords)
    return Call(name, [weights, components], {})


def _ordered(p: Variable) -> Call | None:
    if p.name and isinstance(p.owner_op, TypeCastingOp):
        p = p.owner.inputs[0]
    if pair := operands(p, "Sub", 0, "Subtensor", 0, "Join", 1, "Sigmoid", 0, "Sub"):
        return Call("OrderedLogistic", [*pair[::-1]], {})
    # The first category's probability is the normal's tail beyond eta - cutpoints[0].
    pending = operands(p, "Exp", 0, "Join")[:1]
    for variable in pending:
        ratio = operands(variable, "TrueDiv")
        if ratio and (pair := operands(ratio[0], "Sub", 0, "Subtensor", 0, "Sub")):
            sigma = {} if is_number(ratio[1], 1) else {"sigma": ratio[1]}
            return Call("OrderedProbit", [*pair], sigma)
        if variable.owner and len(pending) < 40:
            pending += variable.owner.inputs
    return None
