"""Statements that call BLAS or LAPACK, which see a matrix in C order as its transpose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rewrites.kernels.ir.expr import ONE, Expr, literal, maximum
from rewrites.kernels.ir.statements import Buffer, Statement
from rewrites.kernels.ir.tensor import Strided, Tensor

MAX_LENGTH = 2**31 - 1  # The libraries count in 32 bits.


class Pointer(NamedTuple):
    buffer: Buffer
    offset: Expr


#: A letter, an integer, a float, or memory.
type Argument = str | Expr | Pointer


@dataclass(eq=False)
class Call(Statement):
    name: (
        str  # As in "blas.gemm": the first buffer that is written gives the precision.
    )
    arguments: list[Argument]
    written: list[Buffer]
    product: Product | None = None  # What it computes, if that is a matrix by a vector.

    @property
    def symbol(self) -> str:
        library, routine = self.name.split(".")
        precision = "d" if self.written[0].dtype == "float64" else "s"
        return f"{library}.{precision}{routine}"

    def fits(self) -> Expr:
        """Whether the library can hold all of the integers."""
        fits = literal(True, "bool")
        for x in dict.fromkeys(self.arguments):
            if isinstance(x, Expr) and not x.is_float:
                fits &= x <= MAX_LENGTH
        return fits

    def expressions(self) -> list[Expr]:
        given = (x for x in self.arguments if not isinstance(x, str))
        return [x.offset if isinstance(x, Pointer) else x for x in given]

    def operands(self) -> list[Buffer]:
        buffers = (x.buffer for x in self.arguments if isinstance(x, Pointer))
        return [buffer for buffer in buffers if buffer not in self.written]

    def targets(self) -> list[Buffer]:
        return self.written


def call(
    name: str,
    *arguments: Argument | Strided | Matrix | int | float,
    writes: Sequence[Strided],
) -> None:
    """Have a routine update buffers that nothing else reads yet, after their writers.

    A `Matrix` stands for two arguments: its memory and its leading dimension.
    """
    written = [x.buffer for x in writes]
    plain: list[Argument] = []
    for x in arguments:
        if isinstance(x, Matrix):
            plain += [x.start, maximum(x.pitch, 1)]
        elif isinstance(x, Strided):
            plain.append(Pointer(x.buffer, x.offset))
        elif isinstance(x, float):
            plain.append(literal(x, written[0].dtype))
        else:
            plain.append(literal(x) if isinstance(x, int) else x)
    earlier = [writer for buffer in written for writer in buffer.writers]
    statement = Call(name, plain, written, after=earlier)
    for buffer in written:
        buffer.writers.append(statement)


class Matrix(NamedTuple):
    """A matrix whose rows, or else columns, are contiguous and `pitch` apart."""

    start: Pointer
    pitch: Expr
    by_columns: bool

    @staticmethod
    def of(x: Tensor) -> Matrix:
        """The matrix where it lies if BLAS can read it there, else a copy."""
        stored = x.stored()
        start = Pointer(stored.buffer, stored.offset)
        for matrix in (stored, stored.transpose([1, 0]).stored()):
            (pitch, step), width = matrix.strides, matrix.shape[1]
            if matrix.is_flat:
                return Matrix(start, width, matrix is not stored)
            is_wide_enough = pitch.op == "length" or (width <= pitch).value
            if ONE not in matrix.shape and step is ONE and is_wide_enough:
                return Matrix(start, pitch, matrix is not stored)
        return Matrix.of(stored.copy())

    def turned(self) -> Matrix:
        return self._replace(by_columns=not self.by_columns)

    def transposition(self, wanted: bool = False) -> str:
        """The flag with which the library reads this matrix, or its transpose."""
        return "N" if self.by_columns != wanted else "T"

    def triangle(self, lower: bool) -> str:
        """The library's name for one triangle of this matrix."""
        return "L" if self.by_columns == lower else "U"


class Product(NamedTuple):
    """result = matrix @ vector, with both vectors contiguous."""

    matrix: Matrix
    rows: Expr
    columns: Expr
    vector: Pointer
    result: Pointer

    def call(self, keeps: Expr | None = None) -> Call:
        """`keeps` is the multiple of the old result that is added."""
        buffer, matrix = self.result.buffer, self.matrix
        zero, one = (literal(x, buffer.dtype) for x in (0, 1))
        lengths = (self.rows, self.columns)[:: 1 if matrix.by_columns else -1]
        arguments: list[Argument] = [matrix.transposition(), *lengths, one]
        arguments += [matrix.start, maximum(matrix.pitch, 1), self.vector, ONE]
        arguments += [zero if keeps is None else keeps, self.result, ONE]
        return Call("blas.gemv", arguments, [buffer], self, after=list(buffer.writers))
