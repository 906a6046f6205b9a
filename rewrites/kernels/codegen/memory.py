"""Move scalars, vectors and short rows between registers and buffers."""

from dataclasses import dataclass

from rewrites.kernels.codegen.arithmetic import operate
from rewrites.kernels.codegen.builder import I1, I8, I32, VOID, Function, Type, Value


@dataclass
class Memory:
    """The entries of one buffer. A bool takes a byte."""

    fn: Function
    pointer: Value
    dtype: str

    @property
    def element(self) -> Type:
        return I8 if self.dtype == "bool" else Type.of(self.dtype)

    def read(self, address: Value, lanes: int = 0, mask: Value | None = None) -> Value:
        """One entry, or `lanes` neighbouring ones."""
        fn, type_ = self.fn, Type(self.element.element, lanes)
        pointer = fn.offset(self.pointer, self.element, address)
        if mask is None:
            x = fn.load(type_, pointer)
        else:
            name = f"llvm.masked.load.{type_.suffix}.p0"
            x = fn.call(type_, name, pointer, I32.constant(1), mask, type_.constant(0))
        return fn.binary("icmp ne", x, type_.constant(0)) if self.dtype == "bool" else x

    def write(
        self,
        address: Value,
        x: Value,
        combine: str | None = None,
        mask: Value | None = None,
    ) -> None:
        fn = self.fn
        if combine:
            x = operate(
                fn, combine, self.dtype, self.read(address, x.type.lanes, mask), x
            )
        if self.dtype == "bool":
            x = fn.convert("zext", x, I8)
        pointer = fn.offset(self.pointer, self.element, address)
        if mask is None:
            fn.store(x, pointer)
        else:
            name = f"llvm.masked.store.{x.type.suffix}.p0"
            fn.call(VOID, name, x, pointer, I32.constant(1), mask)

    def gather(self, addresses: list[Value]) -> Value:
        """Single loads match or beat the gather instructions, and exist everywhere."""
        vector = Value(Type.of(self.dtype, len(addresses)), "poison")
        for lane, address in enumerate(addresses):
            vector = self.fn.with_lane(vector, lane, self.read(address))
        return vector

    def read_columns(self, addresses: list[Value], count: int) -> list[Value]:
        """Read a row of `count` entries for each lane, and transpose the rows."""
        width, mask = _row_shape(count)
        vectors = [self.read(address, width, mask) for address in addresses]
        while len(vectors) > width:
            both = range(2 * vectors[0].type.lanes)
            vectors = [self.fn.shuffle(a, b, both) for a, b in _pairs(vectors)]
        both = range(2 * len(addresses))
        for _ in range(width.bit_length() - 1):
            vectors = [
                self.fn.shuffle(a, b, both[parity::2])
                for parity in (0, 1)
                for a, b in _pairs(vectors)
            ]
        return vectors[:count]

    def transpose_to_rows(
        self, columns: list[Value]
    ) -> tuple[list[Value], Value | None]:
        """Each lane's row, and the mask to write it with."""
        lanes, (width, mask) = columns[0].type.lanes, _row_shape(len(columns))
        vectors = columns + [columns[0].type.constant(0)] * (width - len(columns))
        zipped = [i // 2 + i % 2 * lanes for i in range(2 * lanes)]
        for _ in range(width.bit_length() - 1):
            vectors = [
                self.fn.shuffle(a, b, half)
                for a, b in zip(
                    vectors[: width // 2], vectors[width // 2 :], strict=True
                )
                for half in (zipped[:lanes], zipped[lanes:])
            ]
        rows = [
            self.fn.shuffle(vector, vector, range(start, start + width))
            for vector in vectors
            for start in range(0, lanes, width)
        ]
        return rows, mask


def _row_shape(count: int) -> tuple[int, Value | None]:
    """The lanes of a vector that holds a row, and the mask of those that are used."""
    width = 1 << (count - 1).bit_length()
    return width, None if width == count else I1.vector(i < count for i in range(width))


def _pairs(values: list[Value]) -> list[tuple[Value, Value]]:
    return list(zip(values[::2], values[1::2], strict=True))


def runs(offsets: list[int], longest: int) -> list[range]:
    """Cut distinct offsets into runs of neighbours."""
    found: list[range] = []
    for offset in sorted(offsets):
        if found and found[-1].stop == offset and len(found[-1]) < longest:
            found[-1] = range(found[-1].start, offset + 1)
        else:
            found.append(range(offset, offset + 1))
    return found
