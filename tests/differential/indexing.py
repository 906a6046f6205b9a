"""Random indices, basic and advanced."""

from dataclasses import dataclass

from tests.differential.builder import as_tuple, joint_unit, require
from tests.differential.language import Broadcast


@dataclass(frozen=True)
class Entry:
    """One comma-separated part of an index."""

    source: str
    #: "slice", "new", "scalar" or "array".
    kind: str
    #: How many axes of the indexed tensor it consumes.
    axes: int = 1
    #: For an array: its shape (a mask's is its count), and which axes are static 1.
    shape: str = "()"
    unit: tuple[bool, ...] = ()


@dataclass(frozen=True)
class Index:
    entries: tuple[Entry, ...]

    def __str__(self):
        return ", ".join(entry.source for entry in self.entries)

    @property
    def arrays(self):
        return [entry for entry in self.entries if entry.kind == "array"]

    @property
    def has_new_axis(self):
        return any(entry.kind == "new" for entry in self.entries)

    def broadcasts(self):
        target = f"np.broadcast_shapes{as_tuple(e.shape for e in self.arrays)}"
        return [Broadcast(each.shape, each.unit, target, True) for each in self.arrays]

    def result_unit(self, value):
        """Return which axes of `value[self]` are statically 1."""
        unit, axis, advanced_at = [], 0, set()
        for entry in self.entries:
            if entry.kind == "new":
                unit.append(True)
            elif entry.kind == "slice":
                unit.append(entry.source == ":" and value.unit[axis])
            else:
                advanced_at.add(len(unit))
            axis += entry.axes
        unit += value.unit[axis:]
        if self.arrays:
            # Adjacent advanced indices stay in place; separated ones go first.
            at = min(advanced_at) if len(advanced_at) == 1 else 0
            unit[at:at] = joint_unit(*(entry.unit for entry in self.arrays))
        return tuple(unit)


def random_index(b, value, advanced, new_axis_chance):
    """Return an index for `value`, often the last one again if that still fits."""
    if b.last_index and b.last_index[1] == value.shape and b.chance(0.5):
        require(b.chance(new_axis_chance) or not b.last_index[0].has_new_axis)
        return b.last_index[0]
    require(value.ndim)
    count = b.rng.randint(1, value.ndim)
    forced = b.rng.randrange(count)
    entries, axis = [], 0
    while axis < count:
        if advanced and (axis == forced or b.chance(0.45)):
            arrays = Index(tuple(entries)).arrays
            entry = _array(b, value.lengths[axis:], arrays[0] if arrays else None)
        elif axis != forced and b.chance(0.4):
            entry = Entry(":", "slice")
        elif b.chance(0.3):
            entry = _scalar(b, value.lengths[axis])
        else:
            entry = _slice(b)
        entries.append(entry)
        axis += entry.axes
    if b.chance(new_axis_chance):
        entries.insert(b.rng.randint(0, len(entries)), Entry("None", "new", axes=0))
    index = Index(tuple(entries))
    b.last_index = index, value.shape
    return index


def _scalar(b, length):
    if b.chance(0.3):
        return Entry(str(b.input([], "index", length)), "scalar")
    return Entry(
        b.pick("0", "0", "1", "2", "-1", "-1", "-2", f"{length} - 1"), "scalar"
    )


def _slice(b):
    def bound():
        if b.chance(0.4):
            return ""
        if b.chance(0.75):
            return b.rng.randint(-4, 4)
        return b.length() if b.chance(0.5) else b.input([], "bound")

    step = b.pick("", "", "", "", ":1", ":2", ":-1", ":-1", ":-2", ":3")
    return Entry(f"{bound()}:{bound()}{step}", "slice")


def _array(b, lengths, first):
    """Return an index array for the axes `lengths` that broadcasts with `first`."""
    tie = first and f"{first.shape}[-1]"
    size = int(b.example(tie)) if first else b.rng.randint(1, 4)
    extent = b.example(lengths[0])
    kinds = ["input"] * 5 + ["constant"] * 2 + ["arange"] * 2
    kinds += ["again"] if first else ["mask"] * 3 + ["constant mask"]
    match b.pick(*kinds):
        case "again":
            return first if first.axes == 1 else _array(b, lengths, first)
        case "input":
            ties = b.pick([tie], [tie], [tie], [tie], [None, tie], [None, 1], [1])
            i = b.input(ties, "index", lengths[0])
            return Entry(str(i), "array", 1, f"{i}.shape", i.unit)
        case "constant":
            require(extent and size)
            entries = [b.rng.randrange(-extent, extent) for _ in range(size)]
            return Entry(f"np.array({entries})", "array", 1, f"({size},)", (size == 1,))
        case "arange":
            n = b.length(tie or lengths[0])
            forms = ["xp.arange({})", "xp.arange({})", "xp.arange({})[::-1]"]
            forms += [] if first else ["xp.arange({} - 1) + 1", "xp.arange(0, {}, 2)"]
            source = b.pick(*forms).format(n)
            return Entry(source, "array", 1, f"({source}).shape", (False,))
        case "mask":
            source, mask = b.condition(lengths[: b.pick(1, 1, 1, 2)])
            return Entry(source, "array", mask.ndim, f"({source}.sum(),)", (False,))
        case "constant mask":
            require(extent)
            source = f"np.array({[b.chance(0.6) for _ in range(extent)]})"
            return Entry(source, "array", 1, f"({source}.sum(),)", (False,))
