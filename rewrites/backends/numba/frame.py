"""The caller's side of a kernel's frame: numba's values go in, and arrays come out."""

from functools import reduce
from itertools import count
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.types.misc import MemInfoPointer
from numba.np.arrayobj import populate_array

from rewrites.kernels.codegen.allocation import ALIGNMENT
from shape_infer.upstream import llvm_value

WORD = ir.IntType(64)


class Frame:
    """Emits the code that writes, and then reads, one word after another."""

    def __init__(self, context: Any, builder: ir.IRBuilder, values: list[Any]):
        self.context, self.builder = context, builder
        size = 1 + sum(1 + 2 * getattr(type_, "ndim", 0) for type_ in values)
        self.pointer = cgutils.alloca_once(builder, WORD, size)
        self._words = (builder.gep(self.pointer, [WORD(i)]) for i in count())
        self._copies: list[ir.Value] = []  # Each points to a meminfo, or to null.

    def put(self, value: ir.Value) -> ir.Value:
        """Write the next word, and return its address."""
        word = value if value.type == WORD else self.builder.ptrtoint(value, WORD)
        self.builder.store(word, place := next(self._words))
        return place

    def put_input(self, value: ir.Value, given: Any, wanted: Any) -> None:
        context, builder = self.context, self.builder
        dtype = getattr(wanted, "dtype", wanted)
        if not isinstance(given, types.Array):
            number = context.cast(builder, value, given, dtype)
            data = context.get_value_as_data(builder, dtype, number)
            self.put(cgutils.alloca_once_value(builder, data))
            return
        array = context.make_array(given)(context, builder, value)
        shape = cgutils.unpack_tuple(builder, array.shape)
        strides = cgutils.unpack_tuple(builder, array.strides)
        address, *_ = map(self.put, [array.data, *shape])
        layout, steps = getattr(wanted, "layout", "C"), []
        if layout == "A":
            # The kernel counts strides in entries. A field of a packed table has none such.
            steps = [self.put(builder.sdiv(n, array.itemsize)) for n in strides]
            faults = [builder.srem(n, array.itemsize) for n in strides]
        elif given.dtype != dtype:
            faults = [WORD(1)]
        elif given.layout != layout and given.ndim:
            _, *dense = self._extents(shape, array.itemsize)
            faults = list(map(builder.xor, strides, dense))
        else:
            return
        self._copies.append(cgutils.alloca_once(builder, cgutils.voidptr_t, zfill=True))
        fault = reduce(builder.or_, faults, WORD(0))
        with builder.if_then(cgutils.is_not_null(builder, fault)):
            copy = self._copy_in_c_order(array, given, dtype)
            builder.store(builder.ptrtoint(copy, WORD), address)
            _, *dense = self._extents(shape, WORD(1))
            for place, step in zip(steps, dense, strict=False):
                builder.store(step, place)

    def _copy_in_c_order(self, array: Any, given: Any, dtype: Any) -> ir.Value:
        context, builder = self.context, self.builder
        shape = cgutils.unpack_tuple(builder, array.shape)
        strides = cgutils.unpack_tuple(builder, array.strides)
        element = context.get_data_type(dtype)
        size, *dense = self._extents(shape, WORD(context.get_abi_sizeof(element)))
        meminfo = context.nrt.meminfo_alloc_aligned(builder, size, ALIGNMENT)
        builder.store(meminfo, self._copies[-1])
        data = context.nrt.meminfo_data(builder, meminfo)
        copy = builder.bitcast(data, element.as_pointer())
        with cgutils.loop_nest(builder, shape, WORD) as index:
            source, target = (
                cgutils.get_item_pointer2(
                    context, builder, start, shape, by, "A", index
                )
                for start, by in [(array.data, strides), (copy, dense)]
            )
            entry = context.unpack_value(builder, given.dtype, source, align=1)
            entry = context.cast(builder, entry, given.dtype, dtype)
            context.pack_value(builder, dtype, entry, target)
        return copy

    def _extents(self, shape: list[ir.Value], unit: ir.Value) -> list[ir.Value]:
        """The size of an array in C order, and then its strides."""
        extents = [unit]
        for length in reversed(shape):
            extents.insert(0, self.builder.mul(extents[0], length))
        return extents

    def release_copies(self) -> None:
        meminfo = MemInfoPointer(types.voidptr)
        for place in self._copies:
            self.context.nrt.decref(self.builder, meminfo, self.builder.load(place))

    def take_output(self, wanted: Any) -> ir.Value:
        context, builder = self.context, self.builder
        type_ = (
            wanted if isinstance(wanted, types.Array) else types.Array(wanted, 0, "C")
        )
        meminfo = builder.inttoptr(builder.load(next(self._words)), cgutils.voidptr_t)
        shape = [builder.load(next(self._words)) for _ in range(type_.ndim)]
        itemsize = WORD(context.get_abi_sizeof(context.get_data_type(type_.dtype)))
        _, *strides = self._extents(shape, itemsize)
        array = context.make_array(type_)(context, builder)
        data = builder.bitcast(
            context.nrt.meminfo_data(builder, meminfo), array.data.type
        )
        populate_array(array, data, shape, strides, itemsize, meminfo)
        if type_ is wanted:
            return llvm_value(array)
        number = context.unpack_value(builder, wanted, data)
        context.nrt.decref(builder, type_, llvm_value(array))
        return number
