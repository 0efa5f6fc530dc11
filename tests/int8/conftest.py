import pytest

from wenxin_x.runtime.backend import open_backend


@pytest.fixture(scope="session")
def paddle_cpu():
    return open_backend("paddle", "cpu")


@pytest.fixture
def int8_ops(paddle_cpu):
    from wenxin_x_paddle.cpu.int8 import Int8Ops

    return Int8Ops({})


@pytest.fixture
def int8(paddle_cpu):
    """The kernels, which need Numba."""
    from wenxin_x.runtime.kernels import int8

    return int8
