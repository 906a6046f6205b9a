"""Where indexing stretches an axis of length 1, whatever the axis's type says."""

from dataclasses import dataclass

from shape_infer.obligations import Obligation
from shape_infer.sizes import SizeLike


@dataclass(frozen=True, eq=False, kw_only=True)
class Stretching(Obligation):
    """An index array or a written value has an axis of length `m`, where `n` is needed.

    It is valid if `m` is 1. Rewrites and gradients take the two to be equal, so the guard
    writes the stretch out wherever it may happen.
    """

    #: Among the node's inputs.
    position: int
    #: Counted from the end, so that it also holds for a batch.
    axis: int

    @property
    def lengths(self) -> tuple[SizeLike, SizeLike]:
        return self.fields["m"], self.fields["n"]
