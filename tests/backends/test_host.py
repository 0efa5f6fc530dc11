"""What the back ends do to the process that hosts them, and the ways back to a framework's own code."""

import ctypes

import pytest

import wenxin_x
from tests.support import read_lines

pytestmark = pytest.mark.backend


@pytest.fixture
def losses(backend_name, bert, tmp_path):
    def run(name):
        options = {"max_steps": 3, "learning_rate": 0.01, "progress": False, "backend": backend_name}
        wenxin_x.train("sample", task="classification", model=bert, output=tmp_path / name, **options)
        return [line["loss"] for line in read_lines(tmp_path / name / "steps.jsonl")]

    return run


def test_only_training_retunes_the_allocator(losses, backend_name, tmp_path, monkeypatch):
    libraries, open_library = [], ctypes.CDLL
    monkeypatch.setattr(
        ctypes, "CDLL", lambda name, *a, **k: libraries.append(name) or open_library(name, *a, **k)
    )
    losses("run")
    assert None in libraries  # the C library, for mallopt
    libraries.clear()
    wenxin_x.load(tmp_path / "run", backend=backend_name).predict(["The film was great."])
    assert None not in libraries


def test_one_variable_turns_the_fast_operations_off(losses, backend_name, monkeypatch):
    if backend_name == "torch":
        pytest.skip("PyTorch always runs its own")
    from wenxin_x.runtime.kernels import activations, adamw, norms

    used = set()
    for module, name in ((activations, "gelu"), (adamw, "adamw_step"), (norms, "layer_norm")):
        kernel = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *a, _kernel=kernel, **k: used.add(_kernel) or _kernel(*a, **k)
        )
    fast = losses("fast")
    assert len(used) == 3
    used.clear()
    monkeypatch.setenv("WENXIN_X_FAST_CPU", "0")
    assert losses("plain") == pytest.approx(fast, abs=1e-4)
    assert not used


@pytest.mark.paddle
def test_a_paddle_that_is_not_known_takes_its_own_optimiser_step(losses, monkeypatch):
    ours = losses("ours")
    import paddle

    from wenxin_x.runtime.kernels import adamw

    monkeypatch.setattr(adamw, "adamw_step", lambda *_, **__: 1 / 0)
    monkeypatch.setattr(paddle, "__version__", "3.99.0")
    assert losses("theirs") == pytest.approx(ours, abs=1e-5)
