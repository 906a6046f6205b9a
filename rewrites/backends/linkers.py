"""Putting our linkers in the place of stock's, in PyTensor's tables of linkers and modes."""

from collections.abc import Iterator
from contextlib import contextmanager

from pytensor.compile.mode import FAST_COMPILE, NUMBA, predefined_linkers
from pytensor.link.basic import Linker

from rewrites.backends.numba.linker import StagedLinker
from rewrites.backends.python import PythonLinker
from shape_infer import upstream


@contextmanager
def our_linkers() -> Iterator[None]:
    numba, python = predefined_linkers["numba"], FAST_COMPILE.linker
    _use(StagedLinker(), PythonLinker(python.allow_gc, use_cloop=False, c_thunks=False))
    try:
        yield
    finally:
        _use(numba, python)


def _use(numba: Linker, python: Linker) -> None:
    old = type(predefined_linkers["numba"])
    predefined_linkers["numba"] = numba
    FAST_COMPILE.linker = FAST_COMPILE.provided_linker = python
    for mode in (NUMBA, *upstream.default_modes()):
        if type(mode.linker) is old:
            mode.linker = numba
        if type(mode.provided_linker) is old:
            mode.provided_linker = numba
