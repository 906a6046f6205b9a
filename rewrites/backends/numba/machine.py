"""Turn LLVM text into machine code, with llvmlite alone.

numba would optimise and compile a function anew inside each of its callers, and would
keep it for good. This code is compiled once, called by its address, and freed.
"""

from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

import llvmlite
import llvmlite.binding as llvm
from numba.core.registry import cpu_target

from rewrites.backends.numba import objects, symbols

VERSION = 1  # Of what this file makes of a text.
#: So many pieces of code stay in memory, by their text, when no function uses them.
KEPT = 64


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    @staticmethod
    def host() -> "Target":
        """The processor that numba compiles for, which its settings can change."""
        return Target(*cpu_target.target_context.codegen().magic_tuple())

    @property
    def lanes(self) -> int:
        return 8 if "+avx512f" in self.features.split(",") else 4

    def machine(self) -> llvm.TargetMachine:
        target = llvm.Target.from_triple(self.triple)
        # As numba chooses, since the same loader takes the code.
        reloc = {"x86": "static", "ppc": "pic"}.get(target.name[:3], "default")
        return target.create_target_machine(
            self.cpu, self.features, opt=3, reloc=reloc, jit=True
        )


class Code:
    """The functions of one text, which can be called for as long as this lives."""

    def __init__(self, text: str):
        target = Target.host()
        described = repr((VERSION, llvmlite.__version__, target)) + text
        self.digest = sha256(described.encode()).hexdigest()
        content = objects.read(self.digest)
        if content is None:
            content = emit_object(text, target)
            objects.write(self.digest, content)
        symbols.bind(text)
        empty = llvm.parse_assembly("")
        self._engine = llvm.create_mcjit_compiler(empty, target.machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(content))
        self._engine.finalize_object()

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)


load = lru_cache(KEPT)(Code)


def emit_object(text: str, target: Target) -> bytes:
    machine = target.machine()
    # A context of its own takes the module's types and constants away with it.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = options.slp_vectorization = False
        with (
            llvm.create_pass_builder(machine, options) as builder,
            builder.getModulePassManager() as passes,
        ):
            passes.run(module, builder)
        return machine.emit_object(module)
