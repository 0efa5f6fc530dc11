"""What the launcher does to a worker's environment harms nothing, and a thin share of the batch is noted."""

import json
import os
import sys

import pytest

import wenxin_x
from tests.fleet.runs import finished, running
from wenxin_x.runtime.host import usable_cores
from wenxin_x.training.settings import TrainSettings
from wenxin_x.training.sharing import batch_advice

WORKER = """
import json, os, pathlib, sys, urllib.request
given = {name: os.getenv(name) for name in ("https_proxy", "OMP_NUM_THREADS")}
import wenxin_x, pyarrow
found = {"given": given, "proxy": urllib.request.getproxies().get("https"), "threads": pyarrow.cpu_count()}
pathlib.Path(sys.argv[1]).write_text(json.dumps(found))
"""


@pytest.mark.paddle
def test_a_worker_gets_back_its_proxy_and_its_threads(tmp_path):
    import wenxin_x_paddle.startup

    wenxin_x_paddle.startup.import_paddle()
    if sys.modules["paddle"].__version__.startswith("2."):
        pytest.skip("Paddle 2 keeps no copy of the variables")
    (script := tmp_path / "worker.py").write_text(WORKER)
    proxy = "http://127.0.0.1:9"  # only read, never contacted
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    launcher = [sys.executable, "-m", "paddle.distributed.launch", "--host=127.0.0.1", "--nproc_per_node=1"]
    options = {"log": tmp_path / "output", "cwd": tmp_path, "env": environment | {"https_proxy": proxy}}
    with running(*launcher, script, tmp_path / "found", **options) as process:
        assert finished(process) == 0, (tmp_path / "output").read_text()
    assert json.loads((tmp_path / "found").read_text()) == {
        "given": {"https_proxy": None, "OMP_NUM_THREADS": "1"},
        "proxy": proxy,
        "threads": usable_cores(),
    }


@pytest.mark.parametrize(
    ("rows", "workers", "device", "advice"),
    [
        (67_349, 8, "gpu", "--batch-size 256 --learning-rate 5.7e-05"),
        (67_349, 4, "gpu", "--batch-size 128 --learning-rate 4e-05"),
        (2_490, 8, "gpu", "--batch-size 64 --learning-rate 2.8e-05"),
        (500, 8, "gpu", "too few rows"),
        (67_349, 2, "gpu", None),
        (67_349, 4, "cpu", None),
    ],
)
def test_the_advised_batch_grows_with_the_cards_and_leaves_enough_steps(rows, workers, device, advice):
    settings = TrainSettings(model="bert", epochs=3, batch_size=32, learning_rate=2e-5, metric="accuracy")
    found = batch_advice(settings, rows, workers, device)
    assert found is None if advice is None else advice in found


@pytest.mark.paddle
@pytest.mark.parametrize("batch_size", [None, 32])
def test_only_the_default_batch_gets_the_note(monkeypatch, caplog, batch_size):
    monkeypatch.setattr("wenxin_x.running.api.run_job", lambda job: None)  # eight workers would take long
    with caplog.at_level("INFO", "wenxin_x"):
        options = {"model": "cnn", "device": "cpu", "workers": 8, "max_steps": 200, "batch_size": batch_size}
        wenxin_x.train("sample", task="classification", **options)
    assert ("--batch-size 256 --learning-rate" in caplog.text) == (batch_size is None)
