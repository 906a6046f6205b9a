"""C functions with the signatures that nutpie calls, which read their data by address.

nutpie gives both the same `user_data`. Its first word points to the density's table of
arrays, and its second to that of the trace.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from numba.core import types
from numba.core.types.misc import CPointer
from pytensor.compile.executor import Function

from rewrites.reuse.template import Template
from rewrites.samplers.direct import Direct, direct

_DOUBLES = CPointer(types.float64)

_DENSITY = """
def entry(n, x, gradient, logp, data):
    try:
        value, slopes = {call}
    except Exception:
        return 1
    if len(slopes) != n:
        return -1
    carray(logp, ())[()] = value
    is_finite = True
    for k in range(len(slopes)):
        gradient[k] = slopes[k]
        is_finite &= isfinite(slopes[k])
    if not is_finite:
        return 3
    return 0 if isfinite(logp[0]) else 4
"""
_ROW = """
def entry(n, length, x, out, data):
    try:
        [row] = {call}
    except Exception:
        return -2
    if len(row) != length:
        return -1
    for k in range(len(row)):
        out[k] = row[k]
    return 0
"""


class CFunction:
    """A function of a point and some arrays, which numba compiles."""

    def __init__(self, function: Function, source: str, word: int, *kinds: Any) -> None:
        from nutpie.compile_pymc import address_as_void_pointer

        words = iter(range(2**31))
        arguments = ["carray(x, (int64(n),))"]
        for spec in function.maker.inputs[1:]:
            kind = spec.variable.type
            start, *lengths = (f"table[{next(words)}]" for _ in range(1 + kind.ndim))
            shape = "".join(f"{length}, " for length in lengths)
            dtype = "bool_" if kind.dtype == "bool" else kind.dtype
            arguments.append(f"carray(pointer({start}), ({shape}), np.{dtype})")
        table = f"carray(pointer(carray(data, 2, int64)[{word}]), {next(words)}, int64)"
        source = source.format(call=f"function({', '.join(arguments)})")
        source = source.replace("    try:", f"    table = {table}\n    try:")
        names: dict[str, Any] = {
            "function": function.vm.jit_fn,
            "pointer": address_as_void_pointer,
            "carray": numba.carray,
            "int64": np.int64,
            "isfinite": np.isfinite,
            "np": np,
        }
        exec(source, names)
        self._compiled = numba.cfunc(types.int64(*kinds, types.voidptr))(names["entry"])
        self.address = self._compiled.address

    def user_data(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """Return the table for C-contiguous arrays, which the caller must keep alive."""
        words = [word for array in arrays for word in (array.ctypes.data, *array.shape)]
        return np.array(words, np.int64)


def c_density(template: Template) -> Direct | CFunction:
    found = direct([*template.inputs, *template.arrays], template.outputs, "density")
    kinds = types.uint64, _DOUBLES, _DOUBLES, _DOUBLES
    return found or CFunction(template.function, _DENSITY, 0, *kinds)


def c_expand(template: Template) -> Direct | CFunction:
    found = direct([*template.inputs, *template.arrays], template.outputs, "trace")
    kinds = types.uint64, types.uint64, _DOUBLES, _DOUBLES
    return found or CFunction(template.function, _ROW, 1, *kinds)
