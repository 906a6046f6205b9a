"""A model's log density, term by term, in the variables that the user wrote.

`model.logp` copies and rewrites the whole graph, which takes most of a check's time and
drops names. Here a random variable stands for its own value, so nothing is copied.
"""

import warnings
from collections import Counter
from typing import Any

import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.tensor import TensorVariable

from shape_infer.upstream import logprob
from shape_infer.written import as_written, class_name, is_draw, parameters_of


def terms_of(model: Any, factors: list[Variable]) -> dict[Variable, Variable]:
    """Return the log density of some random variables and potentials, with no Jacobian."""
    outputs = Counter(rv.owner for rv in model.basic_RVs)
    potentials, observed = set(model.potentials), set(model.observed_RVs)
    terms: dict[Variable, Any] = {}
    with warnings.catch_warnings(action="ignore"):
        for factor in factors:
            if factor in potentials:
                terms[factor] = factor
            elif outputs[factor.owner] == 1:
                value = model.rvs_to_values[factor] if factor in observed else factor
                terms[factor] = _own_term(factor, value)
        if derived := [factor for factor in factors if terms.get(factor) is None]:
            found = model.logp(derived, jacobian=False, sum=False)
            terms.update(zip(derived, found, strict=True))
    return {factor: terms[factor] for factor in factors}


def is_plain_prior(rv: Variable) -> bool:
    """Say whether all parameters are single finite numbers, which hold no mistake of data."""
    if not is_draw(rv) or getattr(rv.owner.op, "ndim_supp", None) != 0:
        return False
    parameters = [as_written(v)[0] for v in parameters_of(rv.owner)]
    return "Custom" not in class_name(rv.owner) and all(
        isinstance(v, Constant) and np.size(v.data) == 1 and np.isfinite(v.data).all()
        for v in parameters
    )


def _own_term(rv: Variable, value: Variable) -> Variable | None:
    """Return a distribution's own density, or None if PyMC must derive one."""
    import pymc as pm

    if not isinstance(rv, TensorVariable):
        return None
    try:
        if class_name(rv.owner) == "CensoredRV":
            term = pm.logp(rv, value, warn_rvs=False)
        else:
            term = logprob(rv, value)
    except Exception:
        return None
    return term if isinstance(term, TensorVariable) else None
