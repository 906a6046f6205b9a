import pytensor
import pytest


@pytest.fixture(autouse=True)
def no_c_compiler():
    """The references run in Python, inner graphs included."""
    with pytensor.config.change_flags(cxx=""):
        yield
