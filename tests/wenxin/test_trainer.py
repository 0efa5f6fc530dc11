"""The trainer's keys, on every back end."""

import json
import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from tests.support import cli, cli_json, read_lines
from tests.wenxin.configs import (
    TOKENS,
    bow,
    ernie_text,
    label,
    labelled,
    predicting,
    reader,
    results,
    tags,
    text,
    training,
    write,
    write_config,
)
from wenxin_x import ConfigError, DataError, WenxinXWarning
from wenxin_x.training.run_folder import RunFolder
from wenxin_x.wenxin import predict, train

pytestmark = [
    pytest.mark.backend,
    pytest.mark.usefixtures("without_static_models"),
    pytest.mark.filterwarnings("ignore:No static model will be saved"),
]

DOCS = Path(__file__).parents[2] / "docs"
VERSION_1 = Path(__file__).parent / "version1"


@pytest.fixture
def run(backend_name):
    return lambda config, **options: train(config, backend=backend_name, **options).metrics


def steps(key, folder="out"):
    return [line[key] for line in read_lines(Path(folder, "steps.jsonl"))]


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def weights(metrics):
    return load_file(Path(metrics["checkpoint"], "model.safetensors"))


def test_steps_are_numbered_as_in_wenxin(backend_name):
    config = bow(20, epoch=2, trainer={"save_model_step": 3, "eval_step": 4, "train_log_step": 2})
    config["dataset_reader"]["test_reader"] = reader([text(), label()], labelled(9), "test")
    config["trainer"] |= {"is_eval_test": 1, "extra_param": {"meta": {"job_type": "mine"}}}
    result = cli("train", "--param_path", write_config(config), "--backend", backend_name, "--json")
    metrics = json.loads(result.stdout)
    assert names("out/save_checkpoints") == [f"checkpoints_step_{step}" for step in (3, 6, 7)]
    assert names("out/save_inference_model") == [f"inference_step_{step}" for step in (3, 6, 7)]
    assert [each["step"] for each in metrics["evaluations"]] == [4, 7]
    assert re.findall(r"training step (\d)/6", result.stderr) == ["2", "4", "6"]
    assert metrics["test"].keys() == {"acc", "precision", "loss"}
    meta = json.loads(Path(metrics["inference_model"], "model.meta").read_bytes())
    assert (meta["job_type"], meta["net_type"], meta["is_dynamic"]) == ("mine", "BowClassification", 1)


def test_idle_keys_are_listed_once_with_a_reason(backend_name):
    config = bow(sampling_rate=1.0, trainer={"use_amp": True, "ramdom_seed": 1, "PADDLE_PLACE_TYPE": "gpu"})
    config["dataset_reader"]["dev_reader"] = {"config": {"data_path": "absent"}}
    config["model"]["optimization"] |= {"weight_decay": 0.1, "init_loss_scaling": 128}
    arguments = "--backend", backend_name, "--device", "cpu", "--json"
    result = cli("train", "--param_path", write_config(config), *arguments)
    ignored = json.loads(result.stdout)["ignored"]
    assert ignored.keys() == {
        "dataset_reader.dev_reader",
        "dataset_reader.train_reader.config.sampling_rate",
        "dataset_reader.train_reader.fields[0].data_type",
        "model.optimization.init_loss_scaling",
        "model.optimization.weight_decay",
        *(f"trainer.{key}" for key in ("use_amp", "ramdom_seed", "PADDLE_PLACE_TYPE", "eval_step")),
    }
    assert "CPU" in ignored["trainer.use_amp"]
    for path, reason in ignored.items():
        assert result.stderr.count(path) == 1
        assert reason in result.stderr


def test_the_rate_drops_where_the_warm_up_ends(run):
    config = training("ErnieClassification", reader([ernie_text(), label()], labelled(17), batch_size=3))
    config["model"]["optimization"] |= {"use_lr_decay": 1, "warmup_steps": 0, "warmup_proportion": 0.4}
    run(config)
    # 17 // 3 = 5 steps of decay, two of them warm-up, and a sixth for the tail.
    assert steps("learning_rate") == pytest.approx([0, 0.005, 0.006, 0.004, 0.002, 0])


def test_many_steps_at_the_rate_zero_draw_a_warning(run):
    section = reader([ernie_text(), label()], labelled(2), batch_size=8, epoch=8)
    config = training("ErnieClassification", section)
    config["model"]["optimization"] |= {"use_lr_decay": 1}
    with pytest.warns(WenxinXWarning, match="The last 6 of 8 steps have the learning rate 0"):
        run(config)
    assert steps("learning_rate") == [0.01, 0.005, *[0] * 6]


def test_word_models_take_one_plain_adam_step(run):
    config = bow(8)
    first, second = (weights(run(config, learning_rate=rate, output=str(rate))) for rate in (0.01, 0.03))
    moved = np.abs(first["encoder.words.table"] - second["encoder.words.table"]).max(axis=1)
    assert moved[TOKENS.index("a")] == pytest.approx(0.02, rel=1e-3)  # Adam's first step is the rate
    assert moved[TOKENS.index("好")] == 0  # no decay
    assert steps("learning_rate", "0.01") == [0.01]


def test_an_interrupted_run_continues_exactly(run, monkeypatch):
    config = bow(20, epoch=2, shuffle=True)
    whole = weights(run(config, output="whole"))

    def log_and_interrupt(folder, step, *rest):
        log_step(folder, step, *rest)
        if step == 4:
            signal.raise_signal(signal.SIGINT)

    log_step = RunFolder.log_step
    monkeypatch.setattr(RunFolder, "log_step", log_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run(config)
    config["trainer"]["load_checkpoint"] = "out/save_checkpoints/checkpoints_step_4"
    np.testing.assert_equal(weights(run(config)), whole)
    assert steps("loss") == steps("loss", "whole")

    config["trainer"]["load_checkpoint"] = "out/save_checkpoints/checkpoints_step_7"
    with pytest.raises(ConfigError, match="at step 6, and this config has 6 steps"):
        run(config)


def test_load_parameters_takes_the_weights_and_starts_anew(run):
    first = run(bow(16, epoch=10), output="first")
    config = bow(16, trainer={"load_parameters": first["checkpoint"]})
    run(config)
    assert steps("step") == [1, 2]
    assert steps("loss")[0] < steps("loss", "first")[0] / 3

    config["model"]["num_labels"] = 3
    assert weights(run(config))["head.fields.label.output.bias"].shape == (3,)
    config["model"]["emb_dim"] = 8
    with pytest.raises(ConfigError, match=r"another model.*encoder\.words"):
        run(config)
    config["model"]["emb_dim"] = 16
    write("vocab.txt", TOKENS[::-1])
    with pytest.raises(ConfigError, match="another vocabulary"):
        run(config)


def test_a_second_run_loses_nothing_of_the_first(run):
    first = weights(run(bow()))
    losses = steps("loss")
    run(bow(trainer={"random_seed": 5}))
    assert steps("loss", "out/replaced/1") == losses != steps("loss")
    np.testing.assert_equal(load_file("out/replaced/1/checkpoints_step_4/model.safetensors"), first)


@pytest.mark.parametrize(("saves", "message"), [(0, "No static model will be"), (1, "step_4 has no static")])
def test_a_failing_static_save_is_found_first_and_costs_no_weights(
    saves, message, run, backend_name, monkeypatch
):
    left = iter(range(saves))

    def save_graphs(graphs, weights, folder):
        if graphs and next(left, None) is None:
            (folder / "wenxin.pdmodel").write_text("half")
            raise RuntimeError("broken")

    monkeypatch.setattr("wenxin_x.wenxin.output.paddle_installed", lambda: True)
    monkeypatch.setattr("wenxin_x.wenxin.output.save_graphs", save_graphs)
    with pytest.warns(UserWarning, match=f"{message}.*broken"):
        model = run(bow())["inference_model"]
    done = predict(predicting(reader([text()], ["a"], "new"), model), backend=backend_name)
    assert (done["examples"], done["static"]) == (1, False)


def test_frozen_weights_stay_while_a_new_head_learns(run):
    before = run(bow(), output="first")
    config = bow(trainer={"load_parameters": before["checkpoint"], "is_freeze": 1})
    with pytest.raises(ConfigError, match="nothing would be left to train"):
        run(config)
    config["model"]["num_labels"] = 3
    after = weights(run(config))
    assert after.keys() == weights(before).keys()
    for name, value in after.items():
        assert value.any() if name.startswith("head.") else (value == weights(before)[name]).all(), name


@pytest.mark.parametrize(
    ("model", "field", "row", "message"),
    [
        ("BowClassification", text(), ("a", 2), "field label: .* 0 to 1"),
        ("BowClassification", text(need_convert=False), ("900", 1), "outside the model's embedding"),
        ("ErnieClassification", ernie_text(), ("a " * 40, 1), "positions for only 32"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*were skipped")
def test_rows_that_the_model_cannot_take_are_named_before_training(model, field, row, message, run):
    section = reader([field, label()], [("7" if field.get("need_convert") is False else "a", 0), "", row])
    with pytest.raises(DataError, match=f"part.txt:3: .*{message}"):
        run(training(model, section))
    assert not Path("out").exists()


def test_the_documented_classes_train_and_predict(backend_name):
    pages = [(DOCS / name).read_text(encoding="utf-8") for name in ("migration.md", "migration.zh.md")]
    english, chinese = (re.findall(r"```(?:python|json)\n(.*?)```", page, re.DOTALL)[-2:] for page in pages)
    assert english == chinese
    write("mine.py", english[:1])
    write("config.json", english[1:])
    rows = [{"text_a": each.replace(" ", "").upper(), "label": mark} for each, mark in labelled(64)]
    write("data/rows.jsonl", map(json.dumps, rows))
    options = "--plugin", "mine.py", "--backend", backend_name
    trained = cli_json("train", "--param_path", "config.json", *options)
    assert "model.width" not in trained["ignored"]
    assert weights(trained)["encoder.words.table"].shape == (len(TOKENS), 32)

    config = predicting(json.loads(english[1])["dataset_reader"]["train_reader"], trained["inference_model"])
    cli_json("predict", "--param_path", write_config(config), *options)
    found = [(each, int(np.argmax(json.loads(scores)))) for each, _, scores in results()]
    assert found == [tuple(row.values()) for row in rows]


def test_prediction_checks_its_reader_and_keeps_an_earlier_result(run, backend_name):
    model = run(bow())["inference_model"]

    def attempt(fields, rows, **keys):
        return predict(predicting(reader(fields, rows, "new", epoch=3), model, **keys), backend=backend_name)

    assert attempt([text()], ["a b", "c"])["examples"] == 2
    before = results()
    assert [row[0] for row in before] == ["a b", "c"]
    with pytest.raises(ConfigError, match="reads the text field text_a"):
        attempt([text("other")], ["a"])
    with pytest.raises(ConfigError, match="0 special tokens"):
        attempt([ernie_text()], ["a"])
    with pytest.raises(ConfigError, match="one of the inputs"):
        attempt([text()], ["a"], output_path="new/part.txt")
    longer = text(vocab_path=write("longer.txt", [*TOKENS, "q"]))
    with pytest.warns(UserWarning, match="own vocabulary"), pytest.raises(DataError, match=r"part\.txt:2"):
        attempt([longer], ["a", "q"])
    assert results() == before


def test_version_1_folders_still_predict_and_resume(run, backend_name):
    shutil.copytree(VERSION_1, ".", dirs_exist_ok=True)
    predict("predict.json", backend=backend_name)
    found, expected = ([json.loads(row[1]) for row in each] for each in (results(), results("expected.txt")))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert run("resume.json")["train"]["steps"] == 4


def test_accumulation_keeps_a_taggers_loss(run):
    rows = [(each, " ".join("O" * len(each.split()))) for each, _ in labelled(16)]
    config = training("ErnieFcSeqLabel", reader([ernie_text(), tags()], rows))
    run(config, dropout=0.0, output="whole")
    run(config, dropout=0.0, accumulate=4)
    assert steps("loss") == pytest.approx(steps("loss", "whole"), abs=1e-5)


def test_a_lone_worker_has_nothing_to_shard(run):
    np.testing.assert_equal(weights(run(bow(), shard=True)), weights(run(bow(), output="plain")))


def test_prediction_replaces_no_pipe_and_no_link(run, backend_name):
    config = predicting(reader([text()], ["a"], "new"), run(bow())["inference_model"])
    os.mkfifo("pipe")
    with pytest.raises(ConfigError, match="a device"):
        predict(config, output="pipe", backend=backend_name)
    Path("link").symlink_to(write("result.txt", ["old"]))
    predict(config, output="link", backend=backend_name)
    assert (Path("link").is_symlink(), results("result.txt")[0][0]) == (True, "a")
