"""K-fold and grid search."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import cli, cli_json, read_lines
from tests.wenxin.configs import (
    TOKENS,
    label,
    labelled,
    predicting,
    reader,
    results,
    text,
    training,
    write,
    write_config,
)
from wenxin_x import Callback, ConfigError, DataError, TrainingError, load
from wenxin_x.improve.sweep import open_sweep, read_trials
from wenxin_x.improve.trials import Trial, summarise
from wenxin_x.wenxin import predict, train

ROWS = labelled(20)
STORED = Path(__file__).parent / "sweep_version1"
trains = pytest.mark.paddle

pytestmark = pytest.mark.usefixtures("without_static_models")


def config_of(rate=0.01, folds=None, **keys):
    section = reader([text(), label()], ROWS, **keys)
    config = training(
        "BowClassification", section, reader([text(), label()], labelled(9, 1), "dev"), rate=rate
    )
    if folds:
        config["dataset_reader"]["k_fold"] = {"data_path": "train", "data_path_split": "cut", **folds}
    return config


def read(path):
    return json.loads(Path(path).read_bytes())


def contents(*folders):
    return {path: path.read_bytes() for each in folders for path in Path(each).rglob("*") if path.is_file()}


@trains
def test_folds_and_a_grid_use_wenxins_order_and_folders():
    from sklearn.model_selection import KFold

    config = config_of([1e-6, 0.05], {"num_fold": 3, "num_use_split": 2}, epoch=[4])
    config["trainer"]["is_eval_dev"] = 0
    write("train/part.txt", ROWS[:5])
    Path(write("train/second.txt", ROWS[5:])).write_text(Path("train/second.txt").read_text().rstrip())
    found = cli_json("train", "--param_path", write_config(config))

    for fold, parts in enumerate(list(KFold(3).split(ROWS))[:2]):
        for split, rows in zip(("train", "dev"), parts, strict=True):
            expected = [list(map(str, ROWS[row])) for row in rows]
            assert results(f"cut/{split}_data_{fold}/{split}.txt") == expected
    assert len(list(Path("cut").iterdir())) == 4
    order = [(0, 1e-6), (0, 0.05), (1, 1e-6), (1, 0.05)]
    assert [(run["fold"], run["settings"]["learning_rate"]) for run in found["runs"]] == order
    for number, (fold, rate) in enumerate(order):
        written = read(f"json_tmp/tmp_{number}.json")
        assert written["dataset_reader"]["dev_reader"]["config"]["data_path"] == f"cut/dev_data_{fold}"
        assert written["trainer"]["output_path"] == found["runs"][number]["path"] == f"out_{number}"
        assert read_lines(Path(f"out_{number}/steps.jsonl"))[0]["learning_rate"] == rate
        assert read(f"out_{number}/run.json")["data"]["splits"]["train"]["rows"] == 13
        assert f"into out_{number}" in Path(f"log/trainer.log.{number}").read_text()

    scores = np.reshape([read(f"out_{number}/metrics.json")["dev"]["acc"] for number in range(4)], (2, 2))
    assert [each["metrics"]["acc"] for each in found["settings"]] == pytest.approx(scores.mean(0))
    assert [each["spread"]["acc"] for each in found["settings"]] == pytest.approx(scores.std(0, ddof=1))
    assert scores[:, 1].mean() > scores[:, 0].mean()
    assert found["best"]["settings"] == {"learning_rate": 0.05, "epoch": 4}
    assert found["best"]["path"] == f"out_{1 + 2 * scores[:, 1].argmax()}"

    shown = cli("train", "--param_path", "config.json", "--resume").stdout
    assert f"Best: learning_rate 0.05, epoch 4, acc {scores[:, 1].mean():.4f} ± " in shown

    winner, texts = found["best"]["path"], reader([text()], [row[:1] for row in ROWS], "new")
    with pytest.raises(ConfigError, match=f"out is a sweep.*\nFix: name its best run, {winner}"):
        load("out")
    stale = predicting(texts, "out/save_inference_model/inference_step_9")
    with pytest.raises(ConfigError, match=f"name its best run, {winner}"):
        predict(stale)
    predict(stale, model=winner)
    labels = [int(each["label"]) for each in load(winner).predict([row[0] for row in ROWS])]
    assert [np.argmax(json.loads(row[-1])) for row in results()] == labels


@trains
def test_a_failed_run_stops_nothing_and_can_be_corrected():
    found = train(config_of(batch_size=[0, 8])).metrics
    assert [run["state"] for run in found["runs"]] == ["failed", "finished"]
    assert "batch_size" in found["runs"][0]["error"]
    assert "batch_size" in Path("log/trainer.log.0").read_text()
    assert found["best"]["path"] == "out_1"

    before = contents("out_1")
    found = train(config_of(batch_size=[4, 8]), resume=True).metrics
    assert [run["state"] for run in found["runs"]] == ["finished", "finished"]
    assert contents("out_1") == before

    config = config_of([0.1, 0.2])
    write("train/part.txt", [("a", 5)])
    with pytest.raises(TrainingError, match=r"(?s)Every run failed.*part.txt:1.*\nFix:"):
        train(config)
    assert Path("out/replaced/1/sweep.json").exists()


class Interrupter(Callback):
    def __init__(self, at=None):
        self.at, self.steps = at, []

    def on_step(self, event):
        self.steps.append((event.path.name, event.step))
        if self.steps[-1] == self.at:
            raise KeyboardInterrupt


@trains
def test_an_interrupted_sweep_goes_on_from_its_last_checkpoint():
    config = config_of([0.01, 0.02, 0.03])
    config["trainer"]["save_model_step"] = 2
    whole = train(config).metrics  # its finished runs lie in the folders that the next sweep uses
    with pytest.raises(KeyboardInterrupt):
        train(config, callbacks=[Interrupter(("out_1", 3))])

    with pytest.raises(ConfigError, match="run 0 now differs in --seed"):
        train(config, resume=True, seed=5)
    write("dev/more.txt", [("a", 1)])
    with pytest.raises(ConfigError, match="run 0 now differs in the data of dev_reader"):
        train(config, resume=True)
    Path("dev/more.txt").unlink()
    write("vocab.txt", TOKENS[::-1])
    with pytest.raises(ConfigError, match=r"run 0 now differs in the content of vocab\.txt"):
        train(config, resume=True)
    write("vocab.txt", TOKENS)

    resumed = train(config, resume=True, callbacks=[watcher := Interrupter()]).metrics
    assert watcher.steps == [("out_1", 3), ("out_2", 1), ("out_2", 2), ("out_2", 3)]
    assert [run["dev"] for run in resumed["runs"]] == [pytest.approx(run["dev"]) for run in whole["runs"]]


@trains
def test_a_sweep_is_not_resumed_from_other_starting_weights():
    config = config_of([0.01])
    config["trainer"]["load_parameters"] = train(config_of(), output="start").metrics["checkpoint"]
    train(config)
    train(config_of(0.5), output="start")
    with pytest.raises(ConfigError, match="run 0 now differs in the content of start/save_checkpoints"):
        train(config, resume=True)


@trains
def test_the_users_files_stay_and_ours_are_replaced():
    names = ["cut/notes.txt", "cut/train_data_0/train.txt", "cut/dev_data_0/old.txt", "json_tmp/tmp_0.json"]
    mine = {Path(write(name, [("z", 0)])): b"z\t0\n" for name in [*names, "log/trainer.log.0"]}
    for folds, dev_rows in ((2, 10), (4, 5)):
        train(config_of(folds={"num_fold": folds, "num_use_split": 1}))
        splits = read("out_0/run.json")["data"]["splits"]
        assert (splits["train"]["rows"], splits["dev"]["rows"]) == (20 - dev_rows, dev_rows)
    assert contents("cut", "json_tmp", "log").items() >= mine.items()
    assert sorted(path.name for path in Path("cut/train_data_0").iterdir()) == ["train-2.txt", "train.txt"]

    edited = Path(write("cut/dev_data_0/dev.txt", [("y", 1)]))
    train(config_of(folds={"num_use_split": 1}))
    assert edited.read_text() == "y\t1\n"


@trains
def test_each_fold_gets_the_header_and_an_option_overrides_an_axis():
    config = config_of([0.1, 0.2], {"num_use_split": 9})
    for name in ("train_reader", "dev_reader"):
        config["dataset_reader"][name]["type"] = "OneSentClassifyReaderEn"
    write("train/part.txt", [("text_a", "label"), *ROWS[:2]])
    write("train/second.txt", [("text_a", "label"), *ROWS[2:4]])
    assert [run["state"] for run in train(config, learning_rate=0.01).metrics["runs"]] == ["finished"] * 2
    assert results("cut/dev_data_1/dev.txt") == [["text_a", "label"], *results("train/second.txt")[1:]]


@pytest.mark.parametrize(
    ("folds", "keys", "message"),
    [
        ({"num_fold": 1}, {}, "k_fold.num_fold"),
        ({"num_fold": 21}, {}, "too few for 21 folds"),
        ({"data_path_split": "train"}, {}, "would put folds among the data in train"),
        ({"data_path": "absent"}, {}, "k_fold.data_path: absent does not exist"),
        (None, {"batch_size": []}, "batch_size: this list is empty"),
        (None, {"batch_size": [0, "8"]}, "batch_size: found 0"),
    ],
)
def test_a_sweep_that_cannot_run_writes_nothing(folds, keys, message):
    config = config_of(folds=folds, **keys)
    before = contents(".")
    with pytest.raises((ConfigError, DataError), match=message):
        train(config)
    assert contents(".") == before


def test_only_a_setting_with_all_of_its_runs_can_win():
    def trial(number, rate, loss):
        state, dev = ("finished", {"loss": loss}) if loss else ("failed", {})
        return Trial(
            number=number, path=f"r{number}", settings={"rate": rate}, state=state, dev=dev, metric="loss"
        )

    rows = [(1, 0.1), (2, 0.6), (3, 0.9), (1, None), (2, 0.4), (3, 0.3)]
    best = summarise([trial(number, *row) for number, row in enumerate(rows)])["best"]
    assert (best["settings"], best["metrics"], best["path"]) == ({"rate": 2}, {"loss": 0.5}, "r4")


def test_a_stored_sweep_opens_and_the_run_that_killed_it_goes_last():
    shutil.copytree(STORED, "out")
    stored, taken = read_trials(Path("out")), []
    write("out_0/run.json", ["{}"])
    assert [each.state for each in stored] == ["finished", "running", "waiting"]

    def execute(trial, _):
        taken.append(trial.number)
        raise MemoryError

    planned = [Trial(number=t.number, path=t.path, settings=t.settings, recipe=t.recipe) for t in stored]
    with open_sweep(Path("out"), planned, resume=True) as sweep:
        assert sweep.run(execute)["best"]["metrics"] == stored[0].dev
    assert taken == [2, 1]
