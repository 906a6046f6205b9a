import numpy as np
import pytensor
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph.fg import FrozenFunctionGraph

from rewrites.backends.numba.linker import StagedLinker
from rewrites.kernels.op import Kernel


def compile_as_kernel(inputs, outputs):
    kernel = Kernel(FrozenFunctionGraph.from_io(inputs, outputs))
    return pytensor.function(
        inputs, kernel(*inputs, return_list=True), mode=Mode(StagedLinker(), None)
    )


def compare_with_python(inputs, outputs, *calls):
    kernel = compile_as_kernel(inputs, outputs)
    reference = pytensor.function(
        inputs, outputs, mode=Mode("py", None), on_unused_input="ignore"
    )
    for arguments in calls:
        before = [np.copy(argument) for argument in arguments]
        with np.errstate(all="ignore"):
            expected = reference(*arguments)
        results = zip(outputs, kernel(*arguments), expected, strict=True)
        for output, actual, wanted in results:
            assert (actual.dtype, actual.shape) == (output.dtype, wanted.shape)
            if actual.dtype.kind == "f":
                tolerance = 1e-4 if actual.dtype == "float32" else 1e-10
                np.testing.assert_allclose(
                    actual, wanted, tolerance, tolerance, err_msg=str(output)
                )
            else:
                np.testing.assert_array_equal(actual, wanted, err_msg=str(output))
        np.testing.assert_equal(list(map(np.asarray, arguments)), before)


@pytest.fixture(scope="session")
def as_kernel():
    """Compile a graph, exactly as it is written, as one kernel."""
    return compile_as_kernel


@pytest.fixture(scope="session")
def compare():
    """Check a graph as one kernel against the Python linker, for some arguments."""
    return compare_with_python


@pytest.fixture(autouse=True)
def no_c_compiler():
    """The references run in Python, inner graphs included."""
    with pytensor.config.change_flags(cxx=""):
        yield
