"""A quick test of sign, with which the constructors simplify."""

from collections.abc import Callable, Mapping

from shape_infer.sizes.intervals import Bounds
from shape_infer.sizes.polynomial import NO_RANGES, Atom, Poly, bounds, replace_term

# True only if the polynomial is certainly >= 0.
SignTest = Callable[[Poly], bool]


def acts_as(atom: Atom, coefficient: int) -> str | None:
    """Whether coefficient * atom is a "max" or a "min" of its scaled arguments."""
    if atom.kind not in ("min", "max"):
        return None
    return "max" if (atom.kind == "max") == (coefficient > 0) else "min"


def plainly_nonnegative(
    p: Poly, ranges: Mapping[Atom, Bounds] = NO_RANGES, steps: int = 3
) -> bool:
    """Whether p >= 0 by intervals, after opening up to `steps` minima and maxima."""
    low, high = bounds(p, ranges)
    if low is not None and low >= 0:
        return True
    if not steps or (high is not None and high < 0):
        return False
    # Opening a minimum loses nothing, so those go first.
    extrema = [
        (kind == "min", m[0].order, m[0])
        for m, c in p.items()
        if len(m) == 1 and len(m[0].args) <= 4 and (kind := acts_as(m[0], c))
    ]
    if not extrema or len(extrema) > steps:
        return False
    is_minimum, _, atom = max(extrema, key=lambda entry: entry[:2])
    return (all if is_minimum else any)(
        plainly_nonnegative(replace_term(p, atom, arg), ranges, steps - 1)
        for arg in atom.args
    )
