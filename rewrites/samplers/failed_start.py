"""Adding the cause to the error of a sampler that could not start.

Only the sampler knows that it failed, so nothing is looked at before. PyMC has no hook
for that. `sys.monitoring` shows an error as it leaves a function, and changes no code.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CodeType
from typing import Any
from weakref import WeakKeyDictionary

from pytensor.graph import FunctionGraph

from rewrites.samplers.swapped_data import misfit
from shape_infer.checking.models import is_model

#: What nutpie and PyMC say.
_FAILURES = (
    "All initialization points failed",
    "Initial evaluation of model at starting point failed",
    "Bad initial energy",
)
#: Modules and functions. Each has the local variables `model` and `initvals`.
_SAMPLERS = {("pymc.sampling.mcmc", "sample"), ("pymc.sampling.jax", "sample_jax_nuts")}
_FUNCTIONS = {function for _, function in _SAMPLERS}
#: The classes in which nutpie reports that a compiled function has failed.
_FROM_RUST = ("RuntimeError", "PanicException")
#: The ids that Python reserves for no kind of tool.
_TOOL_IDS = (3, 4)
_HEADING = "The sampler could not start."
#: For as long as each function lives.
_compiled: WeakKeyDictionary[FunctionGraph, tuple[Any, Any]] = WeakKeyDictionary()


@contextmanager
def diagnosing_start(model: Any, initvals: Any = None) -> Iterator[None]:
    """Add the cause to the error of a sampler that does not start in this block."""
    try:
        yield
    except RuntimeError as error:
        _add_cause(error, model, initvals)
        raise


def watch_samplers(undo: ExitStack) -> None:
    """Do so for PyMC's own functions, until `undo` closes."""
    monitoring, unwind = sys.monitoring, sys.monitoring.events.PY_UNWIND
    tool = next((k for k in _TOOL_IDS if monitoring.get_tool(k) is None), None)
    if tool is not None:
        monitoring.use_tool_id(tool, "shapeproof")
        undo.callback(monitoring.free_tool_id, tool)
        monitoring.register_callback(tool, unwind, _on_leaving)
        undo.callback(monitoring.register_callback, tool, unwind, None)
        monitoring.set_events(tool, unwind)
        undo.callback(monitoring.set_events, tool, 0)


def remember(fgraph: FunctionGraph, model: Any, initvals: Any) -> None:
    """Note the model of a function that nutpie compiles, and may sample in a later call."""
    _compiled[fgraph] = model, initvals


def _on_leaving(code: CodeType, offset: int, error: BaseException) -> None:
    if code.co_name not in _FUNCTIONS:
        return
    frame = sys._getframe(1)
    function = frame.f_globals.get("__name__"), code.co_name
    if function in _SAMPLERS:
        _add_cause(error, frame.f_locals.get("model"), frame.f_locals.get("initvals"))
    elif function == ("nutpie.sample", "sample"):
        compiled = frame.f_locals.get("compiled_model")
        logp: Any = getattr(compiled, "logp_func", None)
        if hasattr(logp, "maker") and logp.maker.fgraph in _compiled:
            model, initvals = _compiled[logp.maker.fgraph]
            is_failure = type(error).__name__ in _FROM_RUST
            if is_failure and (cause := misfit(compiled, model)):
                raise cause from None
            _add_cause(error, model, initvals)


def _add_cause(error: BaseException, model: Any, initvals: Any) -> None:
    said = f"{error}\n{error.__cause__}"
    if _HEADING in said or not any(text in said for text in _FAILURES):
        return
    if not is_model(model):
        return
    from rewrites.samplers.diagnosis import diagnose

    # Whatever goes wrong in here, the user must get the sampler's own error.
    with suppress(Exception):
        if cause := diagnose(model, initvals):
            error.args = (f"{_HEADING} {cause}\n\nThe sampler said: {error}",)
