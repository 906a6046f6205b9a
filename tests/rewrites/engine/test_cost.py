import pytensor.scalar as ps
import pytensor.tensor as pt
import pytest
from pytensor.tensor.elemwise import Elemwise

from rewrites.engine.cost import DIVISION, SCALAR_CALL, cost_per_entry
from rewrites.kernels.ir import maths

FUNCTIONS = """exp expm1 log log1p log1mexp sigmoid softplus tanh sin cos erf erfc erfcx
gammaln psi arctan arcsinh erfinv gamma""".split()  # noqa: SIM905


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_is_priced_as_a_call_only_if_kernels_call_it(name):
    price = cost_per_entry(Elemwise(getattr(ps, name))(pt.vector()).owner)
    is_vectorised = ("digamma" if name == "psi" else name) in maths.__all__
    assert price > DIVISION and (price < SCALAR_CALL) == is_vectorised
