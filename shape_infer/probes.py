"""Probes: the integers that only a call can tell, each read off one variable."""

from enum import Enum
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Variable
from pytensor.tensor.shape import Shape_i

from shape_infer.declared import declared_shape
from shape_infer.describe import describe
from shape_infer.sizes import SizeLike, Symbol


class Measure(Enum):
    """What is read. The value is how the result is printed."""

    LENGTH = "{name}.shape[{at}]"
    ENTRY = "{name}[{at}]"
    # An empty array has lowest 0 and highest -1, which are in range for any axis.
    LOWEST = "min({name})"
    HIGHEST = "max({name})"
    COUNT = "count({name})"

    def read(self, data: Any, at: int = 0) -> int:
        """Take this measure of a value."""
        if self is Measure.LENGTH:
            return int(np.shape(data)[at])
        data = np.asarray(data)
        match self:
            case Measure.ENTRY:
                return int(data.flat[at]) if at < data.size else 0
            case Measure.LOWEST:
                return int(data.min()) if data.size else 0
            case Measure.HIGHEST:
                return int(data.max()) if data.size else -1
        return int(np.count_nonzero(data))


class Probe(NamedTuple):
    variable: Variable
    measure: Measure
    #: The axis of a length, or the flat position of an entry.
    at: int = 0

    @property
    def declared(self) -> SizeLike | None:
        """The size that the user gave to the probed axis, if any."""
        shape = declared_shape(self.variable) if self.measure is Measure.LENGTH else ()
        return shape[self.at] if shape else None

    def symbol(self, attempt: int = 0) -> Symbol:
        """Return the symbol for this probe, with the bounds that its type gives."""
        # The serial makes symbols of the same variable equal across inferences.
        serial = 64 * int(self.variable.auto_name.removeprefix("auto_")) + self.at
        serial += attempt << 48
        name = describe(self.variable)
        if self.declared is not None:
            name = str(self.declared)
        elif self.measure is not Measure.ENTRY or self.variable.type.ndim:
            name = self.measure.value.format(name=name, at=self.at)
        if self.measure in (Measure.LENGTH, Measure.COUNT):
            return Symbol(name, min=0, serial=serial)
        low, high = limits_of(self.variable.type.dtype)
        if self.measure is Measure.HIGHEST and low == 0:
            low = -1
        return Symbol(name, min=low, max=high, serial=serial)

    def graph(self) -> Variable:
        """Return an int64 scalar that computes this probe."""
        if self.measure is Measure.LENGTH:
            return Shape_i(self.at)(self.variable)
        x = pt.as_tensor(self.variable)
        if self.measure is Measure.COUNT:
            return x.astype("bool").sum(dtype="int64")
        if self.measure is Measure.ENTRY:
            return (x.ravel()[self.at] if x.ndim else x).astype("int64")
        # The padding is the answer for an empty array, and is cut off from any other.
        is_lowest = self.measure is Measure.LOWEST
        padded = pt.concatenate([x.ravel().astype("int64"), [0 if is_lowest else -1]])
        entries = padded[: pt.maximum(x.size, 1)]
        return entries.min() if is_lowest else entries.max()


def limits_of(dtype: str) -> tuple[int | None, int | None]:
    """Return the least and greatest value of a dtype. Sizes never fill 64 bits."""
    if dtype == "bool":
        return 0, 1
    if dtype in ("int64", "uint64"):
        return None, None
    limits = np.iinfo(dtype)
    return int(limits.min), int(limits.max)
