"""The command, with a new process for each side, as users run it."""

import json
import os
import signal
import subprocess
import sys
import time
import venv
from pathlib import Path

import pytest

from tests.support import cli, cli_json
from wenxin_x.comparison.result import Comparison

DATA = ("--task", "classification", "--data", "sample", "--model", "bow", "--tokenizer", "raw")
VERSION_1 = Path(__file__).with_name("version1")


def empty_environment(folder):
    venv.create(folder, symlinks=os.name != "nt")
    return next(folder.glob("[lL]ib/**/site-packages"))


@pytest.mark.compare
def test_one_side_may_run_in_another_environment(tmp_path, monkeypatch):
    # It sees this environment's packages, and offers MindSpore under a name that this one does not know.
    packages = empty_environment(tmp_path / "other env")
    (packages / "ours.pth").write_text("\n".join(path for path in sys.path if path))
    (info := packages / "other-0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: other\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[wenxin_x.backends]\nelsewhere = wenxin_x_mindspore:open_backend")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paddle.py").write_text("raise SystemExit('a file of the user was imported')")

    found = cli_json("compare", *DATA, "--max-steps", 4, "--backends", "paddle,elsewhere:cpu@other env")

    assert (found["agree"], found["first_difference"]) == (True, None)
    assert found["max_loss_difference"] < 1e-4
    folder = Path(found.pop("path"))
    assert folder == Path("runs/compare-classification-1")
    assert sorted(path.name for path in folder.iterdir()) == ["comparison.html", "comparison.json"]
    assert json.loads((folder / "comparison.json").read_bytes()) == found
    assert found.keys() >= Comparison.open(VERSION_1).results.keys()
    assert Path(found["backends"][1]["python"]).is_relative_to(tmp_path / "other env")
    for side in found["backends"]:
        assert side["examples_per_second"] > 0
        assert 50e6 < side["peak_memory_bytes"] < 5e9


@pytest.mark.compare
def test_termination_leaves_no_files_and_no_process(tmp_path):
    command = [sys.executable, "-m", "wenxin_x_cli", "compare", *DATA, "--output", tmp_path / "out"]
    with subprocess.Popen(command, start_new_session=True) as process:
        while not (tmp_path / "out" / ".scratch" / "first-step-0").exists():  # the first side makes it
            assert process.poll() is None
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode != 0
    assert not (tmp_path / "out").exists()
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--backends", "paddle"), "needs two or more"),
        (("--backends", "paddle,"), "'' cannot be read"),
        (("--backends", "paddle,torch@/no/such/python"), "neither a Python nor an environment"),
        (("--backends", "padle,mindspore"), "Did you mean 'paddle'?"),
        (("--seeds", 0), "seeds is 0"),
        (("--tolerance", "nan"), "tolerance is nan"),
        (("--max-steps", 0), "max_steps is 0"),
    ],
)
def test_bad_settings_are_refused_and_leave_nothing(tmp_path, arguments, message):
    result = cli("compare", *DATA, *arguments, "--output", tmp_path / "out")
    assert result.exit_code == 2
    assert message in result.stderr
    assert "Fix:" in result.stderr
    assert not (tmp_path / "out").exists()


def test_an_environment_without_wenxin_x_is_refused(tmp_path, monkeypatch):
    empty_environment(tmp_path / "env")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    backends = f"paddle@{tmp_path / 'env'},mindspore"
    result = cli("compare", *DATA, "--backends", backends, "--output", tmp_path / "out")
    assert result.exit_code == 2
    assert "No module named 'wenxin_x'" in result.stderr
    assert "Fix: install wenxin-x" in result.stderr


def test_a_folder_in_use_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    result = cli("compare", *DATA, "--output", tmp_path)
    assert result.exit_code == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_stored_version_1_comparison_opens():
    found = Comparison.open(VERSION_1)
    assert not found.agree
    assert found.first_difference["place"] == "encoder.embeddings.norm"
    assert found.verdict.startswith("mindspore-Epsilon first differs from paddle in the layer outputs")
    assert 0 < found.max_loss_difference < 1
