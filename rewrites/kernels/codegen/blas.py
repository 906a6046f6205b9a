"""Call BLAS and LAPACK, as SciPy exports them: every argument by reference."""

from rewrites.kernels.codegen.builder import I8, I32, VOID, Type, Value
from rewrites.kernels.codegen.evaluator import FOREIGN_PREFIX, Evaluator
from rewrites.kernels.ir.calls import Argument, Call, Pointer


def emit_call(ev: Evaluator, call: Call) -> None:
    fn = ev.fn

    def reference(argument: Argument) -> Value:
        if isinstance(argument, str):
            return fn.variable(I8.constant(ord(argument)))
        if isinstance(argument, Pointer):
            start, dtype = ev.values[argument.buffer], argument.buffer.dtype
            return fn.offset(start, Type.of(dtype), ev.scalar(argument.offset))
        value = ev.scalar(argument)
        return fn.variable(
            value if argument.is_float else fn.convert("trunc", value, I32)
        )

    fn.module.foreign[call.symbol] = len(call.arguments)
    fn.call(VOID, FOREIGN_PREFIX + call.symbol, *map(reference, call.arguments))
