"""Call a kernel from numba: fill its frame, and wrap what it returns as arrays."""

from collections.abc import Callable, Iterator
from hashlib import sha256
from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.containers import Tuple
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from pytensor.graph import Apply, Variable
from pytensor.link.numba.dispatch.basic import (
    get_numba_type,
    register_funcify_and_cache_key,
)

from rewrites.kernels import machine
from rewrites.kernels.codegen.kernel import ALIGNMENT, Source, emit_kernel
from rewrites.kernels.op import Kernel

# More constants than this are not copied into the caller's code. It then holds their
# address, and cannot be cached. The kernel's own code still is.
MAX_EMBEDDED_BYTES = 2**22
WORD = ir.IntType(64)


@register_funcify_and_cache_key(Kernel)
def funcify_kernel(
    op: Kernel, node: Apply, **kwargs: Any
) -> tuple[Callable, str | None]:
    source = emit_kernel(op.program, machine.vector_lanes())
    call = _Call(node, source, machine.load(source))

    @intrinsic
    def kernel(typingctx, *args):  # type: ignore[no-untyped-def]
        return call.result_type(types.StarArgTuple.from_types(args)), call.emit

    return kernel, call.cache_key()


class _Call:
    VERSION = 1  # Of the code that `emit` writes.

    def __init__(self, node: Apply, source: Source, symbol: str):
        self.source, self.symbol = source, symbol
        self.input_types = [_numba_type(var) for var in node.inputs]
        self.output_types = [_numba_type(var) for var in node.outputs]
        first, *others = self.output_types
        self.result_type = Tuple(self.output_types) if others else first
        self.is_embedded = len(source.constants) <= MAX_EMBEDDED_BYTES
        if not self.is_embedded:
            self.constants = _aligned_copy(source.constants)

    def cache_key(self) -> str | None:
        if not self.is_embedded:
            return None
        parts = self.VERSION, self.symbol, self.input_types, self.output_types
        text = repr((*parts, self.source.errors))
        return sha256(text.encode() + self.source.constants).hexdigest()

    def emit(
        self, context: Any, builder: ir.IRBuilder, signature: Any, args: list
    ) -> Any:
        size = 1 + sum(
            1 + getattr(t, "ndim", 0) for t in self.input_types + self.output_types
        )
        frame = cgutils.alloca_once(builder, WORD, size)
        words = (builder.gep(frame, [WORD(i)]) for i in count())
        builder.store(
            builder.ptrtoint(self._constants(context, builder), WORD), next(words)
        )

        copies = []
        values = cgutils.unpack_tuple(builder, args[0])
        for value, given, wanted in zip(
            values, signature.args[0], self.input_types, strict=True
        ):
            if isinstance(given, types.Array):
                if not given.is_c_contig or given.dtype != getattr(
                    wanted, "dtype", wanted
                ):
                    given, value = _c_ordered(context, builder, given, value, wanted)
                    copies.append((given, value))
                array = context.make_array(given)(context, builder, value)
                data, shape = array.data, cgutils.unpack_tuple(builder, array.shape)
            else:
                dtype = getattr(wanted, "dtype", wanted)
                number = context.cast(builder, value, given, dtype)
                as_data = context.get_value_as_data(builder, dtype, number)
                data, shape = cgutils.alloca_once_value(builder, as_data), []
            for word in (builder.ptrtoint(data, WORD), *shape):
                builder.store(word, next(words))

        function = cgutils.get_or_insert_function(
            builder.module, machine.SIGNATURE, self.symbol
        )
        status = builder.call(function, [builder.bitcast(frame, cgutils.voidptr_t)])
        for type_, value in copies:
            context.nrt.decref(builder, type_, value)
        for code, (error, message) in enumerate(self.source.errors, start=1):
            with builder.if_then(
                builder.icmp_signed("==", status, status.type(code)), likely=False
            ):
                context.call_conv.return_user_exc(builder, error, (message,))

        outputs = [
            _output(context, builder, type_, words) for type_ in self.output_types
        ]
        if len(outputs) == 1:
            return outputs[0]
        return context.make_tuple(builder, self.result_type, outputs)

    def _constants(self, context: Any, builder: ir.IRBuilder) -> ir.Value:
        if not self.is_embedded:
            return context.add_dynamic_addr(
                builder, self.constants.ctypes.data, self.symbol
            )
        data = cgutils.make_bytearray(self.source.constants)
        constants = cgutils.global_constant(builder, ".const.kernel", data)
        constants.align = ALIGNMENT
        return constants


def _numba_type(var: Variable) -> types.Type:
    return get_numba_type(var.type, layout="C")


def _aligned_copy(content: bytes) -> np.ndarray:
    room = np.empty(len(content) + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    room[start : start + len(content)] = np.frombuffer(content, np.uint8)
    return room[start:]


def _c_ordered(
    context: Any,
    builder: ir.IRBuilder,
    given: types.Array,
    value: ir.Value,
    wanted: types.Type,
) -> tuple[types.Array, ir.Value]:
    """A new reference to the array in C order, which is a copy only if it must be."""
    dtype: Any = getattr(wanted, "dtype", wanted)

    def reorder(x: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(x)

    def convert(x: np.ndarray) -> np.ndarray:
        return x.copy().astype(dtype)

    result = types.Array(dtype, given.ndim, "C", readonly=True)
    function = reorder if given.dtype == dtype and given.ndim else convert
    return result, context.compile_internal(builder, function, result(given), [value])


def _output(
    context: Any, builder: ir.IRBuilder, type_: types.Type, words: Iterator
) -> ir.Value:
    array_type = type_ if isinstance(type_, types.Array) else types.Array(type_, 0, "C")
    array = context.make_array(array_type)(context, builder)
    meminfo = builder.inttoptr(builder.load(next(words)), cgutils.voidptr_t)
    shape = [builder.load(next(words)) for _ in range(array_type.ndim)]
    itemsize = WORD(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))
    strides = [itemsize]
    for length in reversed(shape):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(context.nrt.meminfo_data(builder, meminfo), array.data.type)
    populate_array(array, data, shape, strides[1:], itemsize, meminfo)
    if type_ is array_type:
        return array._getvalue()
    number = context.unpack_value(builder, type_, data)
    context.nrt.decref(builder, array_type, array._getvalue())
    return number
