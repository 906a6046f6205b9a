"""A table, such as units by times, as one row for each of its cells."""

import numpy as np
from pytensor.graph import Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc
from pytensor.tensor.elemwise import DimShuffle

from rewrites.engine.evidence import Evidence
from rewrites.engine.limits import Limit
from rewrites.engine.matching import gathered, made_by, static_size
from rewrites.engine.selection import Selection
from shape_infer.facts.traits import Trait, has_trait
from shape_infer.facts.walk import Walk

CELLS = Limit("cells of a table that are taken as rows", 2**21)
STEPS = Limit("ops and operands behind such a table", 200)


def as_rows(table: Variable, n: int, facts: Evidence) -> Variable | None:
    """Return ``table.ravel()``, built from data and from gathers of shorter vectors.

    Return None unless the table is elementwise work on those, with some data in it, and
    some cells share all that is not data.
    """
    shape = table.type.shape

    def behind(x: Variable) -> list[Variable] | None:
        if x.type.shape != shape or facts.data(x) is not None:
            return None
        if made_by(x, (Alloc, CheckAndRaise)):
            return x.owner.inputs[:1]
        is_step = has_trait(x, Trait.ELEMENTWISE) and x.owner.nout == 1
        return x.owner.inputs if is_step else None

    def is_labelled(x: Variable) -> bool:
        pair = gathered(x.owner.inputs[0] if made_by(x, DimShuffle) else x)
        return bool(pair and pair[0].ndim == 1 and facts.data(pair[1]) is not None)

    walk = Walk([table], behind, STEPS.most)
    others = [x for x in walk.ends if facts.data(x) is None]
    has_data = any(facts.number(x) is None for x in walk.ends if x not in others)
    if not has_data or any(static_size(x) is None for x in others):
        return None
    facts.within(STEPS, len(walk))
    unlabelled = [x for x in others if not is_labelled(x)]
    if (
        np.broadcast_shapes(*(x.type.shape for x in unlabelled), [1] * len(shape))
        == shape
    ):
        return None
    facts.within(CELLS, n)
    whole = {x.owner.inputs[0] if made_by(x, DimShuffle) else x for x in unlabelled}
    select = Selection(facts, stops=whole.__contains__)
    return select.entries(table, *np.unravel_index(np.arange(n), shape))
