"""Inputs whose shapes the user declares in named sizes."""

from collections.abc import Sequence
from numbers import Integral

import pytensor.tensor as pt
from pytensor.graph import Variable

from shape_infer.sizes import Dim, Size, SizeLike, symbols_of


def tensor(
    name: str | None,
    shape: Sequence[SizeLike | str | None],
    dtype: str | None = None,
) -> pt.TensorVariable:
    """Return an input whose shape holds ints, `Dim`s, expressions, names or None.

    A name stands for ``Dim(name)``. The guard enforces the shape at each call.
    """
    if isinstance(shape, str | Size | Integral):
        raise TypeError(f"the shape of {name} must be a sequence, such as ({shape},)")
    sizes = tuple(_size(name, length) for length in shape)
    static = tuple(length if isinstance(length, int) else None for length in sizes)
    variable = pt.tensor(name, shape=static, dtype=dtype)
    variable.tag.declared_shape = tuple(
        None if isinstance(length, int) else length for length in sizes
    )
    return variable


def declared_shape(variable: Variable) -> tuple[Size | None, ...]:
    """Return an input's declared sizes, or an empty tuple if it has none."""
    shape = getattr(variable.tag, "declared_shape", ())
    # PyTensor copies tags to other variables, such as a scan's slices of a sequence.
    is_own = variable.owner is None and len(shape) == getattr(variable.type, "ndim", 0)
    return shape if is_own else ()


def _size(name: str | None, length: object) -> SizeLike | None:
    if isinstance(length, str):
        return Dim(length)
    if length is None or (
        isinstance(length, Size)
        and all(isinstance(symbol, Dim) for symbol in symbols_of(length))
    ):
        return length
    if isinstance(length, bool) or not isinstance(length, Integral):
        raise TypeError(
            f"the shape of {name} holds {length!r}: expected an int, a name, None, "
            "or an expression of Dims"
        )
    if int(length) < 0:
        raise ValueError(f"the shape of {name} holds the negative length {length}")
    return int(length)
