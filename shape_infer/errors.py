"""The errors that a broken obligation raises."""

from string import Formatter
from typing import Any


class _TemplateFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        # "{0:?text}" is the text where the value is 1. At compile time it may be open.
        if format_spec.startswith("?"):
            return format_spec[1:] if value == 1 else ""
        return str(value)


class ShapeError(ValueError, AssertionError):
    """Lengths that do not fit together.

    ``ShapeError(template, *values)`` formats its text only when it is shown, because
    compiled code can raise integers cheaply but not strings.

    It is an ``AssertionError`` too: ``specify_shape`` raises that class, and it is the
    only one that PyTensor lets out of a rewrite.
    """

    def __str__(self) -> str:
        if len(self.args) < 2:
            return super().__str__()
        return _TemplateFormatter().format(*self.args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self)!r})"


class IndexRangeError(ShapeError, IndexError):
    """An index out of range, or a mask of the wrong length."""


class DataError(ShapeError):
    """Data that no parameter value makes possible, or that would be read as other data."""


class DataWarning(UserWarning):
    """Data that are probably taken for something else than was meant."""


class DimensionWarning(UserWarning):
    """Two differently named dimensions meet, and fit only because they are as long."""
