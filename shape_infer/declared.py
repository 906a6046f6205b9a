"""Inputs whose shapes the user declares in named sizes."""

from collections.abc import Sequence

import pytensor.tensor as pt
from pytensor.graph import Variable

from shape_infer.broadcasting import as_shape
from shape_infer.sizes import Dim, Size, SizeLike, symbols_of


def tensor(
    name: str | None,
    shape: Sequence[SizeLike | str | None],
    dtype: str | None = None,
) -> pt.TensorVariable:
    """Return an input whose shape holds ints, `Dim`s, expressions, names or None.

    A name stands for ``Dim(name)``. The guard enforces the shape at each call.
    """
    sizes = as_shape(shape, f"the shape of {name}")
    for size in sizes:
        if isinstance(size, Size) and not all(
            isinstance(symbol, Dim) for symbol in symbols_of(size)
        ):
            raise TypeError(
                f"the shape of {name} holds {size}, which is no expression of Dims"
            )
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
