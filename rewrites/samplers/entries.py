"""The code of nutpie's two C functions around any kernel, with nutpie's statuses.

Their last argument points to the addresses of two tables: the density's and the trace's.
A table is a `Header`, and then the frame that each call copies and completes.
"""

from typing import NamedTuple

from rewrites.kernels.codegen.builder import (
    I1,
    I32,
    I64,
    POINTER,
    VOID,
    Function,
    Module,
    Value,
)

_N, _LENGTH = Value(I64, "%n"), Value(I64, "%length")
_X, _OUT, _LOGP, _DATA = (Value(POINTER, f"%{n}") for n in ("x", "out", "logp", "data"))
_EXPONENT = I64.constant(0x7FF << 52)


class Header[T](NamedTuple):
    kernel: T  # Its address.
    length: T  # Of the point.
    words: T  # In the frame.
    # The places in the frame of three arrays. The trace has no `scalar`.
    point: T
    vector: T
    scalar: T


def text() -> str:
    module = Module()
    _define_density(Function(module))
    _define_trace(Function(module))
    return module.text()


def _define_density(fn: Function) -> None:
    header, frame = _run(fn, table=0, on_error=1)
    _take(fn, fn.offset(frame, I64, header.scalar), _LOGP, I64.constant(1))
    _take_vector(fn, fn.offset(frame, I64, header.vector), _N)
    is_finite = fn.variable(I1.constant(1))
    with fn.loop(_N) as k:
        entry = _is_finite(fn, fn.offset(_OUT, I64, k))
        fn.store(fn.binary("and", fn.load(I1, is_finite), entry), is_finite)
    fn.return_unless(fn.load(I1, is_finite), I64.constant(3))
    fn.return_unless(_is_finite(fn, _LOGP), I64.constant(4))
    fn.do("ret i64 0")
    fn.define("density", f"i64 @density({_N}, {_X}, {_OUT}, {_LOGP}, {_DATA})")


def _define_trace(fn: Function) -> None:
    header, frame = _run(fn, table=1, on_error=-2)
    _take_vector(fn, fn.offset(frame, I64, header.vector), _LENGTH)
    fn.do("ret i64 0")
    fn.define("trace", f"i64 @trace({_N}, {_LENGTH}, {_X}, {_OUT}, {_DATA})")


def _run(fn: Function, table: int, on_error: int) -> tuple[Header[Value], Value]:
    start, count = fn.load(POINTER, fn.offset(_DATA, I64, table)), len(Header._fields)
    header = Header(*(fn.load(I64, fn.offset(start, I64, k)) for k in range(count)))
    fn.return_unless(fn.binary("icmp eq", _N, header.length), I64.constant(-1))
    frame = fn.let(POINTER, f"alloca i64, {header.words}")
    _copy(fn, frame, fn.offset(start, I64, count), header.words)
    fn.store(_X, fn.offset(frame, I64, header.point))
    kernel = fn.convert("inttoptr", header.kernel, POINTER)
    status = fn.let(I32, f"call i32 {kernel.name}({frame})")
    fn.return_unless(
        fn.binary("icmp eq", status, I32.constant(0)), I64.constant(on_error)
    )
    return header, frame


def _take_vector(fn: Function, place: Value, length: Value) -> None:
    fits = fn.binary("icmp eq", fn.load(I64, fn.offset(place, I64, 1)), length)
    _take(fn, place, _OUT, fn.select(fits, length, I64.constant(0)))
    fn.return_unless(fits, I64.constant(-1))


def _take(fn: Function, place: Value, target: Value, count: Value) -> None:
    meminfo = fn.load(POINTER, place)
    _copy(fn, target, fn.call(POINTER, "NRT_MemInfo_data", meminfo), count)
    fn.call(VOID, "NRT_MemInfo_call_dtor", meminfo)


def _copy(fn: Function, target: Value, source: Value, count: Value) -> None:
    size = fn.binary("mul", count, I64.constant(8))
    fn.call(VOID, "llvm.memcpy.p0.p0.i64", target, source, size, I1.constant(0))


def _is_finite(fn: Function, pointer: Value) -> Value:
    exponent = fn.binary("and", fn.load(I64, pointer), _EXPONENT)
    return fn.binary("icmp ne", exponent, _EXPONENT)
