import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.training.tiny_models import tiny_encoder, tiny_t5

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

# Read once: tests run with the variable unset, so that none finds real data by accident.
REAL_DATA = os.environ.get("WENXIN_X_DATA")


def pytest_addoption(parser):
    parser.addoption("--backend", default="paddle", help="the framework for tests marked 'backend'")


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    """Fixtures that outlive a test must not write to the user's cache either."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WENXIN_X_CACHE", str(tmp_path_factory.mktemp("session-cache")))
        patch.delenv("WENXIN_X_DATA", raising=False)
        # No test may reach a data set's, Baidu's or ModelScope's real address: they lead to an empty folder.
        for variable in ("WENXIN_X_MIRROR", "MODELSCOPE_ENDPOINT"):
            patch.setenv(variable, tmp_path_factory.mktemp("nowhere").as_uri())
        yield


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    path = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("WENXIN_X_CACHE", str(path))
    return path


@pytest.fixture(scope="session")
def real_data():
    """The mirror of real data sets, one folder a task."""
    if not REAL_DATA:
        pytest.skip("set WENXIN_X_DATA to run the real-data tests")
    assert Path(REAL_DATA).is_dir(), f"WENXIN_X_DATA={REAL_DATA} is not a folder"
    return Path(REAL_DATA).resolve()


@pytest.fixture(scope="session")
def backend_name(request):
    return request.config.getoption("--backend")


@pytest.fixture(scope="session")
def bert(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="session")
def t5(tmp_path_factory):
    return tiny_t5(tmp_path_factory.mktemp("t5"))


@pytest.fixture(scope="module")
def browser():
    names = ("chromium", "chromium-browser", "google-chrome")
    chromium = next(filter(None, map(shutil.which, names)), None)
    if not chromium:
        pytest.skip("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
