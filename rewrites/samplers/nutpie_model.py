"""What `nutpie.compile_pymc_model` returns, for one fit, from code that is kept."""

from collections.abc import Collection, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from pytensor import config
from pytensor.compile.mode import get_mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph import Variable, rewrite_graph

from rewrites.reuse.template import Template
from rewrites.samplers.addresses import c_density, c_expand
from rewrites.samplers.data import with_present_data
from rewrites.samplers.densities import density, fixed_values, is_closed, record
from rewrites.samplers.starts import jittered_start
from shape_infer import shape_of, upstream

#: What becomes of a parameter that fails its check.
_REJECTING = "local_check_parameter_to_ninf_switch"
_IGNORING = "local_remove_check_parameter"
#: Each lives as long as its template.
_c_functions: WeakKeyDictionary[Template, Any] = WeakKeyDictionary()


def nutpie_model(
    model: Any, var_names: Collection[str] | None, initvals: Mapping | None
) -> Any:
    """Return a model for `nutpie.sample`, or None if only PyMC can tell what to do."""
    start = jittered_start(model, initvals)
    # An initial value of the wrong shape must not become the variable's shape.
    unforced = jittered_start(model) if initvals else start
    values = fixed_values(model, {k: np.shape(x) for k, x in unforced(0).items()})
    names = {value.name for value in values.values()}
    others = [
        x
        for x in model.unobserved_value_vars
        if x.name not in names and (var_names is None or x.name in var_names)
    ]
    [logp] = with_present_data(model, [model.logp()], values)
    recorded = with_present_data(model, others, values)
    shapes = {x.name: x.type.shape for x in values.values()}
    shapes |= {x.name: _shape(new) for x, new in zip(others, recorded, strict=True)}
    is_fixed = all(isinstance(n, int) for shape in shapes.values() for n in shape)
    if not is_fixed or not is_closed([logp, *recorded], values.values()):
        return None

    # These are the rewrites that nutpie and PyMC select.
    checks = _REJECTING if model.check_bounds else _IGNORING
    passes = ["canonicalize", "stabilize"] + [checks] * (not model.check_bounds)
    mode = get_mode("NUMBA").including("random_make_inplace", checks)
    with config.change_flags(traceback__limit=config.traceback__compile_limit):
        logp = rewrite_graph(logp, include=passes)
    try:
        logp_template, logp_arrays = density(values.values(), [logp], mode)
    except (NotImplementedError, NullTypeGradError):
        return None  # PyMC has step methods that need no gradient.
    row_template, row_arrays = record(values.values(), recorded, mode)

    functions, tables = [], []
    for template, arrays, wrap in (
        (logp_template, logp_arrays, c_density),
        (row_template, row_arrays, c_expand),
    ):
        if template not in _c_functions:
            _c_functions[template] = wrap(template)
        functions.append(_c_functions[template])
        tables.append(functions[-1].user_data(arrays))
    return upstream.compiled_pymc_model(
        model,
        shapes,
        start,
        functions,
        user_data=np.array([table.ctypes.data for table in tables], np.int64),
        alive=(tables, logp_arrays, row_arrays),
        graphs=(logp_template, row_template),
    )


def _shape(x: Variable) -> tuple[Any, ...]:
    return shape_of(x) if None in x.type.shape else x.type.shape
