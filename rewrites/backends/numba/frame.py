"""The caller's side of a kernel's frame: numba's values go in, and arrays come out."""

from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from rewrites.kernels.codegen.kernel import ALIGNMENT

# More constants than this are not copied into the caller's code. It then holds their
# address, and cannot be cached. The kernel's own code still is.
MAX_EMBEDDED_BYTES = 2**22
WORD = ir.IntType(64)


def can_embed(content: bytes) -> bool:
    return len(content) <= MAX_EMBEDDED_BYTES


class Constants:
    """Gives constants an address. It must live as long as the code that uses one."""

    def __init__(self) -> None:
        self._held: dict[bytes, np.ndarray] = {}

    def address(self, context: Any, builder: ir.IRBuilder, content: bytes) -> ir.Value:
        if can_embed(content):
            data = cgutils.make_bytearray(content)
            constants = cgutils.global_constant(builder, ".const.kernel", data)
            constants.align = ALIGNMENT
            return constants
        if content not in self._held:
            room = np.empty(len(content) + ALIGNMENT, np.uint8)
            self._held[content] = aligned = room[-room.ctypes.data % ALIGNMENT :]
            aligned[: len(content)] = np.frombuffer(content, np.uint8)
        return context.add_dynamic_addr(
            builder, self._held[content].ctypes.data, "data"
        )


class Frame:
    """Emits the code that writes, and then reads, one word after another."""

    def __init__(self, context: Any, builder: ir.IRBuilder, values: list[Any]):
        self.context, self.builder = context, builder
        size = 1 + sum(1 + 2 * getattr(type_, "ndim", 0) for type_ in values)
        self.pointer = cgutils.alloca_once(builder, WORD, size)
        self._words = (builder.gep(self.pointer, [WORD(i)]) for i in count())
        self._copies: list[tuple[types.Array, ir.Value]] = []

    def put(self, value: ir.Value) -> None:
        word = value if value.type == WORD else self.builder.ptrtoint(value, WORD)
        self.builder.store(word, next(self._words))

    def put_input(self, value: ir.Value, given: Any, wanted: Any) -> None:
        context, builder = self.context, self.builder
        dtype = getattr(wanted, "dtype", wanted)
        if not isinstance(given, types.Array):
            number = context.cast(builder, value, given, dtype)
            data = context.get_value_as_data(builder, dtype, number)
            self.put(cgutils.alloca_once_value(builder, data))
            return
        if given != wanted and not (given.is_c_contig and given.dtype == dtype):
            given, value = self._in_c_order(value, given, dtype)
        array = context.make_array(given)(context, builder, value)
        for word in (array.data, *cgutils.unpack_tuple(builder, array.shape)):
            self.put(word)
        if getattr(wanted, "layout", "C") == "A":
            for stride in cgutils.unpack_tuple(builder, array.strides):
                self.put(builder.sdiv(stride, array.itemsize))

    def _in_c_order(
        self, value: ir.Value, given: Any, dtype: Any
    ) -> tuple[Any, ir.Value]:
        def reorder(x: np.ndarray) -> np.ndarray:
            return np.ascontiguousarray(x)

        def convert(x: np.ndarray) -> np.ndarray:
            return x.copy().astype(dtype)

        result = types.Array(dtype, given.ndim, "C", readonly=True)
        function = reorder if given.dtype == dtype and given.ndim else convert
        copy = self.context.compile_internal(
            self.builder, function, result(given), [value]
        )
        self._copies.append((result, copy))
        return result, copy

    def release_copies(self) -> None:
        for type_, value in self._copies:
            self.context.nrt.decref(self.builder, type_, value)

    def take_output(self, wanted: Any) -> ir.Value:
        context, builder = self.context, self.builder
        type_ = (
            wanted if isinstance(wanted, types.Array) else types.Array(wanted, 0, "C")
        )
        meminfo = builder.inttoptr(builder.load(next(self._words)), cgutils.voidptr_t)
        shape = [builder.load(next(self._words)) for _ in range(type_.ndim)]
        itemsize = WORD(context.get_abi_sizeof(context.get_data_type(type_.dtype)))
        strides = [itemsize]
        for length in reversed(shape):
            strides.insert(0, builder.mul(strides[0], length))
        array = context.make_array(type_)(context, builder)
        data = builder.bitcast(
            context.nrt.meminfo_data(builder, meminfo), array.data.type
        )
        populate_array(array, data, shape, strides[1:], itemsize, meminfo)
        if type_ is wanted:
            return array._getvalue()
        number = context.unpack_value(builder, wanted, data)
        context.nrt.decref(builder, type_, array._getvalue())
        return number
