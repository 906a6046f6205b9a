"""Instructions for the pure operations, on scalars and vectors alike. No fast-math."""

import numpy as np

from rewrites.kernels.codegen.builder import I64, Function, Type, Value

# The opcodes for floats, signed integers and unsigned integers.
_OPCODES = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
} | {op: (op, op, op) for op in ("and", "or", "xor", "shl", "ashr")}
_REDUCTIONS = {
    "add": ("fadd", "add", "add"),
    "mul": ("fmul", "mul", "mul"),
    "max": ("fmaximum", "smax", "umax"),
    "min": ("fminimum", "smin", "umin"),
} | {op: (op, op, op) for op in ("and", "or", "xor")}


def _family(dtype: str) -> int:
    return {"f": 0, "i": 1}.get(dtype[0], 2)


def _for_bool(op: str, dtype: str) -> str:
    return "or" if dtype == "bool" and op == "add" else op


def operate(fn: Function, op: str, dtype: str, *args: Value) -> Value:
    """Apply an operation to operands of the given type."""
    op = _for_bool(op, dtype)
    if op in _OPCODES:
        return fn.binary(_OPCODES[op][_family(dtype)], *args)
    if op == "select":
        return fn.select(*args)
    if op == "neg":
        return fn.let(args[0].type, f"fneg {args[0]}")
    if op in ("max", "min"):
        a, b = args
        takes_b = operate(fn, "lt", dtype, *((a, b) if op == "max" else (b, a)))
        if dtype.startswith("float"):
            takes_b = fn.binary("or", takes_b, fn.binary("fcmp uno", b, b))
        return fn.select(takes_b, b, a)
    return fn.call(args[0].type, f"llvm.{op}.{args[0].type.suffix}", *args)


def across_lanes(fn: Function, op: str, dtype: str, vector: Value) -> Value:
    """Combine the lanes of a vector, in any order."""
    kind = _REDUCTIONS[_for_bool(op, dtype)][_family(dtype)]
    name, scalar = f"llvm.vector.reduce.{kind}.{vector.type.suffix}", vector.type.scalar
    if kind in ("fadd", "fmul"):
        start = scalar.constant(-0.0 if kind == "fadd" else 1.0)
        return fn.call(scalar, name, start, vector, flags="reassoc")
    return fn.call(scalar, name, vector)


def convert(fn: Function, x: Value, source: str, target: str) -> Value:
    """Cast as C does, to any type but bool."""
    old, new = np.dtype(source), np.dtype(target)
    type_, widens = Type.of(target), new.itemsize > old.itemsize or source == "bool"
    if new.kind == "f":
        between_floats = "fpext" if widens else "fptrunc"
        return fn.convert(
            {"f": between_floats, "i": "sitofp"}.get(old.kind, "uitofp"), x, type_
        )
    if old.kind == "f":
        whole = fn.convert("fptoui" if target == "uint64" else "fptosi", x, I64)
        # Out of range the value is arbitrary. Unless frozen, so is all that uses it.
        return convert(fn, fn.let(whole.type, f"freeze {whole}"), "int64", target)
    if widens:
        return fn.convert("sext" if old.kind == "i" else "zext", x, type_)
    return x if new.itemsize == old.itemsize else fn.convert("trunc", x, type_)
