"""Kernels in PyTensor's numba backend."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

from llvmlite import ir
from numba.core import cgutils
from numba.core.types.containers import StarArgTuple, Tuple
from numba.extending import intrinsic
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import (
    get_numba_type,
    register_funcify_and_cache_key,
)

from rewrites.kernels import frame, machine
from rewrites.kernels.codegen.kernel import emit_kernel
from rewrites.kernels.lowering import lower_program
from rewrites.kernels.op import Kernel
from rewrites.kernels.regions import is_large

# Copying an input in Fortran order costs less than compiling for it, up to this size.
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
    VERSION = 2  # Of the code that `emit` and `frame` write.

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
        given, wanted = signature.args[0], list(self.input_types)
        source, symbol = self.source, self.symbol
        if in_fortran_order := {
            i
            for i, var in enumerate(self.node.inputs)
            if getattr(given[i], "layout", None) == "F"
            and given[i].dtype == wanted[i].dtype
            and is_large(var, MAX_REORDERED)
        }:
            # Layouts are not known in time to load a symbol for a cached caller.
            program = lower_program(self.node.op.fgraph, in_fortran_order)
            source = emit_kernel(program, machine.vector_lanes())
            symbol = machine.link(source, context, builder)
            for i in in_fortran_order:
                wanted[i] = given[i]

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
