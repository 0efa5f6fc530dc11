"""A config is refused whole, before any framework is needed."""

import json
from pathlib import Path

import pytest

from tests.support import cli
from tests.wenxin.configs import (
    ERNIE,
    bow,
    ernie_text,
    label,
    predicting,
    reader,
    tags,
    text,
    training,
    write_config,
)
from wenxin_x import ConfigError
from wenxin_x.wenxin import open_reader, train

FIELDS = "dataset_reader.train_reader.fields"


def faults(config):
    """Return the causes by JSON path."""
    with pytest.raises(ConfigError) as refused:
        train(config)
    assert not Path("out").exists()
    return dict(line.strip().split(": ", 1) for line in str(refused.value).splitlines()[1:-1])


def test_comments_trailing_commas_and_none_are_accepted():
    section = json.dumps(reader([label("a#b,]", vocab_path="None", max_seq_len="None")], "1"))
    manual = '{ ## "one\n"dataset_reader": {"train_reader": ' + section[:-1]
    manual += ', # two, }\n},}, "x": "\x02\\"#",}'
    Path("manual.json").write_text(manual, encoding="utf-8-sig")
    assert open_reader("manual.json").names == ["a#b,]"]


def test_other_syntax_errors_name_line_and_column():
    Path("broken.json").write_text('{ ## 注释\n  "model": {},\n  "a": 1\n  "b": 2\n}', encoding="utf-8")
    result = cli("train", "--param_path", "broken.json")
    assert result.exit_code == 2
    assert "broken.json: line 4, column 3: Expecting ',' delimiter" in result.stderr


def test_all_faults_are_reported_together():
    config = bow(batch_size="8", trainer={"is_eval_test": 1, "use_amp": "false"})
    section = config["dataset_reader"]["train_reader"]
    section["fields"][0] |= {"vocab_path": "absent.txt", "reader": {"type": "CustomTextReader"}}
    del section["fields"][1]["data_type"], config["trainer"]["eval_step"]
    config["model"]["optimization"]["learning_rate"] = -1
    found = faults(config)
    assert found.keys() == {
        f"{FIELDS}[0].vocab_path",
        f"{FIELDS}[0].reader.type",
        f"{FIELDS}[1].data_type",
        "dataset_reader.train_reader.config.batch_size",
        "dataset_reader.test_reader",
        "model.optimization.learning_rate",
        "trainer.eval_step",
        "trainer.use_amp",
    }
    assert "did you mean CustomTextFieldReader?" in found[f"{FIELDS}[0].reader.type"]
    assert found["dataset_reader.train_reader.config.batch_size"].startswith('found "8"')


PAIR = {"reader": "ErnieClassificationFieldReader"}


@pytest.mark.parametrize(
    ("model", "fields", "keys", "path", "cause"),
    [
        ("BowClassification", [text()], {}, FIELDS, "needs a label field"),
        ("BowClassification", [label()], {}, FIELDS, "needs 1 text"),
        ("BowClassification", [text(vocab_path=""), label()], {}, f"{FIELDS}[0]", "no vocab_path"),
        ("BowClassification", [text(), label("text_a")], {}, f"{FIELDS}[1].name", "two fields"),
        ("BowClassification", [text(), label(data_type="float")], {}, f"{FIELDS}[1].data_type", "whole"),
        ("BowClassification", [text(padding_id=99), label()], {}, f"{FIELDS}[0].padding_id", "rows"),
        (
            "BowClassification",
            [text(), label(num_labels=3)],
            {"num_labels": 2},
            "model.num_labels",
            "differs",
        ),
        ("BowMatchingPairwise", [text(), text("text_b"), label()], {}, FIELDS, "needs 3 text"),
        ("ErnieClassification", [text(), label()], {}, f"{FIELDS}[0].reader.type", "[CLS]"),
        ("ErnieClassification", [ernie_text(max_seq_len=2), label()], {}, f"{FIELDS}[0]", "no room"),
        (
            "ErnieClassification",
            [ernie_text(), label()],
            {"embedding": {}},
            "model.embedding.config_path",
            "required",
        ),
        ("ErnieMatchingFcPointwise", [ernie_text(), label()], {}, f"{FIELDS}[0].reader.type", "joined pair"),
        (
            "ErnieMatchingFcPointwise",
            [text(**PAIR), label()],
            {},
            "dataset_reader.train_reader",
            "exactly two",
        ),
        (
            "ErnieFcSeqLabel",
            [ernie_text(), tags()],
            {"vocab_path": "vocab.txt"},
            "model.vocab_path",
            "its tags",
        ),
    ],
)
def test_a_model_must_fit_its_fields(model, fields, keys, path, cause):
    assert cause in faults(training(model, reader(fields, []), **keys))[path]


def test_an_evaluated_reader_needs_the_same_labels():
    config = training(
        "BowClassification", reader([text(), label()], []), reader([text(), label("y")], [], "dev")
    )
    assert "lacks train_reader's field label" in faults(config)["dataset_reader.dev_reader.fields"]


def test_faults_of_the_ernie_config_and_the_trainer():
    write_config(ERNIE | {"num_attention_heads": 3}, "ernie_config.json")
    section = reader([ernie_text(), label()], [])
    keys = {"pre_train_model": [{"name": "ernie", "params_path": "absent"}], "PADDLE_PLACE_TYPE": "xpu"}
    assert faults(training("ErnieClassification", section, trainer=keys)).keys() == {
        "model.embedding.config_path -> ernie_config.json.num_attention_heads",
        "trainer.pre_train_model[0].params_path",
        "trainer.PADDLE_PLACE_TYPE",
    }
    both = bow(trainer={"load_parameters": "train", "load_checkpoint": "train"})
    assert "keep one" in faults(both)["trainer.load_checkpoint"]


def test_a_launcher_needs_the_fleet_key(monkeypatch):
    monkeypatch.setenv("PADDLE_TRAINERS_NUM", "2")
    assert faults(bow()).keys() == {"trainer.PADDLE_IS_FLEET"}


@pytest.mark.parametrize("junk", [[], "text", 3, [{}], {"type": []}, True])
def test_a_section_of_any_other_shape_is_a_fault(junk):
    for name in ("dataset_reader", "model", "trainer"):
        assert any(path.startswith(name) for path in faults(bow() | {name: junk}))


def test_a_stale_model_path_lists_the_steps_that_exist():
    for step in (100, 21):
        Path(f"out/save_inference_model/inference_step_{step}").mkdir(parents=True)
    config = predicting(reader([text()], ["a"]), "./out/save_inference_model_0/inference_step_381/")
    result = cli("predict", "--param_path", write_config(config))
    assert result.exit_code == 2
    listed = [line.strip() for line in result.stderr.splitlines()[2:4]]
    assert listed == [f"out/save_inference_model/inference_step_{step}" for step in (21, 100)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train"], "Missing option '--task'"),
        (["predict", "run", "--input", "x"], "Missing option '--output'"),
        (["train", "--task", "cola", "--plugin", "x.py"], "--plugin is for Wenxin configs"),
        (["train", "--param_path", "absent.json"], "absent.json: cannot be read"),
        (["train", "--param_path", "config.json", "--task", "cola"], "--task cannot be used"),
        (["train", "--param_path", "config.json", "--patience", "2"], "--patience cannot be used"),
        (["train", "--param_path", "config.json", "--epochs", "0"], "epochs is 0"),
        (["train", "--param_path", "config.json", "--encoding", "nope"], "Unknown encoding"),
        (["train", "--param_path", "config.json", "--plugin", "absent.py"], "not a Python file"),
        (["predict", "--param_path", "config.json"], "is for `wenxin-x train`"),
        (["predict", "--param_path", "config.json", "--input", "x"], "--input cannot be used"),
    ],
)
def test_options_that_do_not_fit(arguments, message):
    write_config(bow())
    result = cli(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
