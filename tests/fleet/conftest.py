import pytest

import wenxin_x


@pytest.fixture(autouse=True)
def _one_thread_a_worker(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def train(tmp_path):
    def run(name, task="classification", model="cnn", **options):
        usual = {"max_steps": 6, "batch_size": 5, "max_length": 12, "device": "cpu", "progress": False}
        usual |= {"tokenizer": "raw"} if isinstance(model, str) else {"learning_rate": 3e-3}
        usual |= {"max_target_length": 4} if task == "generation" else {}
        return wenxin_x.train(
            "sample", task=task, model=model, output=tmp_path / name, **usual | options
        ).path

    return run
