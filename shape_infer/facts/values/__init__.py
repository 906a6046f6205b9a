"""What is known of integer and boolean values: a few entries, or bounds on all."""

from shape_infer.facts.known import Span
from shape_infer.facts.values.entries import as_claim, as_size, entries_of
from shape_infer.facts.values.folding import folded
from shape_infer.facts.values.spans import span_of

__all__ = ["Span", "as_claim", "as_size", "entries_of", "folded", "span_of"]
