"""Kernels in PyTensor's numba backend."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import StarArgTuple, Tuple
from numba.extending import intrinsic
from pytensor.graph import Apply, Variable
from pytensor.link.numba.dispatch.basic import (
    get_numba_type,
    register_funcify_and_cache_key,
)

from rewrites.backends.numba import frame, machine
from rewrites.kernels.codegen.kernel import emit_kernel
from rewrites.kernels.lowering import lower_program
from rewrites.kernels.op import Kernel
from rewrites.kernels.regions import is_large

# Up to this size, an input that is not in C order is copied rather than compiled for.
MAX_REORDERED = 2**14


@register_funcify_and_cache_key(Kernel)
def funcify_kernel(
    op: Kernel, node: Apply, **kwargs: Any
) -> tuple[Callable, str | None]:
    call = _Call(node)

    @intrinsic
    def kernel(typingctx, *args):  # type: ignore[no-untyped-def]
        return call.result_type(StarArgTuple.from_types(args)), call.emit

    return kernel, call.cache_key()


class _Call:
    VERSION = 3  # Of the code that `emit` and `frame` write.

    def __init__(self, node: Apply):
        self.node = node
        self.source = emit_kernel(node.op.program, machine.vector_lanes())
        self.symbol = machine.load(self.source)
        self.input_types = [get_numba_type(v.type, layout="C") for v in node.inputs]
        self.output_types = [get_numba_type(v.type, layout="C") for v in node.outputs]
        first, *others = self.output_types
        self.result_type = Tuple(self.output_types) if others else first
        self.constants = frame.Constants()

    def cache_key(self) -> str | None:
        """The symbol is a hash of the kernel's code. numba adds the inputs' layouts."""
        if not frame.can_embed(self.source.constants):
            return None
        parts = self.VERSION, self.symbol, self.input_types, self.output_types
        text = repr((*parts, self.source.errors))
        return sha256(text.encode() + self.source.constants).hexdigest()

    def emit(
        self, context: Any, builder: ir.IRBuilder, signature: Any, args: list
    ) -> ir.Value:
        given = signature.args[0]
        wanted = list(map(_accepted, self.node.inputs, given, self.input_types))
        layouts = [getattr(type_, "layout", "C") for type_ in wanted]
        source, symbol = self.source, self.symbol
        if set(layouts) - {"C"}:
            # Layouts are not known in time to load a symbol for a cached caller.
            program = lower_program(self.node.op.fgraph, layouts)
            source = emit_kernel(program, machine.vector_lanes())
            symbol = machine.link(source, context, builder)

        words = frame.Frame(context, builder, wanted + self.output_types)
        words.put(self.constants.address(context, builder, source.constants))
        values = cgutils.unpack_tuple(builder, args[0])
        for argument in zip(values, given, wanted, strict=True):
            words.put_input(*argument)
        status = machine.call(builder, symbol, words.pointer)
        words.release_copies()
        for code, (error, message) in enumerate(source.errors, start=1):
            failed = builder.icmp_signed("==", status, status.type(code))
            with builder.if_then(failed, likely=False):
                context.call_conv.return_user_exc(builder, error, (message,))

        outputs = [words.take_output(type_) for type_ in self.output_types]
        if len(outputs) == 1:
            return outputs[0]
        return context.make_tuple(builder, self.result_type, outputs)


def _accepted(var: Variable, given: Any, usual: Any) -> Any:
    """The type in which the kernel takes an input. A large one keeps its layout."""
    is_readable = isinstance(given, types.Array) and given.aligned
    if is_readable and is_large(var, MAX_REORDERED) and given.dtype == usual.dtype:
        return given
    return usual
