"""Damage to a saved model or a cache entry is named, and never becomes a wrong answer."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import wenxin_x
from tests.outputs.conftest import train
from tests.released.recorded import STORED
from tests.support import cli, cli_json
from tests.training.tiny_models import tiny_encoder

pytestmark = [pytest.mark.paddle, pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")]

WITH_CHECKSUMS = Path(__file__).parent / "version1"


def flip_a_bit(path, place=-8):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


def assert_named(path, *arguments):
    result = cli(*arguments)
    assert (result.exit_code, str(path) in result.stderr, "\nFix:" in result.stderr) == (2, True, True)


def assert_prediction_names(path, model):
    (source := path.parent.parent / "in.txt").write_text("good\n")
    assert_named(path, "predict", model, "--input", source, "--output", source.with_name("out.jsonl"))
    assert not source.with_name("out.jsonl").exists()


@pytest.mark.parametrize("name", ["model.safetensors", "preprocessor.json", "tokenizer_settings.json"])
def test_overwritten_bytes_in_a_model_folder_are_named(run, copy, name):
    folder = copy(run / "model")
    flip_a_bit(folder / name)
    assert_prediction_names(folder / name, folder)


def test_the_first_folder_with_checksums_still_opens_and_is_checked(copy):
    folder = copy(WITH_CHECKSUMS)
    assert [each["label"] for each in wenxin_x.load(folder).predict(["good", "bad"])] == ["up", "down"]
    flip_a_bit(folder / "model.safetensors")
    assert_prediction_names(folder / "model.safetensors", folder)


@pytest.mark.parametrize("name", ["model.pdiparams", "model.pdmodel"])
def test_overwritten_bytes_in_an_export_are_named(paddle_export, copy, name):
    folder = copy(paddle_export)
    flip_a_bit(folder / name)
    assert_prediction_names(folder / name, folder)


def test_a_deliberate_change_is_accepted_once_the_checksums_are_deleted(run, copy):
    folder = copy(run / "model")
    settings = json.loads((folder / "preprocessor.json").read_bytes())
    (folder / "preprocessor.json").write_text(json.dumps(settings | {"labels": ["a", "b", "c"]}))
    with pytest.raises(wenxin_x.ConfigError, match=r"on purpose, delete .*checksums\.json"):
        wenxin_x.load(folder)
    (folder / "checksums.json").unlink()
    assert wenxin_x.load(folder).labels == ("a", "b", "c")


def test_overwritten_bytes_in_a_checkpoint_are_named_with_the_way_out(tmp_path):
    arguments = ("sample", "classification", tmp_path)
    train(*arguments, max_steps=3, save_every=1)
    (tmp_path / "metrics.json").unlink()
    flip_a_bit(max((tmp_path / "checkpoints").iterdir()) / "means.safetensors")
    with pytest.raises(
        wenxin_x.ConfigError, match=r"(?s)means\.safetensors is damaged.*to resume from step-"
    ):
        train(*arguments, max_steps=3, save_every=1, resume=True)


@pytest.mark.parametrize(("value", "message"), [(np.nan, "safetensors is damaged"), (3e38, "not a finite")])
def test_nan_is_never_written_by_a_folder_without_checksums(run, copy, tmp_path, value, message):
    weights = copy(run / "model") / "model.safetensors"
    save_file({name: np.full_like(tensor, value) for name, tensor in load_file(weights).items()}, weights)
    (tmp_path / "in.csv").write_text("评语,等级\n非常好吃,好\n", "utf-8")
    for command, *options in (
        ("predict", "--input", tmp_path / "in.csv", "--output", tmp_path / "out.jsonl", "--top-k", 1),
        ("evaluate", "--data", tmp_path / "in.csv"),
    ):
        result = cli(command, weights.parent, *options, "--json")
        assert (result.exit_code, result.stdout, message in result.stderr) == (2, "", True)
    assert not (tmp_path / "out.jsonl").exists()


def test_a_loss_that_overflows_is_null_in_json(tmp_path):
    (tmp_path / "dev.csv").write_text("sentence1,sentence2,score\na,b,1e20\nc,d,1\n")
    scored = cli_json("evaluate", STORED / "models" / "regression", "--data", tmp_path / "dev.csv")
    assert scored["metrics"]["loss"] is None


@pytest.mark.parametrize("kind", ["new folder", "older folder", "Hugging Face folder"])
def test_a_tokenizer_file_that_is_cut_short_is_named(bert, tmp_path, kind):
    if kind == "Hugging Face folder":
        folder = tiny_encoder(tmp_path / "model", architectures=["BertForSequenceClassification"])
    else:
        folder = train(
            [("good", "up"), ("bad", "down")], "classification", tmp_path, model=bert, dev_fraction=0
        )
        folder /= "model"
    if kind == "older folder":
        (folder / "checksums.json").unlink()
    (folder / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes()[:500])
    assert_prediction_names(folder / "tokenizer.json", folder)


@pytest.mark.parametrize("table", ["train.rows", "train.examples"])
def test_a_damaged_cache_table_is_named_as_the_cause(tmp_path, table):
    data = ("--task", "classification", "--data", "sample", "--model", "bow", "--tokenizer", "raw")
    entry = Path(cli_json("prepare", *data)["path"])
    cli_json("train", *data, "--max-steps", 1, "--output", tmp_path / "run")
    [file] = entry.glob(f"tables/*-{table}.arrow")
    content = file.read_bytes()
    file.write_bytes(content[:1000] + b"\x7f" * (len(content) - 1000))
    assert_named(file.name, "train", *data, "--output", tmp_path / "again")
    assert_named(file.name, "check", *data)
    assert_named("prune --damaged", "evaluate", tmp_path / "run")


def test_a_target_of_1e20_is_blamed_on_its_row_and_not_on_the_learning_rate(tmp_path):
    (tmp_path / "scores.csv").write_text("text,score\n" + "good,1\nbad,0\n" * 5 + "odd,-1e20\n")
    with pytest.raises(wenxin_x.DataError, match=r"scores\.csv:12: the score -1e\+20 is too large"):
        train(tmp_path / "scores.csv", "regression", tmp_path / "run")
