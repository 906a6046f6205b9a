"""Bounds on the values of tensors, as floating-point arithmetic computes them."""

from shape_infer.facts.ranges.analysis import Ranges
from shape_infer.facts.ranges.interval import FALSE, NAN, TRUE, Interval

__all__ = ["FALSE", "NAN", "TRUE", "Interval", "Ranges"]
