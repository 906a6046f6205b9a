"""How code that numba compiles, and caches on disk, finds a kernel and its constants.

It reads both addresses from two words that have a name. So it holds no data itself,
and the kernel goes when the last function that calls it does. Only the words stay.
"""

import ctypes
from hashlib import sha256
from threading import Lock
from uuid import uuid4
from weakref import WeakValueDictionary

import llvmlite.binding as llvm

from rewrites.backends.numba.compiled import Version

#: With more constants a caller is not cached on disk, as with stock's large arrays.
MAX_CACHED_BYTES = 10**6

_lock = Lock()
_words: dict[str, ctypes.Array] = {}
_filled: "WeakValueDictionary[str, Slot]" = WeakValueDictionary()


class Slot:
    """Keeps alive what the words of its name point to."""

    def __init__(self, name: str, version: Version):
        self.name, self.code, self.constants = name, version.code, version.constants
        if name not in _words:
            _words[name] = (ctypes.c_void_p * 2)()
            llvm.add_symbol(name, ctypes.addressof(_words[name]))
        _words[name][:] = [version.address, version.constants_address]


def is_named_by_content(version: Version) -> bool:
    return version.constants.size <= MAX_CACHED_BYTES


def slot_of(version: Version) -> Slot:
    content = version.constants.data if is_named_by_content(version) else uuid4().bytes
    digest = sha256(version.code.digest.encode() + content).hexdigest()
    name = f"shapeproof_slot_{digest}"
    with _lock:
        return _filled.get(name) or _filled.setdefault(name, Slot(name, version))
