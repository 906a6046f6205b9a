"""What has been compiled for the graphs that were used last."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

from pytensor.compile import optdb
from pytensor.graph import Variable

from rewrites.engine.database import database
from rewrites.reuse.key import graph_key
from shape_infer.upstream import all_entry_names, configuration

#: PyTensor changes its global configuration while it rewrites, so threads take turns.
compiling = threading.RLock()


class Kept[T]:
    """Keeps up to `size` results for the life of the process, and drops the oldest.

    The key is `graph_key`, the rules, the names of all other rewrites, and PyTensor's
    configuration. An entry holds its graph, which must hold no data but its constants.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self._entries: OrderedDict[
            Hashable, tuple[Sequence[Variable], Sequence[Variable], T]
        ] = OrderedDict()

    def get(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        build: Callable[[], T],
        *options: Hashable,
    ) -> T:
        """Return what `build` gave for an equal graph. It must leave the graph alone."""
        with compiling:
            if (graph := graph_key(inputs, outputs)) is None:
                return build()
            entry = self._entries.pop((graph, options, _rewriting()), None)
            # The constants of the kept graph may have been changed in place.
            if entry is None or graph_key(*entry[:2]) != graph:
                entry = inputs, outputs, build()
            # Building may have imported modules that register rewrites.
            self._entries[graph, options, _rewriting()] = entry
            while len(self._entries) > self.size:
                self._entries.popitem(last=False)
            return entry[2]

    def __len__(self) -> int:
        return len(self._entries)


def _rewriting() -> Hashable:
    return tuple(database.rules.values()), all_entry_names(optdb), configuration()
