import pytest

from tests.wenxin.configs import set_up_folder


@pytest.fixture(autouse=True)
def task_folder(tmp_path, monkeypatch):
    """A config's paths start from the working directory."""
    monkeypatch.chdir(tmp_path)
    set_up_folder()
    return tmp_path


@pytest.fixture
def without_static_models(monkeypatch):
    """Writing one takes longer than these tests' training, and from another back end a whole process."""
    monkeypatch.setattr("wenxin_x.wenxin.output.save_graphs", lambda *_: None)
