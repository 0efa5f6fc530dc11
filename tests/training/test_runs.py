"""The loop and the run folder."""

import json
import logging
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import wenxin_x
from tests.support import cli, cli_json, read_lines
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.dataset.classification import CoLADataset

pytestmark = pytest.mark.backend

TEN_ROWS = [{"text": f"w{row} " * (row + 1) + "good" * (row % 2), "label": str(row % 2)} for row in range(10)]
SMALL = {"train": TEN_ROWS, "dev": TEN_ROWS}


def losses(run):
    return [line["loss"] for line in read_lines(run.path / "steps.jsonl")]


def test_the_command_writes_a_numbered_run_folder(backend_name, bert, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["train", "--task", "cola", "--data", "sample", "--model", bert, "--backend", backend_name]
    result = cli(*command, "--max-steps", 10)
    assert result.exit_code == 0
    assert "generated sample" in result.stdout
    assert "New weights: head.output. Unused weights: none." in result.stderr
    assert "examples/s" in result.stderr

    run = Path("runs/cola-1")
    description = json.loads((run / "run.json").read_text())
    assert description["format_version"] == 1
    assert (description["settings"]["batch_size"], description["settings"]["learning_rate"]) == (32, 2e-5)
    rates = [line["learning_rate"] for line in read_lines(run / "steps.jsonl")]
    assert rates == pytest.approx([2e-5, *(2e-5 * np.arange(9, 0, -1) / 9)])
    assert json.loads((run / "metrics.json").read_text())["train"]["steps"] == 10
    assert cli_json(*command, "--max-steps", 1)["path"] == str(Path("runs/cola-2"))


def test_a_second_run_tokenises_nothing_and_repeats_the_first(train, bert, tmp_path, monkeypatch):
    first = train("cola", bert, max_steps=3)
    monkeypatch.setattr(Preprocessor, "encode", lambda *_, **__: pytest.fail("the data was tokenised again"))
    second = train("cola", bert, max_steps=3, output=tmp_path / "second")
    assert losses(second) == losses(first)
    assert losses(train("cola", bert, max_steps=3, seed=1, output=tmp_path / "third")) != losses(first)


def test_data_set_objects_and_cached_data_train_alike(backend_name, bert, tmp_path):
    cola = CoLADataset(path="sample", tokenizer=str(bert))
    options = {"model": bert, "backend": backend_name, "max_steps": 2}
    direct = wenxin_x.train(cola, output=tmp_path / "direct", **options)
    cached = wenxin_x.train(wenxin_x.Dataset.from_cache("cola"), output=tmp_path / "cached", **options)
    assert losses(direct) == losses(cached)


@pytest.mark.parametrize(("task", "model"), [("tagging", "bilstm-crf"), ("generation", "seq2seq")])
def test_accumulation_does_not_change_the_result(train, tmp_path, task, model):
    options = {"max_steps": 4, "dropout": 0.0, "batch_size": 7, "max_length": 12}
    whole, parts = (
        train(task, model, **options),
        train(task, model, accumulate=3, output=tmp_path / "b", **options),
    )
    assert losses(parts) == pytest.approx(losses(whole), abs=1e-5)


def test_the_best_model_is_kept_and_patience_ends_the_run(train, load):
    # The dev labels are the opposite of the training labels, so every step makes the model worse.
    data = {"train": TEN_ROWS, "dev": [row | {"label": str(1 - int(row["label"]))} for row in TEN_ROWS]}
    run = train("classification", "bow", data, epochs=20, dropout=0.0, metric="loss", patience=2)
    history = [evaluation["metrics"]["loss"] for evaluation in run.metrics["evaluations"]]
    assert (run.metrics["best_step"], run.metrics["train"]["steps"]) == (1, 3)
    assert load(run.path).evaluate().metrics["loss"] == pytest.approx(history[0])
    assert history[0] < history[-1]


def test_class_weights_move_the_decision(train, load, tmp_path):
    rows = [{"text": "same", "label": "rare" if row < 4 else "usual"} for row in range(20)]
    chances = []
    for number, weights in enumerate([None, "balanced", {"rare": 16}]):
        options = {"epochs": 40, "dropout": 0.0, "class_weights": weights, "output": tmp_path / str(number)}
        run = train("classification", "bow", {"train": rows}, dev_fraction=0, **options)
        chances.append(load(run.path).predict(["same"])[0]["scores"]["rare"])
    assert chances == pytest.approx([0.2, 0.5, 0.8], abs=0.05)


@pytest.mark.parametrize("stop", [3, 5])
def test_an_interrupted_run_resumes_to_the_same_bits(train, bert, tmp_path, caplog, stop):
    options = {"batch_size": 4, "epochs": 3, "learning_rate": 1e-2, "eval_every": 1, "save_every": 9}
    unbroken = train("classification", bert, SMALL, output=tmp_path / "unbroken", **options)

    def interrupt(record):
        if record.getMessage().startswith(f"Step {stop},"):
            os.kill(os.getpid(), signal.SIGINT)
        return True

    with caplog.at_level(logging.INFO, "wenxin_x"):
        caplog.handler.addFilter(interrupt)
        try:
            with pytest.raises(KeyboardInterrupt):
                train("classification", bert, SMALL, **options)
        finally:
            caplog.handler.removeFilter(interrupt)
        (tmp_path / "run/checkpoints/.step-8.1234.partial").mkdir()  # as a kill during a save leaves
        resumed = train("classification", bert, SMALL, resume=True, **options)

    assert f"Resuming from step {stop}." in caplog.messages
    assert read_lines(resumed.path / "steps.jsonl") == read_lines(unbroken.path / "steps.jsonl")
    assert sorted(path.name for path in (resumed.path / "checkpoints").iterdir()) == [
        f"step-{stop}",
        "step-9",
    ]
    for file in ("checkpoints/step-9/model.safetensors", "model/model.safetensors"):
        np.testing.assert_equal(load_file(resumed.path / file), load_file(unbroken.path / file))


def test_resume_names_what_changed(train):
    train("classification", "bow", SMALL, epochs=1)
    with pytest.raises(wenxin_x.ConfigError, match="seed was 42 and is now 7"):
        train("classification", "bow", SMALL, epochs=1, seed=7, resume=True)
    with pytest.raises(wenxin_x.ConfigError, match="the data or its preprocessing changed"):
        train("classification", "bow", SMALL | {"dev": TEN_ROWS[:4]}, epochs=1, resume=True)


def test_resume_takes_the_runs_own_model_where_none_is_named(train):
    first = train("classification", "bow", SMALL, epochs=1)
    again = train("classification", None, SMALL, tokenizer="raw", epochs=1, resume=True)
    assert again.metrics == first.metrics


def test_a_loss_that_is_not_finite_stops_the_run(train):
    with pytest.raises(wenxin_x.TrainingError, match="learning-rate"):
        train("regression", "cnn", learning_rate=1e30, max_steps=10)


def test_a_run_is_a_starting_point_for_another_task(train, bert, tmp_path):
    first = train("classification", bert, max_steps=2)
    second = train("tagging", first.path, max_steps=1, learning_rate=1e-9, output=tmp_path / "second")
    before, after = (load_file(run.path / "model/model.safetensors") for run in (first, second))
    name = "encoder.blocks.1.expand.weight"
    np.testing.assert_allclose(after[name], before[name], atol=1e-7)


def test_numpy_numbers_are_settings_like_any_other(train):
    run = train("classification", "bow", max_steps=np.int64(2), learning_rate=np.float32(0.5))
    settings = json.loads((run.path / "run.json").read_bytes())["settings"]
    assert (settings["max_steps"], settings["learning_rate"]) == (2, 0.5)
