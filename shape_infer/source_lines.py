"""The line of the user's program that made a variable."""

import functools
import os
import sys
from pathlib import Path
from typing import Any

import pytensor
from pytensor.graph import Variable

from shape_infer.written import is_draw

#: How many ancestors are searched for a line.
_SEARCH_LIMIT = 40


def _folders(beside: str, *names: str) -> tuple[str, ...]:
    return tuple(os.path.join(Path(beside).parents[1], name, "") for name in names)


_CHECKING = os.path.join(Path(__file__).parent, "checking", "")
_LIBRARY_FILES = (
    *_folders(__file__, "rewrites", "shape_infer"),
    *_folders(pytensor.__file__, "pytensor", "pymc", "nutpie", "bambi"),
    functools.__file__,
)


def located(text: str, variable: Variable) -> str:
    """Return a message, and below it the user's line that made the variable."""
    line = source_line(variable)
    return f"{text}\n  {line}" if line else text


def source_line(variable: Variable) -> str:
    """Return the user's line that made the variable, or else its nearest ancestor."""
    candidates, indirect = [variable], ""
    for candidate in candidates:
        # A line that merely called a library says less than one that built the op.
        if line := own_line(candidate):
            return line
        indirect = indirect or _calling_line(candidate)
        if indirect and is_draw(variable):
            break
        if candidate.owner and len(candidates) < _SEARCH_LIMIT:
            candidates += candidate.owner.inputs
    return indirect


def own_line(variable: Variable) -> str:
    """Return the user's line that built the variable's op, if no library built it."""
    traces = getattr(variable.tag, "trace", ()) if variable.owner else ()
    frames = (trace[-1] for trace in traces if trace)
    return next((_line(frame) for frame in frames if _is_users(frame)), "")


def _calling_line(variable: Variable) -> str:
    for trace in getattr(variable.tag, "trace", ()):
        for frame in reversed(trace):
            if str(frame[0]).startswith(_CHECKING):
                break  # We had it built, so the user's line is only a call of ours.
            if _is_users(frame):
                return _line(frame)
    return ""


def _is_users(frame: tuple[Any, ...]) -> bool:
    return not str(frame[0]).startswith(_LIBRARY_FILES)


def _line(frame: tuple[Any, ...]) -> str:
    file, line, _, text = frame
    return f"{_file_name(file)}, line {line}" + (f": {text}" if text else "")


def _file_name(file: str) -> str:
    """Name a notebook's cell as its tracebacks do, not by its temporary file."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell and shell.compile.format_code_name(file)
    return " ".join(cell) if cell else f'File "{file}"'
