"""One shape rule for each op, by family. Importing this package registers them."""

from shape_infer.ops import (
    blockwise,
    creation,
    elemwise,
    indexing,
    inner_graphs,
    layout,
    linalg,
    random,
    signal,
)

__all__ = [
    "blockwise",
    "creation",
    "elemwise",
    "indexing",
    "inner_graphs",
    "layout",
    "linalg",
    "random",
    "signal",
]
