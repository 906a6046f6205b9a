"""What differs between the versions that we support, and the private names that we use.

No other module tests a version, or touches a private name of PyTensor, PyMC, nutpie or
numba. Only PyTensor is imported here: the others load in the function that needs them.
"""

from typing import Any, NamedTuple

from pytensor import config
from pytensor.compile.aliasing import Supervisor
from pytensor.compile.mode import _CACHED_RUNTIME_MODES, Mode
from pytensor.graph import FunctionGraph, Op, clone_replace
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

# PyMC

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
