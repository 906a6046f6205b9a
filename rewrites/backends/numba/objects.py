"""Machine code on disk, by a digest of its text, the processor and the compiler.

It holds no data. The files that were used longest ago go first. Any number of
processes may share the folder, and a file that is missing or damaged is compiled again.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from uuid import uuid4

from pytensor import config

MAX_FILES, MAX_BYTES = 1000, 2**26
_CHECKSUM = sha256().digest_size


def folder() -> Path:
    return config.base_compiledir / "shapeproof"


def read(digest: str) -> bytes | None:
    if config.numba__cache:
        with suppress(OSError):
            path = folder() / digest
            stored = path.read_bytes()
            if sha256(stored[_CHECKSUM:]).digest() == stored[:_CHECKSUM]:
                path.touch()
                return stored[_CHECKSUM:]
    return None


def write(digest: str, content: bytes) -> None:
    if config.numba__cache:
        with suppress(OSError):
            folder().mkdir(parents=True, exist_ok=True)
            partial = folder() / uuid4().hex
            partial.write_bytes(sha256(content).digest() + content)
            partial.replace(folder() / digest)
            _prune()


def _prune() -> None:
    files = [(entry.stat(), entry.path) for entry in os.scandir(folder())]
    files.sort(key=lambda file: -file[0].st_mtime_ns)
    size = 0
    for count, (status, path) in enumerate(files, start=1):
        size += status.st_size
        if count > MAX_FILES or size > MAX_BYTES:
            os.remove(path)
