"""What each op does with the entries of its input: the one table that analyses read."""

from enum import Flag, auto
from functools import singledispatch

from pytensor.compile.ops import DeepCopyOp, ViewOp
from pytensor.graph import Op, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import (
    Alloc,
    ExtractDiag,
    Join,
    MakeVector,
    ScalarFromTensor,
    Split,
    TensorFromScalar,
)
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.extra_ops import Repeat
from pytensor.tensor.reshape import JoinDims, SplitDims
from pytensor.tensor.shape import Reshape, SpecifyShape
from pytensor.tensor.sort import SortOp
from pytensor.tensor.special import LogAddExp, XLog1PY, XLogY
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor


class Trait(Flag):
    """The first five are about the op's source, and each implies those before it."""

    #: Each entry is an entry of the source.
    SELECTS = auto()
    #: Each entry of the source is there, if there is any entry.
    COVERS = auto()
    #: Each is there exactly once.
    REARRANGES = auto()
    #: They come in the same order.
    KEEPS_ORDER = auto()
    #: And in the same shape.
    PASSES_ON = auto()
    #: The entries are those of all inputs together.
    JOINS = auto()
    #: Each entry depends on the same position of the broadcast inputs.
    ELEMENTWISE = auto()
    #: It moves no data at run time.
    FREE = auto()
    #: Its output waits for checks, so no obligation may be restated on its source.
    WAITS = auto()


_COVERS = Trait.SELECTS | Trait.COVERS
_REARRANGES = _COVERS | Trait.REARRANGES
_RESHAPES = _REARRANGES | Trait.KEEPS_ORDER | Trait.FREE
IDENTITY = _RESHAPES | Trait.PASSES_ON


@singledispatch
def traits_of(op: Op | None) -> Trait:
    return Trait(0)


def declare(traits: Trait, *classes: type[Op]) -> None:
    """State the traits of some op classes and their subclasses."""
    for each in classes:
        traits_of.register(each, lambda op: traits)


declare(IDENTITY, CheckAndRaise, DeepCopyOp, SpecifyShape, ViewOp)
declare(IDENTITY, ScalarFromTensor, TensorFromScalar)
declare(_RESHAPES, JoinDims, Reshape, SplitDims)
declare(_REARRANGES | Trait.FREE, DimShuffle)
declare(_REARRANGES, SortOp)
declare(_COVERS | Trait.FREE, Alloc)
declare(Trait.SELECTS | Trait.FREE, ExtractDiag, Split, Subtensor)
declare(Trait.SELECTS, AdvancedSubtensor, Repeat)
declare(Trait.JOINS, Join, MakeVector)
declare(Trait.ELEMENTWISE, Elemwise, LogAddExp, XLog1PY, XLogY)


def has_trait(x: Variable, trait: Trait) -> bool:
    """Say whether the op that makes `x` has a trait."""
    return trait in traits_of(x.owner_op)


def source_of(x: Variable, trait: Trait, waiting: bool = False) -> Variable | None:
    """Return the input whose entries `x` holds, if its op has `trait`.

    Only with `waiting` does it look through an op that waits for checks.
    """
    traits = traits_of(x.owner_op)
    if trait not in traits or (Trait.WAITS in traits and not waiting):
        return None
    return x.owner.inputs[x.index if Trait.PASSES_ON in traits else 0]
