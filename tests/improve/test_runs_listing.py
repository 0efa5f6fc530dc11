"""`runs` tells what became of each run, whoever wrote its folder and whatever happened to it."""

import json
import shutil
from pathlib import Path

import pytest

import wenxin_x
from tests.support import cli, cli_json

TESTS = Path(__file__).parents[1]
STORED_RUN, STORED_SEARCH = TESTS / "training/version1/run", TESTS / "improve/search_version2"


def listed(folder, *keys):
    return {
        Path(run["path"]).relative_to(folder).as_posix(): tuple(run[key] for key in keys)
        for run in wenxin_x.runs(folder)["runs"]
    }


@pytest.mark.paddle
def test_finished_running_interrupted_and_failed_runs(tmp_path):
    seen = []

    class Ending(wenxin_x.Callback):
        def __init__(self, error):
            self.error = error

        def on_step(self, event):
            if event.step == 3:
                seen.append(listed(tmp_path, "state")[event.path.name])
                raise self.error

    def train(name, **options):
        shared = {
            "task": "classification",
            "model": "bow",
            "tokenizer": "raw",
            "max_steps": 4,
            "eval_every": 2,
        }
        return wenxin_x.train("sample", output=tmp_path / name, progress=False, **shared, **options)

    done = train("run-10", seed=1)
    for name, error in (("run-2", KeyboardInterrupt()), ("run-3", MemoryError("no room"))):
        with pytest.raises(type(error)):
            train(name, callbacks=[Ending(error)])

    assert seen == [("running",), ("running",)]
    assert list(listed(tmp_path, "state", "steps", "settings", "error").items()) == [
        ("run-2", ("interrupted", 3, {"seed": 42}, None)),
        ("run-3", ("failed", 3, {"seed": 42}, "MemoryError: no room")),
        ("run-10", ("finished", 4, {"seed": 1}, None)),
    ]
    scores = listed(tmp_path, "metrics")
    assert scores["run-10"] == (done.metrics["dev"],)
    assert "accuracy" in scores["run-2"][0]
    assert f"dev accuracy {done.metrics['dev']['accuracy']:.4f}  seed=1" in cli("runs", tmp_path).stdout

    with pytest.raises(KeyboardInterrupt):
        train("run-3", resume=True, callbacks=[Ending(KeyboardInterrupt())])
    assert listed(tmp_path, "state", "error")["run-3"] == ("interrupted", None)


def test_stored_runs_sweeps_and_searches_of_each_version(tmp_path):
    shutil.copytree(STORED_RUN, tmp_path / "old/run")
    shutil.copytree(TESTS / "released/version1/wenxin/out", tmp_path / "old/wenxin")
    shutil.copytree(TESTS / "wenxin/sweep_version1", tmp_path / "out")
    shutil.copytree(STORED_RUN, tmp_path / "out_1")
    shutil.copytree(STORED_SEARCH, tmp_path / "search")
    (tmp_path / "old/loop").symlink_to(tmp_path)
    before = sorted(tmp_path.glob("*/*/*"))

    assert listed(tmp_path, "kind", "state") == {
        "old/run": ("run", "interrupted"),
        "old/wenxin": ("run", "interrupted"),
        "out": ("sweep", "interrupted"),
        "out_1": ("run", "interrupted"),
        "out_2": ("run", "waiting"),
        "search": ("search", "finished"),
        "search/trial-0": ("run", "finished"),
        "search/trial-1": ("run", "failed"),
        "search/trial-2": ("run", "finished"),
        "search/trial-3": ("run", "pruned"),
    }
    assert listed(tmp_path, "part_of")["out_1"] == (str(tmp_path / "out"),)
    assert sorted(tmp_path.glob("*/*/*")) == before
    # That run stopped after step 16. Had it been the last, Wenxin would have saved one past it.
    (tmp_path / "old/wenxin/save_inference_model/inference_step_17").mkdir()
    assert listed(tmp_path, "state")["old/wenxin"] == ("finished",)


@pytest.mark.parametrize("name", ["trial-0/run.json", "trial-0/metrics.json", "sweep.json"])
@pytest.mark.parametrize(
    "content",
    ["", "[1]", '{"format_version": 99}', '{"format_version": 1, "settings": 3, "runs": [3], "dev": 3}'],
)
def test_damage_is_named_and_hides_no_other_run(tmp_path, name, content):
    folder = shutil.copytree(STORED_SEARCH, tmp_path / "search")
    (folder / name).write_text(content)
    runs = cli_json("runs", tmp_path)["runs"]
    assert [run["path"] for run in runs if run["state"] == "damaged"] == [str((folder / name).parent)]
    assert len(runs) == 1 + len(json.loads((STORED_SEARCH / "sweep.json").read_text())["runs"])
    assert "damaged" in cli("runs", tmp_path).stdout


def test_a_missing_folder_is_an_error_and_an_empty_one_is_not(tmp_path):
    assert cli("runs", tmp_path / "none").exit_code == 2
    assert cli_json("runs", tmp_path) == {"runs": []}
