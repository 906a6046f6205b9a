"""PyTensor's scalar ops as functions of expressions."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import pytensor.scalar as ps
from pytensor.graph import Variable
from pytensor.graph.fg import AbstractFunctionGraph

from rewrites.kernels.ir import maths
from rewrites.kernels.ir.expr import (
    Expr,
    cast,
    divide_floor,
    literal,
    maximum,
    minimum,
    select,
    unary,
)
from rewrites.kernels.ir.maths import DOUBLE, foreign
from rewrites.kernels.lowering.context import DTYPES, UnsupportedError

type Function = Callable[..., Expr]


def _sign(x: Expr) -> Expr:
    return select(x > 0, 1, select(x < 0, -1, abs(x)))


def _absolute(x: Expr) -> Expr:
    return x if x.dtype.startswith(("uint", "bool")) else abs(x)


def _rounding(op: str) -> Function:
    return lambda x: unary(op, x) if x.is_float else x


# These take their operands in the type of their result. The kinds of result are
# NumPy's: bool, signed, unsigned, float.
_ARITHMETIC: dict[type, tuple[str, Function]] = {
    ps.Add: ("biuf", lambda *terms: reduce(operator.add, terms)),
    ps.Mul: ("biuf", lambda *factors: reduce(operator.mul, factors)),
    ps.Sub: ("iuf", operator.sub),
    ps.Neg: ("iuf", operator.neg),
    ps.TrueDiv: ("f", operator.truediv),
    ps.Reciprocal: ("f", lambda x: 1 / x),
    ps.IntDiv: ("iu", lambda x, y: divide_floor(x, y)[0]),
    ps.Mod: ("iu", lambda x, y: divide_floor(x, y)[1]),
    ps.Sqr: ("biuf", lambda x: x * x),
    ps.Sqrt: ("f", partial(unary, "sqrt")),
    ps.Abs: ("biuf", _absolute),
    ps.Sign: ("if", _sign),
    ps.Maximum: ("biuf", maximum),
    ps.Minimum: ("biuf", minimum),
    ps.Clip: (
        "biuf",
        lambda x, low, high: select(x < low, low, select(x > high, high, x)),
    ),
    ps.AND: ("biu", operator.and_),
    ps.OR: ("biu", operator.or_),
    ps.XOR: ("biu", operator.xor),
    ps.Invert: ("biu", operator.invert),
    ps.Floor: ("iuf", _rounding("floor")),
    ps.Ceil: ("iuf", _rounding("ceil")),
    ps.Trunc: ("iuf", _rounding("trunc")),
    ps.RoundHalfToEven: ("iuf", _rounding("rint")),
    ps.RoundHalfAwayFromZero: ("iuf", _rounding("round")),
    ps.Cast: ("biuf", lambda x: x),
    ps.Identity: ("biuf", lambda x: x),
    ps.Second: ("biuf", lambda _, y: y),
}

# These take their operands in a common type.
_COMPARISONS: dict[type, Function] = {
    ps.LT: operator.lt,
    ps.LE: operator.le,
    ps.GT: operator.gt,
    ps.GE: operator.ge,
    ps.EQ: Expr.eq,
    ps.NEQ: lambda x, y: ~x.eq(y),
    ps.IsNan: lambda x: ~x.eq(x),
    ps.IsInf: lambda x: abs(cast(x, DOUBLE)).eq(math.inf),
}

_C_NAMES = {
    ps.Tan: "tan",
    ps.ArcSin: "asin",
    ps.ArcCos: "acos",
    ps.ArcTan: "atan",
    ps.ArcTan2: "atan2",
    ps.Sinh: "sinh",
    ps.Cosh: "cosh",
    ps.ArcSinh: "asinh",
    ps.ArcCosh: "acosh",
    ps.ArcTanh: "atanh",
    ps.Exp2: "exp2",
    ps.Log2: "log2",
    ps.Log10: "log10",
}
_FROM_SCIPY = (
    *(ps.Erfinv, ps.Erfcinv, ps.NdtriExp, ps.Owens_t, ps.Gamma),
    *(ps.GammaIncInv, ps.GammaIncCInv),
    *(ps.BetaIncInv, ps.Hyp2F1),
    *(ps.I0, ps.I1, ps.J0, ps.J1, ps.Jv, ps.Ive, ps.Kve),
)

# These are computed in float64, and rounded to the type of their result.
_TRANSCENDENTAL: dict[type, Function] = {
    ps.Exp: maths.exp,
    ps.Expm1: maths.expm1,
    ps.Log: maths.log,
    ps.Log1p: maths.log1p,
    ps.Log1mexp: maths.log1mexp,
    ps.Sigmoid: maths.sigmoid,
    ps.Softplus: maths.softplus,
    ps.Tanh: maths.tanh,
    ps.Sin: maths.sin,
    ps.Cos: maths.cos,
    ps.Erf: maths.erf,
    ps.Erfc: maths.erfc,
    ps.Erfcx: maths.erfcx,
    ps.Pow: maths.power,
    ps.GammaLn: maths.gammaln,
    ps.Psi: maths.digamma,
    ps.GammaInc: partial(maths.incomplete, "scipy.special.gammainc", 0.0),
    ps.GammaIncC: partial(maths.incomplete, "scipy.special.gammaincc", 1.0),
    ps.BetaInc: partial(maths.incomplete, "scipy.special.betainc", 0.0),
    **{op: partial(foreign, name) for op, name in _C_NAMES.items()},
    **{op: partial(foreign, op.nfunc_spec[0]) for op in _FROM_SCIPY},
}


def scalar_function(op: ps.ScalarOp, input_dtypes: list[str], dtype: str) -> Function:
    """The op on expressions of the given types, with a result of `dtype`."""
    kind, op_type = np.dtype(dtype).kind, type(op)
    common = np.result_type(*input_dtypes)
    if op_type is ps.Composite and op.nout == 1:
        return _composite(op.fgraph)
    if op_type is ps.Switch:
        return lambda c, a, b: select(cast(c, "bool"), cast(a, dtype), cast(b, dtype))
    if op_type in _ARITHMETIC and kind in _ARITHMETIC[op_type][0]:
        # The result of a clip has the type of x, which may not hold the bounds.
        working = common.name if op_type is ps.Clip else dtype
        function = _ARITHMETIC[op_type][1]
    elif op_type in _COMPARISONS and not _mixes_signs(input_dtypes):
        working, function = common.name, _COMPARISONS[op_type]
    elif op_type in _TRANSCENDENTAL and kind == "f":
        working, function = DOUBLE, _TRANSCENDENTAL[op_type]
    else:
        raise UnsupportedError(op)
    return lambda *args: cast(function(*(cast(x, working) for x in args)), dtype)


def _composite(fgraph: AbstractFunctionGraph) -> Function:
    """PyTensor writes a whole power as a composite of squares, before any fusion."""
    functions = {}
    for node in fgraph.toposort():
        *inputs, output = dtypes = [v.type.dtype for v in (*node.inputs, *node.outputs)]
        if not DTYPES.issuperset(dtypes):
            raise UnsupportedError(node)
        functions[node] = scalar_function(node.op, inputs, output)

    def evaluate(*args: Expr) -> Expr:
        values = dict(zip(fgraph.inputs, args, strict=True))

        def value(var: Variable) -> Expr:
            return values[var] if var in values else literal(var.data, var.type.dtype)

        for node, function in functions.items():
            values[node.outputs[0]] = function(*map(value, node.inputs))
        return value(fgraph.outputs[0])

    return evaluate


def _mixes_signs(dtypes: list[str]) -> bool:
    """No type holds both uint64 and a signed integer exactly."""
    return "uint64" in dtypes and any(dtype.startswith("int") for dtype in dtypes)
