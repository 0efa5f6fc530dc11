"""Threads, signals, a full disk and other writers cost no answer and no file."""

import resource
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import wenxin_x
from tests.outputs.conftest import REVIEWS
from tests.support import cli, read_lines
from wenxin_x.inference.predictor import Predictor

pytestmark = pytest.mark.paddle


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("inputs") / "in.txt"
    path.write_text("非常好吃\n", "utf-8")
    return path


@pytest.fixture
def meanwhile(monkeypatch):
    """Do something each time that a model runs."""

    def arrange(action, run=Predictor.run):
        monkeypatch.setattr(Predictor, "run", lambda *call: (action(), run(*call))[1])

    return arrange


@pytest.mark.parametrize("kind", ["run", "paddle_export"])
def test_threads_that_share_a_model_get_their_own_answers(request, kind):
    model = wenxin_x.load(request.getfixturevalue(kind))
    inputs = [[f"{REVIEWS[n % 3][0]}{n}"] * (1 + n % 4) for n in range(300)]
    alone = list(map(model.predict, inputs))
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(model.predict, inputs)) == alone


def test_an_output_that_appears_meanwhile_is_not_replaced(model, source, tmp_path, meanwhile):
    (tmp_path / "out-2.jsonl").write_text("taken")
    meanwhile(lambda: (tmp_path / "out.jsonl").write_text("theirs"))
    with pytest.raises(wenxin_x.ConfigError, match=r"was not replaced.*out-3\.jsonl"):
        model.predict_file(source, tmp_path / "out.jsonl")
    assert [(tmp_path / name).read_text() for name in ("out.jsonl", "out-2.jsonl")] == ["theirs", "taken"]
    assert [line["label"] for line in read_lines(tmp_path / "out-3.jsonl")] == ["好"]
    assert len(list(tmp_path.iterdir())) == 3


def test_an_export_is_kept_if_its_folder_fills_meanwhile(run, tmp_path, meanwhile):
    meanwhile(lambda: (tmp_path / "out" / "theirs").mkdir(parents=True, exist_ok=True))
    with pytest.raises(wenxin_x.ConfigError, match=r"was not replaced.*out-2"):
        wenxin_x.export(run, format="paddle", output=tmp_path / "out")
    assert names_in(tmp_path / "out") == ["theirs"]
    assert wenxin_x.load(tmp_path / "out-2").predict(["非常好吃"])[0]["label"] == "好"


@pytest.mark.parametrize("name", ["out.jsonl", "out.xlsx"])
def test_an_overwritten_output_keeps_its_mode(model, source, tmp_path, name):
    (tmp_path / name).touch(0o600)
    model.predict_file(source, tmp_path / name, overwrite=True)
    assert ((tmp_path / name).stat().st_mode & 0o777, (tmp_path / name).stat().st_size > 0) == (0o600, True)


@contextmanager
def predicting(model, output):
    """Yield the command's process once it has begun to write."""
    source = output.parent.with_name(f"{output.parent.name}.txt")
    source.write_text("非常好吃\n" * 3_000_000, "utf-8")
    command = [sys.executable, "-m", "wenxin_x_cli", "predict", model, "--input", source, "--output", output]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not any(output.parent.glob(".*.partial/new")):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            yield process
        finally:
            process.kill()


def test_sigterm_ends_a_prediction_quietly_and_leaves_nothing(paddle_export, tmp_path):
    with predicting(paddle_export, tmp_path / "out.csv") as process:
        process.terminate()
        assert (process.stderr.read(), process.wait()) == ("", 128 + signal.SIGTERM)
    assert names_in(tmp_path) == []


def test_the_next_run_removes_what_sigkill_left_but_not_a_live_runs_work(run, model, source, tmp_path):
    with predicting(run, tmp_path / "out.jsonl"):
        model.predict_file(source, tmp_path / "other.jsonl")
        assert len(list(tmp_path.glob(".*.partial"))) == 1
    (tmp_path / ".out.jsonl.0123abcd.partial").touch()  # an earlier release's
    (tmp_path / ".notes.partial").touch()
    model.predict_file(source, tmp_path / "out.jsonl")
    assert names_in(tmp_path) == [".notes.partial", "other.jsonl", "out.jsonl"]


@contextmanager
def room_for(size):
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sys, "dont_write_bytecode", True)  # a .pyc that is cut short breaks later tests
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)


def test_a_full_disk_during_a_paddle_export_is_named_as_the_cause(run, paddle_export, tmp_path):
    with room_for((paddle_export / "model.pdiparams").stat().st_size - 100):
        result = cli("export", run, "--format", "paddle", "--output", tmp_path / "out")
    assert (result.exit_code, "Fix: free some space" in result.stderr) == (2, True)
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_a_full_disk_during_prediction_is_named_as_the_cause(run, source, tmp_path, ending):
    with room_for(40):
        result = cli("predict", run, "--input", source, "--output", tmp_path / f"out.{ending}")
    assert (result.exit_code, "Fix: free some space" in result.stderr) == (2, True)
    assert names_in(tmp_path) == []
