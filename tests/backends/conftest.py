from functools import partial

import pytest

from tests.backends.checks import check_operation
from wenxin_x.runtime.backend import open_backend


@pytest.fixture(scope="session")
def backend(backend_name):
    """The back end under test. One that cannot load is an error, never a skip."""
    return open_backend(backend_name)


@pytest.fixture
def check(backend):
    return partial(check_operation, backend)
