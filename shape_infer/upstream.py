"""What differs between the versions that we support, and the private names that we use.

No other module tests a version, or touches a private name of PyTensor, PyMC, nutpie or
numba. Only PyTensor is imported here: the others load in the function that needs them.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise, starmap
from math import prod
from typing import Any, NamedTuple

from pytensor import config
from pytensor.compile.aliasing import Supervisor
from pytensor.compile.mode import _CACHED_RUNTIME_MODES, Mode
from pytensor.graph import FunctionGraph, Op, Variable, clone_replace
from pytensor.graph.features import Feature
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import SequentialNodeRewriter
from pytensor.graph.rewriting.db import (
    RewriteDatabase,
    RewriteDatabaseQuery,
    SequenceDB,
)
from pytensor.graph.traversal import explicit_graph_inputs
from pytensor.tensor.linalg import products
from pytensor.tensor.rewriting.subtensor import _advanced_indices_jointly_unique
from pytensor.tensor.subtensor import _sum_grad_over_bcasted_dims
from pytensor.tensor.utils import _parse_gufunc_signature

# Differences between versions

#: The ops from a square matrix to another. `Sqrtm` is new in PyTensor 3.4.
MATRIX_FUNCTIONS = [
    getattr(products, name) for name in ("Expm", "Sqrtm") if hasattr(products, name)
]

# PyTensor

are_indices_unique = _advanced_indices_jointly_unique
parse_gufunc_signature = _parse_gufunc_signature
register_vectorize = _vectorize_node.register
sum_grad_over_broadcast = _sum_grad_over_bcasted_dims


def props(op: Op) -> dict[str, Any]:
    """Return the values of an op's `__props__`, by name and in order."""
    return op._props_dict()


def feature_of[T: Feature](fgraph: FunctionGraph, kind: type[T]) -> T | None:
    return next((each for each in fgraph._features if isinstance(each, kind)), None)


def supervisor_of(fgraph: FunctionGraph) -> Supervisor | None:
    return getattr(fgraph, "_supervisor", None)


def has_mode(fgraph: FunctionGraph) -> bool:
    return hasattr(fgraph, "_compile_mode")


def query_of(mode: Mode) -> RewriteDatabaseQuery:
    return mode._optimizer


def default_modes() -> list[Mode]:
    """Return the modes that PyTensor has made from its flags, and keeps."""
    return list(_CACHED_RUNTIME_MODES.values())


def entry_names(database: RewriteDatabase) -> set[str]:
    """Return the database's own set of its entries' names, which leaves out tags."""
    return database._names


def entries_by_tag(database: RewriteDatabase) -> dict[str, Any]:
    """Return the database's own table from each tag or name to a set of rewriters."""
    return database.__db__


def entry_options(database: RewriteDatabase) -> list[dict[str, Any]]:
    """Return the database's own tables of what `register` was told, by entry name."""
    names = ("__position__", "__final__", "__cleanup__")
    return [getattr(database, name) for name in names if hasattr(database, name)]


def position_of(database: RewriteDatabase, name: str) -> float:
    return database.__position__.get(name, 0)


def forget_ops(database: SequenceDB) -> None:
    """Empty the tables in which a database's passes keep every op that they have seen."""
    for name in list(entry_names(database)):
        for entry in list(database.__db__.get(name, ())):
            inner = getattr(entry, "node_rewriter", None)
            if isinstance(entry, SequenceDB):
                forget_ops(entry)
            elif isinstance(inner, SequentialNodeRewriter):
                inner.tracker.get_trackers.cache_clear()


def all_entry_names(database: RewriteDatabase) -> frozenset[str]:
    """Return the names of a database's entries, and of those in the databases inside."""
    entries = [database[name] for name in database._names]
    inner = (all_entry_names(e) for e in entries if isinstance(e, RewriteDatabase))
    return frozenset(database._names).union(*inner)


def configuration() -> tuple[str, ...]:
    """Return PyTensor's settings, less those that it changes for each compilation."""
    names = config._config_var_dict.keys() - {"mode", "traceback__limit"}
    # Its default is found by compiling, which takes seconds.
    names -= {"blas__ldflags"}
    return tuple(repr(getattr(config, name)) for name in sorted(names))


# numba


def llvm_value(struct: Any) -> Any:
    """Return the LLVM value of one of numba's struct proxies, such as an array."""
    return struct._getvalue()


def numba_helper(symbol: str) -> int:
    """Return the address of a C function of numba's runtime, by numba's symbol for it."""
    from numba import _helperlib
    from numba.core.runtime import _nrt_python

    family, _, name = symbol.partition("_")
    helpers = {"NRT": _nrt_python, "numba": _helperlib}[family].c_helpers
    return helpers[name]


def meminfo_type() -> Any:
    """Return the class that takes over memory from numba's runtime, as a buffer."""
    from numba.core.runtime import _nrt_python

    return _nrt_python._MemInfo


# nutpie

#: What nutpie calls the one input of both of its functions.
NUTPIE_POINT = "_unconstrained_point"

#: It rewrites the log density, and compiles it with its gradient, and then the trace.
NUTPIE_COMPILER = "nutpie.compile_pymc._make_functions"
#: It does so for PyMC's own NUTS, without the trace.
NUTS_COMPILER = "pymc.model.core.ValueGradFunction.__init__"
NUTS_POINTS = (NUTPIE_POINT, "joined_inputs")


def nuts_progress(frame: Any, model: Any) -> tuple[dict[str, Any], Any] | None:
    """Return either compiler's shapes by name, and what its trace adds to a point.

    That is None while it compiles the density. All is None unless the function takes a
    vector of all the model's values, and the density comes with its gradient.
    """
    call = frame.f_locals
    if "shapes" in call:
        progress = call["shapes"], call.get("remaining_rvs")
        return progress if call["compute_grad"] and call["join_expanded"] else None
    is_whole = call["grad_vars"] == model.value_vars and len(call["costs"]) == 1
    if not (is_whole and call["compute_grads"]):
        return None
    return {name: x.shape for name, x in call["initial_point"].items()}, None


def compiled_pymc_model(
    model: Any,
    shapes: dict[str, tuple[int, ...]],
    start: Callable[[Any], dict[str, Any]],
    functions: Sequence[Any],
    user_data: Any,
    alive: Any,
    graphs: Sequence[Any],
) -> Any:
    """Return nutpie's model for the trace's `shapes`, with the value variables first.

    `functions` have the addresses of the density and the trace. The model holds `alive`.
    """
    from nutpie import compile_pymc

    names, count = list(shapes), len(model.value_vars)
    ends = [0, *accumulate(map(prod, shapes.values()))]
    layout = names, list(starmap(slice, pairwise(ends))), list(shapes.values())
    transformed = [
        model.rvs_to_values[rv].name
        for rv in model.free_RVs
        if model.rvs_to_transforms.get(rv) is not None
    ]
    dims, coords = compile_pymc._prepare_dims_and_coords(model, layout, transformed)
    return compile_pymc.CompiledPyMCModel(
        dims=dims,
        reparameterized_names=transformed,
        compiled_logp_func=functions[0],
        compiled_expand_func=functions[1],
        initial_point_func=compile_pymc._rv_dict_to_flat_array_wrapper(
            start, names[:count], layout[2][:count]
        ),
        shared_data={"alive": alive},
        shared_var_keys={},
        user_data=user_data,
        n_expanded=ends[-1],
        shape_info=layout,
        logp_func=graphs[0],
        expand_func=graphs[1],
        _n_dim=ends[count],
        _shapes=shapes,
        _coords=coords,
    )


# PyMC


def prefers_nuts(model: Any) -> bool:
    """Say whether nutpie suits, and PyMC gives NUTS every variable that has a gradient."""
    from pymc.sampling import mcmc

    def chosen(rv: Any) -> type:
        return max(mcmc.STEP_METHODS, key=lambda step: step._competence(rv, True))

    return (
        mcmc._nutpie_meets_min_version()
        and {chosen(rv) for rv in model.free_RVs} == {mcmc.NUTS}
        and not model.discrete_value_vars
    )


def chains_and_cores(
    chains: int | None, cores: int | None, blas_cores: Any
) -> tuple[int, int, Callable[[], Any]]:
    """Return what `pymc.sample` makes of these, and its limit on the threads of BLAS."""
    from pymc.sampling import mcmc

    cores = min(4, mcmc._cpu_count()) if cores is None else cores
    chains = max(2, cores) if chains is None else chains
    context = mcmc._initialize_multiprocessing_context(None)
    limiter, cores, _ = mcmc.setup_cores_blas_cores(blas_cores, chains, cores, context)
    return chains, cores, limiter


#: It compiles SMC's prior, and then its likelihood, for a vector of floats.
SMC_COMPILER = "pymc.smc.kernels._logp_forw"


def smc_prior(frame: Any, graph: Any) -> Any:
    """Return the model's prior at the input of the graph that `SMC_COMPILER` compiles."""
    from pymc.pytensorf import join_nonshared_inputs

    call = frame.f_locals
    prior = frame.f_back.f_locals["model"].varlogp
    prior = clone_replace(prior, call.get("replace_int_input", {}))
    [prior], point = join_nonshared_inputs(
        call["point"], [prior], call["in_vars"], call["shared"]
    )
    roots = explicit_graph_inputs([graph])
    return clone_replace(prior, {point: next(roots, point)})


class OdeParts(NamedTuple):
    #: A function of the states, the time, the parameters and the sensitivities.
    system: Any
    times: Any
    first_sensitivities: Any


def ode_parts(equation: Any) -> OdeParts:
    """Return what a `pm.ode.DifferentialEquation` hands to SciPy."""
    return OdeParts(
        equation._augmented_func, equation._augmented_times, equation._sens_ic
    )


def logprob(rv: Variable, value: Variable) -> Any:
    """Return a distribution's own log density. Unlike `pm.logp`, it rewrites nothing."""
    from pymc.logprob.abstract import _logprob

    return _logprob(rv.owner.op, (value,), *rv.owner.inputs)
