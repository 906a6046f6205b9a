"""The functions that machine code calls outside of itself, and where each is found."""

import ctypes
import re
import sys
from functools import cache, partial

import llvmlite.binding as llvm
from numba.extending import get_cython_function_address

from rewrites.kernels.codegen.evaluator import FOREIGN_PREFIX
from shape_infer import upstream

#: LLVM calls these of its own accord, where the processor has no instruction for the job.
_IMPLIED = ["memcpy", "memmove", "memset"] + [
    name + precision
    for name in ("ceil", "floor", "fma", "nearbyint", "rint", "round", "trunc")
    for precision in ("", "f")
]
#: By platform: the C library, and further implied functions with their libraries.
_PLATFORMS: dict[str, tuple[str | None, dict[str, str | None]]] = {
    "win32": ("ucrtbase", {"__chkstk": "ntdll"}),  # It probes a large stack frame.
    "darwin": (None, {"bzero": None, "memset_pattern16": None}),
}
_DECLARATION = re.compile(r"^declare [^@]*@(?!llvm\.)([\w.]+)\((.*)\)", re.MULTILINE)


def bind(text: str) -> None:
    """Give an address to all that the code for an LLVM text may call."""
    for name, address in sources(text, sys.platform).items():
        if not llvm.address_of_symbol(name):
            llvm.add_symbol(name, address())


def sources(text: str, platform: str) -> dict[str, partial[int]]:
    """Return, for each symbol, a function that finds its address on that platform."""
    library, further = _PLATFORMS.get(platform, (None, {}))
    implied = dict.fromkeys(_IMPLIED, library) | further
    found = {name: partial(_in_library, at, name) for name, at in implied.items()}
    for symbol, parameters in _DECLARATION.findall(text):
        found[symbol] = _source(symbol, parameters.count("double"), library)
    return found


def _source(symbol: str, arity: int, library: str | None) -> partial[int]:
    if not symbol.startswith(FOREIGN_PREFIX):
        return partial(upstream.numba_helper, symbol)
    match symbol.removeprefix(FOREIGN_PREFIX).split("."):
        case ["blas" | "lapack" as kind, name]:
            module = f"scipy.linalg.cython_{kind}"
            return partial(get_cython_function_address, module, name)
        case ["scipy", *_, name]:
            return partial(_special_function, name, arity)
    return partial(_in_library, library, symbol.removeprefix(FOREIGN_PREFIX))


def _special_function(name: str, arity: int) -> int:
    from pytensor.link.numba.dispatch.cython_support import wrap_cython_function
    from scipy.special import cython_special

    function = getattr(cython_special, name)
    found = wrap_cython_function(function, "float64", ["float64"] * arity)
    return get_cython_function_address(found.module_name, found.capi_name)


def _in_library(library: str | None, name: str) -> int:
    return ctypes.cast(_open(library)[name], ctypes.c_void_p).value or 0


_open = cache(ctypes.CDLL)
