"""A run that is killed, runs out of disk or of memory, or diverges, loses nothing that it had saved."""

import json
import logging
import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import wenxin_x
from tests.fleet.runs import after_step
from tests.support import read_lines
from wenxin_x.training import keeping

resource = pytest.importorskip("resource", reason="needs POSIX")
pytestmark = pytest.mark.paddle

ROWS = [{"text": f"w{row} " * (row + 1) + "good" * (row % 2), "label": str(row % 2)} for row in range(10)]
OPTIONS = {
    "data": {"train": ROWS, "dev": ROWS},
    "task": "classification",
    "model": "bow",
    "tokenizer": "raw",
    "batch_size": 4,
    "max_steps": 30,
    "dropout": 0.3,
    "save_every": 2,
    "eval_every": 3,
    "metric": "loss",
    "progress": False,
}


def train(output, **options):
    return wenxin_x.train(output=output, **OPTIONS | options)


def checkpoints(run):
    return sorted(int(path.name.removeprefix("step-")) for path in (run / "checkpoints").glob("step-*"))


def assert_same_bits(run, unbroken):
    assert read_lines(run / "steps.jsonl") == read_lines(unbroken / "steps.jsonl")
    scores = [json.loads((each / "metrics.json").read_text())["evaluations"] for each in (run, unbroken)]
    assert scores[0] == scores[1]
    for file in [unbroken / "model/model.safetensors", *unbroken.glob("checkpoints/step-30/*.safetensors")]:
        np.testing.assert_equal(load_file(run / file.relative_to(unbroken)), load_file(file))


def test_runs_killed_at_random_moments_resume_to_the_same_bits(tmp_path):
    run, chance, partial_saves = tmp_path / "run", random.Random(6), 0
    program = [sys.executable, Path(__file__).with_name("doomed.py")]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forker:

        def attempt(output, death=None):
            options = OPTIONS | {"output": str(output), "resume": (output / "run.json").exists()}
            print(json.dumps([options, death]), file=forker.stdin, flush=True)
            return int(forker.stdout.readline())

        assert attempt(tmp_path / "unbroken") == 0
        for place in ["run/checkpoints", "run/", "run/checkpoints", "run/model", "run/steps"] * 2:
            before = checkpoints(run)
            most = 40 if place in ("run/checkpoints", "run/") else 5
            assert attempt(run, [chance.randint(2, most), f"{tmp_path.name}/{place}"]) == -signal.SIGKILL
            assert max(checkpoints(run), default=0) >= max(before, default=0)
            partial_saves += any(run.glob("checkpoints/.*.partial"))
        assert partial_saves >= 2
        assert max(checkpoints(run)) > 2
        assert attempt(run) == 0
    assert_same_bits(run, tmp_path / "unbroken")
    assert list(run.rglob("*.partial")) == []


def test_a_full_disk_loses_no_earlier_checkpoint(tmp_path, monkeypatch, caplog):
    run, usual = tmp_path / "run", resource.getrlimit(resource.RLIMIT_FSIZE)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        # From here on the system refuses to let any file grow past the size of a log.
        after_step(patch, 20, lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, usual[1])))
        try:
            with pytest.raises(wenxin_x.TrainingError, match="free some space"):
                train(run, save_every=10)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["step-10"]
    with caplog.at_level(logging.INFO, "wenxin_x"):
        train(run, resume=True)
    assert "Resuming from step 10." in caplog.messages
    assert_same_bits(run, train(tmp_path / "unbroken").path)


def test_a_damaged_checkpoint_is_refused_with_the_way_out(tmp_path):
    run = train(tmp_path / "run", max_steps=4).path
    (run / "metrics.json").unlink()
    os.truncate(run / "checkpoints/step-4/means.safetensors", 100)
    with pytest.raises(wenxin_x.ConfigError, match=r"(?s)means.safetensors.*to resume from step-2"):
        train(run, max_steps=4, resume=True)


def test_a_long_run_saves_without_being_asked(tmp_path, monkeypatch):
    assert checkpoints(train(tmp_path / "short", save_every=None, max_steps=4).path) == []
    after_step(monkeypatch, 3, lambda _: monkeypatch.setattr(keeping, "SECONDS_BETWEEN_SAVES", 0))
    assert checkpoints(train(tmp_path / "long", save_every=None, max_steps=4).path) == [3, 4]


def test_sigterm_saves_and_stops(tmp_path, monkeypatch):
    after_step(monkeypatch, 5, lambda _: os.kill(os.getpid(), signal.SIGTERM))
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "run")
    assert checkpoints(tmp_path / "run") == [4, 5]


@pytest.mark.parametrize(("step", "words"), [(7, "loss became nan at step 8"), (8, "finite after step 8")])
def test_weights_that_diverge_replace_no_checkpoint(tmp_path, monkeypatch, step, words):
    def ruin(stepper):
        bias = stepper.session._tensors["head.output.bias"]
        bias.set_value(np.full(bias.shape, np.nan, np.float32))

    after_step(monkeypatch, step, ruin)
    with pytest.raises(wenxin_x.TrainingError, match=words):
        train(tmp_path / "run")
    assert checkpoints(tmp_path / "run") == [4, 6]


def test_running_out_of_memory_gives_advice(tmp_path, monkeypatch):
    import paddle

    after_step(monkeypatch, 1, lambda _: paddle.ones([2**30, 2**30]))  # more than any address space
    with pytest.raises(
        wenxin_x.TrainingError, match=r"Memory ran out.*\nFix: use --accumulate 4 .*--batch-size"
    ):
        train(tmp_path / "run", accumulate=2)
