"""Move scalars, vectors and short rows between registers and buffers."""

from collections.abc import Iterator
from dataclasses import dataclass

from rewrites.kernels.codegen.arithmetic import operate
from rewrites.kernels.codegen.builder import I8, I32, VOID, Function, Type, Value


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

    def read_columns(self, addresses: list[Value], width: int) -> list[Value]:
        """Read a row of `width` entries for each lane, and transpose the rows."""
        vectors = [self.read(address, width) for address in addresses]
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
        return vectors

    def transpose_to_rows(self, columns: list[Value]) -> list[Value]:
        """Each lane's row."""
        lanes, width, vectors = columns[0].type.lanes, len(columns), columns
        zipped = [i // 2 + i % 2 * lanes for i in range(2 * lanes)]
        for _ in range(width.bit_length() - 1):
            vectors = [
                self.fn.shuffle(a, b, half)
                for a, b in zip(
                    vectors[: width // 2], vectors[width // 2 :], strict=True
                )
                for half in (zipped[:lanes], zipped[lanes:])
            ]
        return [
            self.fn.shuffle(vector, vector, range(start, start + width))
            for vector in vectors
            for start in range(0, lanes, width)
        ]


def _pairs(values: list[Value]) -> list[tuple[Value, Value]]:
    return list(zip(values[::2], values[1::2], strict=True))


def runs(offsets: list[int], lanes: int) -> Iterator[range]:
    """Cut distinct offsets into runs of neighbours that each fill a vector.

    Masking a longer vector is slower: a load cannot take its value from such a store.
    """
    left = set(offsets)
    for start in sorted(offsets):
        for width in (8, 4, 2, 1):
            if width <= lanes and left.issuperset(run := range(start, start + width)):
                left.difference_update(run)
                yield run
