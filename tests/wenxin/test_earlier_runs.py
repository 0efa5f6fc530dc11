"""Configs with keys that earlier releases ignored, and the runs that those releases began with them."""

import json
from pathlib import Path

import pytest

from tests.support import read_lines
from tests.wenxin.configs import (
    ERNIE,
    bow,
    ernie_text,
    label,
    labelled,
    predicting,
    reader,
    results,
    text,
    training,
    writable_copy,
    write_config,
)
from wenxin_x.wenxin import predict, train
from wenxin_x.wenxin.check_config import Overrides, check_config

FIRST_RELEASE = Path(__file__).parents[1] / "released" / "version1" / "wenxin"
KEY = "model.optimization.lr_scheduler"

pytestmark = pytest.mark.usefixtures("without_static_models")


def read(path):
    return json.loads(Path(path).read_bytes())


def rates(folder="out"):
    return [step["learning_rate"] for step in read_lines(Path(folder, "steps.jsonl"))]


def ernie(**optimization):
    section = reader([ernie_text(), label()], labelled(32))
    config = training("ErnieClassification", section, trainer={"save_model_step": 1})
    config["model"]["optimization"] |= optimization
    return config


@pytest.mark.paddle
def test_a_checkpoint_of_the_first_release_keeps_its_schedule(monkeypatch):
    monkeypatch.chdir(writable_copy(FIRST_RELEASE, Path("task").resolve()))
    config = read("resume.json")
    config["model"]["optimization"]["lr_scheduler"] = "noam_decay"
    assert "earlier release" in train(config).metrics["ignored"][KEY]
    assert rates() == pytest.approx([step["learning_rate"] for step in read("expected.json")["steps"]])


def begin_as_an_earlier_release():
    """Leave two of four steps, with no word of the keys that were ignored."""
    train(ernie())
    Path("out/metrics.json").unlink()
    for step in (3, 4, 5):
        Path(f"out/save_checkpoints/checkpoints_step_{step}/origin.json").unlink(missing_ok=True)
    write_config({k: v for k, v in read("out/run.json").items() if k != "reads_senta_keys"}, "out/run.json")


@pytest.mark.paddle
def test_a_model_that_was_trained_with_segments_keeps_them():
    def segments(run):
        return read(Path(run.metrics["checkpoint"], "wenxin_x.json"))["ernie"]["segments"]

    begin_as_an_earlier_release()
    write_config(ERNIE | {"use_sentence_id": False}, "ernie_config.json")
    config = ernie()
    run = train(config, resume=True)
    assert (segments(run), len(rates())) == (4, 4)
    assert segments(train(config, output="new", max_steps=1)) == 0
    config["trainer"]["load_parameters"] = run.metrics["checkpoint"]
    assert segments(train(config, output="further", max_steps=1)) == 4


@pytest.mark.paddle
def test_a_run_that_began_at_a_constant_rate_keeps_it_however_it_is_continued():
    begin_as_an_earlier_release()
    config = ernie(lr_scheduler="linear_warmup_decay")
    config["dataset_reader"]["k_fold"] = {"data_path": "train", "data_path_split": "cut"}
    assert "earlier release" in train(config, resume=True).metrics["ignored"][KEY]
    del config["dataset_reader"]["k_fold"]
    config["trainer"]["load_checkpoint"] = "out/save_checkpoints/checkpoints_step_3"
    train(config, output="again")
    assert (rates(), rates("again")) == ([0.01] * 4, [0.01])


@pytest.mark.paddle
def test_a_new_runs_checkpoint_follows_lr_scheduler():
    config = ernie(lr_scheduler="linear_warmup_decay")
    train(config)
    config["trainer"]["load_checkpoint"] = "out/save_checkpoints/checkpoints_step_2"
    train(config, output="again")
    assert rates("again") == rates()[2:] == pytest.approx([0.005, 0.0025])


@pytest.mark.parametrize("trainer", [{}, {"type": "CustomDynamicTrainer"}])
def test_keys_that_wenxin_ignores_are_no_faults(trainer):
    config = ernie(lr_scheduler="cosine")
    config["trainer"] |= trainer | {"is_do_train": 0}
    ignored = check_config(config, Overrides()).notes.ignored
    assert "noam_decay" in ignored[KEY]
    assert "trainer.is_do_train" in ignored


@pytest.mark.paddle
def test_output_path_still_gets_wenxins_file_beside_test_save():
    model = train(bow(8)).metrics["inference_model"]
    config = predicting(reader([text()], ["a b"], "new"), model, output_path="found.txt", test_save="senta")
    assert "inference.test_save" in predict(config)["ignored"]
    assert [row[:-1] for row in results("found.txt")] == [["a b"]]
