"""Turn a kernel's text into machine code, once, and give it a symbol to be called by.

numba optimises and compiles a function anew inside each of its callers, and there
are five of those above a kernel. A call by symbol spares all that. The code is cached
on disk as any other function of PyTensor's is, under the hash of its text.
"""

import ctypes
import sys
from functools import cache
from hashlib import sha256
from typing import Any

import llvmlite.binding as llvm
import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.extending import get_cython_function_address, intrinsic
from pytensor import config
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.cython_support import wrap_cython_function

from rewrites.kernels.codegen.evaluator import FOREIGN_PREFIX
from rewrites.kernels.codegen.kernel import ENTRY, Source

_SIGNATURE = ir.FunctionType(ir.IntType(32), [cgutils.voidptr_t])
_loaded: dict[str, Any] = {}  # Callers hold bare addresses, so the code has to stay.


def vector_lanes() -> int:
    *_, features = cpu_target.target_context.codegen().magic_tuple()
    return 8 if "+avx512f" in features.split(",") else 4


def call(builder: ir.IRBuilder, symbol: str, frame: ir.Value) -> ir.Value:
    function = cgutils.get_or_insert_function(builder.module, _SIGNATURE, symbol)
    return builder.call(function, [builder.bitcast(frame, cgutils.voidptr_t)])


def link(source: Source, context: Any, builder: ir.IRBuilder) -> str:
    """Make the kernel part of the function that numba is compiling. Return its name."""
    name = f"shapeproof_code_{_digest(source)}"
    module = llvm.parse_assembly(source.text.replace(f"@{ENTRY}(", f"@{name}("))
    module.triple = builder.module.triple
    module.get_function(name).linkage = "weak_odr"
    context.active_code_library.add_llvm_module(module)
    return name


@global_compiler_lock
def load(source: Source) -> str:
    """Make the kernel callable from anywhere in this process. Return its symbol."""
    symbol = f"shapeproof_kernel_{_digest(source)}"
    if symbol not in _loaded:
        for name, arity in source.foreign.items():
            _link_foreign(name, arity)
        _loaded[symbol] = _compile(source)
        llvm.add_symbol(symbol, _loaded[symbol].address)
    return symbol


def _digest(source: Source) -> str:
    return sha256(source.text.encode()).hexdigest()


def _compile(source: Source) -> Any:
    def codegen(context: Any, builder: ir.IRBuilder, _: Any, args: list) -> ir.Value:
        return call(builder, link(source, context, builder), *args)

    signature = types.int32(types.voidptr)
    body = intrinsic(lambda typingctx, frame: (signature, codegen))
    entry = compile_numba_function_src(
        "def machine_code(frame): return body(frame)",
        "machine_code",
        {"body": body, "__name__": __name__},
        cache_key=_digest(source),
    )
    return numba.cfunc(signature, cache=config.numba__cache)(entry)


@cache
def _link_foreign(name: str, arity: int) -> None:
    """Bind a name from `maths.foreign` to its function in SciPy or the C library."""
    if name.startswith(("blas.", "lapack.")):
        library, routine = name.split(".")
        address = get_cython_function_address(f"scipy.linalg.cython_{library}", routine)
    elif name.startswith("scipy."):
        from scipy.special import cython_special

        function = getattr(cython_special, name.rpartition(".")[2])
        found = wrap_cython_function(function, "float64", ["float64"] * arity)
        address = get_cython_function_address(found.module_name, found.capi_name)
    else:
        library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
        address = ctypes.cast(getattr(library, name), ctypes.c_void_p).value
    llvm.add_symbol(FOREIGN_PREFIX + name, address)
