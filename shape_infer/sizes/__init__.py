"""Symbolic sizes, claims about them, and a prover. None of it imports PyTensor."""

from shape_infer.sizes.claims import (
    FALSE,
    TRUE,
    Claim,
    ClaimLike,
    all_of,
    any_of,
    conjuncts,
)
from shape_infer.sizes.lowering import evaluate, interpret, substitute, symbols_of
from shape_infer.sizes.prover.assumptions import Assumptions, prove
from shape_infer.sizes.prover.tiers import Verdict
from shape_infer.sizes.size import (
    Dim,
    Size,
    SizeLike,
    Symbol,
    complexity,
    eq,
    le,
    maximum,
    minimum,
    ne,
    rough_bounds,
    select,
)

__all__ = [
    "FALSE",
    "TRUE",
    "Assumptions",
    "Claim",
    "ClaimLike",
    "Dim",
    "Size",
    "SizeLike",
    "Symbol",
    "Verdict",
    "all_of",
    "any_of",
    "complexity",
    "conjuncts",
    "eq",
    "evaluate",
    "interpret",
    "le",
    "maximum",
    "minimum",
    "ne",
    "prove",
    "rough_bounds",
    "select",
    "substitute",
    "symbols_of",
]
