"""Turning the guard and the rules on and off, in PyTensor's global rewrite database."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from pytensor.compile import optdb

from rewrites.backends.jax.passes import (
    ConcreteSizes,
    MovingWindows,
    PrepareFractions,
    PrepareStretches,
)
from rewrites.backends.linkers import our_linkers
from rewrites.broadcasting.passes import stretch_by_strides, stretch_operands
from rewrites.collector import later_full_collection
from rewrites.engine.registries import register, unregister
from rewrites.engine.rule import Stage
from rewrites.engine.stages import StageDatabase, StartOfPass
from rewrites.guard.branches import SeparateBranches
from rewrites.guard.passes import PlaceGuard, SealGuard
from rewrites.guard.stretch import Resize
from rewrites.kernels import FuseKernels, ReleaseKernels, SimplifyInnerGraphs
from rewrites.rules.tails.formula import WriteOutFormulas
from rewrites.samplers.check import CheckModel
from rewrites.samplers.data import ReadData
from rewrites.samplers.failed_start import watch_samplers
from rewrites.samplers.nutpie_functions import MarkResults
from rewrites.samplers.ode import CompileEquations
from rewrites.samplers.reuse import NoteDensity, ReuseCode
from rewrites.samplers.support import RejectOutsideSupport
from rewrites.samplers.swapped_data import FollowRows
from rewrites.slopes.passes import HoldsDatabase, ReleaseHolds
from rewrites.stock_fixes import wrap_stock_rewrites
from rewrites.stock_fixes.scan import RestoreRowShapes
from shape_infer.upstream import entry_names


class Pass(NamedTuple):
    name: str
    rewriter: Any
    tags: tuple[str, ...]
    #: A position in `optdb`, or the name of one of its equilibria.
    place: float | str
    is_final: bool = False


# numba and JAX index out of range, so they get the guard even with no rewrites.
_GUARDED = ("fast_run", "fast_compile", "numba", "jax")
_RULES = ("fast_run", "fast_compile")
# PyMC and nutpie select "canonicalize" and "stabilize" before they take a gradient.
# Plain "canonicalize", with which PyMC derives densities, must not select the guard.
_BEFORE_GRADIENT = ("stabilize",)

PASSES = [
    Pass("shapeproof_release_holds", ReleaseHolds(), _GUARDED, -0.7),
    Pass("shapeproof_check_model", CheckModel(), _GUARDED, -0.6),
    Pass("shapeproof_check_model", CheckModel(), _BEFORE_GRADIENT, "canonicalize"),
    Pass("shapeproof_reuse", ReuseCode(), ("numba",), -0.59),
    Pass("shapeproof_reuse", NoteDensity(), _BEFORE_GRADIENT, "canonicalize"),
    Pass("shapeproof_present_data", ReadData(), ("fast_run",), -0.58),
    Pass("shapeproof_present_data", ReadData(), _BEFORE_GRADIENT, "canonicalize"),
    Pass("shapeproof_swapped_rows", FollowRows(), _BEFORE_GRADIENT, "canonicalize"),
    Pass("shapeproof_support", RejectOutsideSupport(), _GUARDED, -0.55),
    Pass(
        "shapeproof_support", RejectOutsideSupport(), _BEFORE_GRADIENT, "canonicalize"
    ),
    Pass("shapeproof_guard", PlaceGuard(), _GUARDED, -0.5),
    Pass("shapeproof_early_rules", StageDatabase(Stage.EARLY), _RULES, -0.4),
    Pass("shapeproof_guard", PlaceGuard(), _BEFORE_GRADIENT, "canonicalize"),
    Pass(
        "shapeproof_early_rules",
        StageDatabase(Stage.EARLY),
        _BEFORE_GRADIENT,
        "canonicalize",
    ),
    Pass(
        "shapeproof_start_of_pass",
        StartOfPass(),
        (*_RULES, *_BEFORE_GRADIENT),
        "stabilize",
    ),
    Pass(
        "shapeproof_stable_rules",
        StageDatabase(Stage.STABLE),
        (*_RULES, *_BEFORE_GRADIENT),
        "stabilize",
        is_final=True,
    ),
    Pass(
        "shapeproof_rules_before_gradient",
        StageDatabase(Stage.BEFORE_GRADIENT),
        _BEFORE_GRADIENT,
        "stabilize",
        is_final=True,
    ),
    Pass(
        "shapeproof_holds",
        HoldsDatabase(),
        _BEFORE_GRADIENT,
        "stabilize",
        is_final=True,
    ),
    Pass("shapeproof_formulas", WriteOutFormulas(), _GUARDED, 1.9),
    Pass("shapeproof_late_rules", StageDatabase(Stage.LATE), _RULES, 3.5),
    Pass("shapeproof_equations", CompileEquations(), ("numba",), 4.4),
    Pass("shapeproof_row_shapes", RestoreRowShapes(), _GUARDED, 4.5),
    Pass("shapeproof_branches", SeparateBranches(), _GUARDED, 48.85),
    Pass("shapeproof_jax_windows", MovingWindows(), ("jax",), -0.3),
    Pass("shapeproof_jax_fractions", PrepareFractions(), ("jax",), 46),
    Pass("shapeproof_jax_sizes", ConcreteSizes(), ("jax",), 47),
    Pass(
        "shapeproof_inner_graphs",
        SimplifyInnerGraphs(),
        ("numba",),
        SimplifyInnerGraphs.POSITION,
    ),
    Pass("shapeproof_kernels", FuseKernels(), ("numba",), FuseKernels.POSITION),
    Pass("shapeproof_seal", SealGuard(), _GUARDED, 200),
    Pass("shapeproof_nutpie_results", MarkResults(), ("numba",), 201),
    Pass("shapeproof_release", ReleaseKernels(), ("numba",), ReleaseKernels.POSITION),
]
#: For a graph with a `Stretch`, enabled or not. Once one has been built, they stay.
STRETCH_PASSES = [
    ("stretch_operands", stretch_operands, "fast_run", 46),
    ("stretch_for_jax", PrepareStretches(), "jax", 47.1),
    # After fusion, and before any op is made to work in place.
    ("stretch_by_strides", stretch_by_strides, "minimum_compile", 49.45),
]

_lock = threading.RLock()
_undo_stretch_passes = ExitStack()
_undo: ExitStack | None = None
#: How many `enabled` blocks are open, and the state before the first of them.
_blocks, _was_enabled = 0, False


def _add_stretch_passes(for_good: bool = True) -> None:
    with _lock:
        for name, rewriter, tag, position in STRETCH_PASSES:
            if name not in entry_names(optdb):
                optdb.register(name, rewriter, tag, position=position)
                _undo_stretch_passes.callback(unregister, optdb, name)
        if for_good:
            _undo_stretch_passes.pop_all()


Resize.on_use = _add_stretch_passes


def enable() -> None:
    """Guard and rewrite all that PyTensor compiles from now on, in every thread."""
    global _undo
    with _lock, ExitStack() as undo:
        if _undo is not None:
            return
        for name, rewriter, tags, place, is_final in PASSES:
            options: dict[str, Any]
            if isinstance(place, str):
                database, options = optdb[place], {"final_rewriter": is_final}
            else:
                database, options = optdb, {"position": place}
            register(
                database,
                name,
                rewriter,
                "shapeproof",
                *tags,
                use_db_name_as_tag=False,
                **options,
            )
            undo.callback(unregister, database, name)
        _add_stretch_passes(for_good=False)
        undo.callback(_undo_stretch_passes.close)
        wrap_stock_rewrites(undo)
        undo.enter_context(our_linkers())
        watch_samplers(undo)
        undo.enter_context(later_full_collection())
        _undo = undo.pop_all()


def disable() -> None:
    """Put PyTensor back as it was. Functions that are compiled stay as they are."""
    global _undo
    with _lock:
        if _undo is not None:
            _undo.close()
            _undo = None


@contextmanager
def enabled() -> Iterator[None]:
    """Enable for a block, and then restore whichever state there was.

    Blocks may overlap, as in threads: the last one to end restores the state.
    """
    global _blocks, _was_enabled
    with _lock:
        if not _blocks:
            _was_enabled = _undo is not None
        enable()
        _blocks += 1
    try:
        yield
    finally:
        with _lock:
            _blocks -= 1
            (enable if _blocks or _was_enabled else disable)()
