from shape_infer.sizes import Dim, Verdict, eq, maximum, minimum, ne, prove

__all__ = ["Dim", "Verdict", "eq", "maximum", "minimum", "ne", "prove"]
