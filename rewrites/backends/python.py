"""The linker of `FAST_COMPILE`, which PyMC uses for initial points and for shapes."""

from typing import Any

from pytensor import config
from pytensor.link.vm import VM, Loop, VMLinker


class PythonLinker(VMLinker):
    """Stock's has a C compiler build its C loop, for a second, even if it needs none."""

    def make_vm(
        self,
        nodes: Any,
        thunks: Any,
        input_storage: Any,
        output_storage: Any,
        storage_map: Any,
        post_thunk_clear: Any,
        computed: Any,
        compute_map: Any,
        updated_vars: Any,
    ) -> VM:
        special = [self.use_cloop, self.callback, self.callback_input, self.lazy]
        special += [self.allow_partial_eval, config.vm__lazy, config.profile_memory]
        if any(special) or any(thunk.lazy for thunk in thunks):
            return super().make_vm(
                *(nodes, thunks, input_storage, output_storage, storage_map),
                *(post_thunk_clear, computed, compute_map, updated_vars),
            )
        cleared = [storage_map[var] for var in self.no_recycling]
        return Loop(
            *(self.fgraph, nodes, thunks, cleared, storage_map),
            *(input_storage, output_storage, updated_vars, post_thunk_clear),
        )
