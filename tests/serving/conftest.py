from concurrent.futures import ThreadPoolExecutor

import pytest


@pytest.fixture(scope="module", autouse=True)
def _no_key():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("WENXIN_X_API_KEY", raising=False)
        yield


@pytest.fixture
def clients():
    with ThreadPoolExecutor(16) as pool:
        yield pool
