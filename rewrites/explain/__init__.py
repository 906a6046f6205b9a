"""What the guard and the rules do to a graph or a model, as data, text and HTML."""

from rewrites.explain.explanation import Explanation
from rewrites.explain.run import explain

__all__ = ["Explanation", "explain"]
