"""Kernels inside the functions that numba compiles."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any
from weakref import ref

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.registry import cpu_target
from numba.core.types.containers import StarArgTuple, Tuple
from numba.extending import intrinsic, typeof_impl
from pytensor.graph import Apply
from pytensor.link.numba.dispatch.basic import (
    get_numba_type,
    register_funcify_and_cache_key,
)

from rewrites.backends.numba import slots
from rewrites.backends.numba.compiled import CompiledKernel, Version
from rewrites.backends.numba.frame import WORD, Frame
from rewrites.kernels.codegen.kernel import ENTRY
from rewrites.kernels.op import Kernel

_SIGNATURE = ir.FunctionType(ir.IntType(32), [cgutils.voidptr_t])


@register_funcify_and_cache_key(Kernel)
def funcify_kernel(op: Kernel, node: Apply, **kwargs: Any) -> tuple[Any, str | None]:
    call = _Call(op.compiled)
    return call, call.cache_key()


class _Call:
    """What compiled code calls. The caller's globals hold it, and it holds the kernel."""

    VERSION = 4  # Of the code that `emit` and `Frame` write.
    # PyTensor silences numba's "Cannot cache" for functions whose name begins like this.
    __name__ = "numba_funcified_fgraph_kernel"

    def __init__(self, kernel: CompiledKernel):
        self.kernel, self.slot = kernel, slots.slot_of(kernel.usual)
        self.input_types, self.output_types = (
            [get_numba_type(v.type, layout="C") for v in variables]
            for variables in (kernel.fgraph.inputs, kernel.fgraph.outputs)
        )
        first, *others = self.output_types
        self.result_type = Tuple(self.output_types) if others else first
        self.intrinsic = _intrinsic(ref(self), self.result_type)

    def cache_key(self) -> str | None:
        """The slot is named after code and constants. numba adds the inputs' layouts."""
        if not slots.is_named_by_content(self.kernel.usual):
            return None
        parts = self.VERSION, self.slot.name, self.input_types, self.output_types
        return sha256(repr((*parts, self.kernel.usual.errors)).encode()).hexdigest()

    def emit(
        self, context: Any, builder: ir.IRBuilder, signature: Any, args: list
    ) -> ir.Value:
        given, keeps_layout = signature.args[0], self.kernel.keeps_layout
        wanted = list(map(_accepted, keeps_layout, given, self.input_types))
        version = self.kernel.version(
            "".join(getattr(t, "layout", "C") for t in wanted)
        )
        function, constants = self._addresses(context, builder, version)

        frame = Frame(context, builder, wanted + self.output_types)
        frame.put(constants)
        values = cgutils.unpack_tuple(builder, args[0])
        for argument in zip(values, given, wanted, strict=True):
            frame.put_input(*argument)
        pointer = builder.bitcast(frame.pointer, cgutils.voidptr_t)
        status = builder.call(function, [pointer])
        frame.release_copies()
        for code, (error, message) in enumerate(version.errors, start=1):
            failed = builder.icmp_signed("==", status, status.type(code))
            with builder.if_then(failed, likely=False):
                context.call_conv.return_user_exc(builder, error, (message,))

        outputs = [frame.take_output(type_) for type_ in self.output_types]
        if len(outputs) == 1:
            return outputs[0]
        return context.make_tuple(builder, self.result_type, outputs)

    def _addresses(
        self, context: Any, builder: ir.IRBuilder, version: Version
    ) -> tuple[ir.Value, ir.Value]:
        module, name = builder.module, self.slot.name
        slot = module.globals.get(name) or ir.GlobalVariable(module, WORD, name)
        code, constants = (builder.load(builder.gep(slot, [WORD(k)])) for k in (0, 1))
        if version is self.kernel.usual:
            return builder.inttoptr(code, _SIGNATURE.as_pointer()), constants
        # Layouts are not known in time to fill a slot for a caller that comes from disk.
        if not np.array_equal(version.constants, self.slot.constants):
            address = version.constants_address
            constants = context.add_dynamic_addr(builder, address, "constants")
        return _link(version, context, builder), constants


@typeof_impl.register(_Call)
def _type_of_call(call: _Call, context: Any) -> types.Type:
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(call.intrinsic)


def _intrinsic(call: Callable[[], Any], result_type: types.Type) -> Any:
    """numba keeps every intrinsic for good, so this one has only a weak reference."""

    @intrinsic
    def kernel(typingctx, *args):  # type: ignore[no-untyped-def]
        return result_type(StarArgTuple.from_types(args)), lambda *a: call().emit(*a)

    return kernel


def _accepted(keeps_layout: bool, given: Any, usual: Any) -> Any:
    """The type in which the kernel takes an input."""
    is_readable = isinstance(given, types.Array) and given.dtype == usual.dtype
    return given if keeps_layout and is_readable else usual


def _link(version: Version, context: Any, builder: ir.IRBuilder) -> ir.Value:
    """Make the code part of the function that numba is compiling."""
    name = f"shapeproof_code_{sha256(version.text.encode()).hexdigest()}"
    module = llvm.parse_assembly(version.text.replace(f"@{ENTRY}(", f"@{name}("))
    module.triple = builder.module.triple
    module.get_function(name).linkage = "weak_odr"
    context.active_code_library.add_llvm_module(module)
    return cgutils.get_or_insert_function(builder.module, _SIGNATURE, name)
