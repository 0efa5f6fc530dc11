"""The command with workers: how it starts, stops and fails, and what it leaves behind."""

import json
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import wenxin_x
from tests.fleet.runs import COMMAND, alive, finished, kill, launcher_and_workers, losses, running, wait_until
from tests.fleet.scenarios import fail_in_worker_1
from tests.support import cli, cli_json, read_lines
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.runtime.workers.launching import launch

pytestmark = [pytest.mark.paddle, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

TRAIN = ["train", "--task", "classification", "--data", "sample", "--model", "bow", "--tokenizer", "raw"]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """An empty working folder, and the folder for temporary files."""
    for name in ("work", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setattr(tempfile, "tempdir", None)
    return tmp_path / "scratch"


def steps_done(run):
    log = Path(run, "steps.jsonl")
    return log.read_bytes().count(b"\n") if log.exists() else 0


def test_a_run_survives_ctrl_c_a_dead_worker_and_a_killed_parent(tmp_path, scratch):
    """One run meets each in turn, with dropout on, and ends with the bits of a run that met none."""
    options = [
        *TRAIN,
        "--workers",
        2,
        "--max-steps",
        160,
        "--batch-size",
        6,
        "--save-every",
        25,
        "--dropout",
        0.3,
    ]
    log = tmp_path / "log"

    def interrupted(how, after, *more):
        with running(*COMMAND, *options, "--output", "run", *more, log=log) as process:
            wait_until(lambda: steps_done("run") >= after, process)
            family = launcher_and_workers(process)
            assert len(family) == 3
            how(process, family)
            status = finished(process)
        if status == -signal.SIGKILL:
            wait_until(lambda: not alive(family))
        assert alive(family) == []
        assert list(scratch.iterdir()) == []
        assert not Path("run/metrics.json").exists()
        return status, log.read_text()

    status, output = interrupted(lambda process, _: process.send_signal(signal.SIGINT), 3)
    assert status == 130
    stopped = steps_done("run")
    assert Path(f"run/checkpoints/step-{stopped}").is_dir()
    # No line comes from the launcher, the framework or a second worker.
    starts = [line.split()[0] for line in output.splitlines() if line[:1].strip()]
    assert starts == ["train:", "dev:", "Building", "train:", "dev:", "Training", "Saved"]

    status, output = interrupted(lambda _, family: kill(family[2]), stopped + 5, "--resume")
    assert status == 2
    assert f"Resuming from step {stopped}." in output
    assert "Error: Worker 1 died" in output

    status, _ = interrupted(lambda process, _: process.kill(), steps_done("run") + 5, "--resume")
    assert status == -signal.SIGKILL

    cli_json(*options, "--output", "run", "--resume")
    cli_json(*options, "--output", "unbroken")
    assert losses("run") == losses("unbroken")
    for file in ("checkpoints/step-150/model.safetensors", "model/model.safetensors"):
        np.testing.assert_equal(load_file(Path("run", file)), load_file(Path("unbroken", file)))
    assert sorted(path.name for path in Path().iterdir()) == ["run", "unbroken"]


def test_one_workers_exception_ends_the_job_with_that_error(tmp_path, scratch):
    processes = tmp_path / "processes"
    with pytest.raises(wenxin_x.TrainingError, match=r"(?s)Worker 1 failed.*only in the second worker"):
        launch(fail_in_worker_1, {"path": str(processes)}, workers=2, backend="paddle", device="cpu")
    assert alive(map(int, processes.read_text().split())) == []
    assert list(scratch.iterdir()) == []


def test_two_nodes_with_their_own_caches_and_disks_train_one_model(tmp_path):
    options = [*TRAIN, "--max-steps", 6, "--dropout", 0, "--output", "run"]
    cli_json(*options)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        master = f"127.0.0.1:{probe.getsockname()[1]}"
    launcher = [sys.executable, "-m", "paddle.distributed.launch", "--host", "127.0.0.1", "--master", master]
    nodes = [tmp_path / "first", tmp_path / "second"]
    with ExitStack() as stack:
        processes = []
        for rank, node in enumerate(nodes):
            node.mkdir()
            own = {"WENXIN_X_CACHE": str(node / "cache"), "GLOO_SOCKET_IFNAME": "lo"}
            command = [*launcher, "--nnodes", 2, "--rank", rank, "--nproc_per_node", 1, *COMMAND, *options]
            started = running(*command, log=node / "output", cwd=node, env=os.environ | own)
            processes.append(stack.enter_context(started))
        assert list(map(finished, processes)) == [0, 0], [(node / "output").read_text() for node in nodes]

    assert [len(list((node / "cache/entries").iterdir())) for node in nodes] == [1, 1]
    assert "Warning: Current" not in (nodes[0] / "output").read_text()
    assert [(node / "run").exists() for node in nodes] == [True, False]
    assert json.loads((nodes[0] / "run/run.json").read_text())["workers"] == 2
    assert losses(nodes[0] / "run") == pytest.approx(losses("run"), abs=1e-4)


def test_a_local_data_set_class_trains_with_workers():
    class Moods(CLSBaseDataset):
        name = "moods"

    rows = [{"text": f"w{row} " + "good" * (row % 2), "label": str(row % 2)} for row in range(10)]
    moods = Moods({"train": rows, "dev": rows}, tokenizer="raw")
    alone, shared = (
        wenxin_x.train(moods, model="bow", batch_size=4, epochs=2, dropout=0.0, workers=workers)
        for workers in (1, 2)
    )
    assert shared.path == Path("runs/moods-2")
    assert losses(shared.path) == pytest.approx(losses(alone.path), abs=1e-4)
    assert shared.metrics["dev"] == pytest.approx(alone.metrics["dev"], abs=1e-4)


def test_evaluate_and_predict_with_workers_give_what_one_gives():
    tagging = ["--task", "tagging", "--data", "sample", "--model", "lstm", "--tokenizer", "raw"]
    cli_json("train", *tagging, "--max-length", 4, "--max-steps", 12, "--output", "run")
    alone, shared = (cli_json("evaluate", "run", "--workers", workers) for workers in (1, 2))
    assert shared.pop("metrics") == pytest.approx(alone.pop("metrics"), abs=1e-5)
    assert shared == alone

    # More than a chunk, so that the last one has a single input and leaves a worker idle.
    texts = [f"Anna Smith flew to Paris {'again ' * (number % 7)}{number}" for number in range(1025)]
    Path("input.txt").write_text("\n".join(texts))
    for workers in (1, 2):
        cli_json("predict", "run", "--input", "input.txt", "--output", workers, "--workers", workers)
    assert [line["words"] for line in read_lines(Path("2"))] == [text.split() for text in texts]
    assert read_lines(Path("2")) == read_lines(Path("1"))


@pytest.mark.parametrize(
    ("options", "launched", "words"),
    [
        (["--workers", 0], 1, "workers is 0"),
        (["--workers", 2], 3, "a launcher has already started 3"),
        (["--precision", "fp8"], 1, "Unknown precision 'fp8'"),
        (["--precision", "fp16", "--device", "cpu"], 1, "cannot train in fp16 on a CPU"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(monkeypatch, options, launched, words):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", str(launched))
    result = cli(*TRAIN, *options)
    assert (result.exit_code, words in result.stderr, "\nFix: " in result.stderr) == (2, True, True)
    assert list(Path().iterdir()) == []
