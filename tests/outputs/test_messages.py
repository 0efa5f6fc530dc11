"""What reaches the terminal, and which hints are given."""

import os
import subprocess
import sys

import datasets
import pytest

import wenxin_x
from tests.support import cli

DATA = ("--task", "classification", "--tokenizer", "cn-char", "--dev-fraction", "0", "--data")


@pytest.mark.parametrize(
    ("settings", "printed"),
    [
        ({"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}, "好"),
        ({"PYTHONUTF8": "1", "PYTHONIOENCODING": "latin-1"}, r"\u597d"),
    ],
    ids=["C locale", "latin-1"],
)
def test_chinese_labels_print_without_utf8_mode(tmp_path, settings, printed):
    (tmp_path / "评价.csv").write_text("评语,等级\n好吃,好\n难吃,差\n", "utf-8")
    arguments = ["prepare", *DATA, tmp_path / "评价.csv", "--text", "评语", "--label", "等级"]
    command = [sys.executable, "-m", "wenxin_x_cli", *arguments]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, check=False)
    assert (result.returncode, printed in result.stdout.decode()) == (0, True), result.stderr


@pytest.mark.parametrize("command", ["prepare", "check"])
def test_escape_sequences_in_a_label_or_a_file_name_are_shown_as_text(tmp_path, command):
    path = tmp_path / "\x1b]0;title\x07.csv"
    path.write_text("text,label\ngood,\x1b[2Jup\nbad,\x9b1mdown\ngood,x\u202ey\n", "utf-8")
    found, missing = cli(command, *DATA, path), cli(command, *DATA, path.with_suffix(".tsv"))
    assert (r"\x1b[2Jup" in found.stdout, r"\x1b]0;title\x07" in missing.stderr) == (True, True)
    assert not set("\x1b\x07\x9b\u202e") & set(found.output + missing.output)
    with pytest.raises(wenxin_x.WenxinXError, match=r"\\x1b\]0;title"):
        wenxin_x.dataset.CLSBaseDataset(path.with_suffix(".tsv"), "raw")()


def test_a_hint_for_an_unknown_keyword_is_given_only_where_it_helps():
    with pytest.raises(wenxin_x.ConfigError, match=r"'scheduler'\. Did you mean 'schedule'"):
        wenxin_x.train("sample", task="classification", scheduler="cosine")
    with pytest.raises(wenxin_x.ConfigError, match=r"'scheduler'\.\nFix"):
        wenxin_x.dataset.CLSBaseDataset("sample", scheduler="cosine")


@pytest.mark.paddle
def test_a_label_that_the_model_never_saw_is_not_mapped_to_another(model):
    def advice(*labels):
        with pytest.raises(wenxin_x.ConfigError, match="matches none") as refusal:
            model.evaluate([{"评语": "好吃", "等级": label} for label in labels])
        return str(refusal.value).partition("Fix:")[2]

    assert "--label-map" not in advice("好", "差", "广告") + advice("好", "中", "差", "广告")
    assert "--label-map 中=NAME" in advice("good", "bad")


@pytest.mark.paddle
def test_a_hint_for_inputs_of_another_shape_fits_them(model, tmp_path):
    splits = datasets.DatasetDict(test=datasets.Dataset.from_dict({"text": ["好"]}))
    for inputs, hint in (
        (splits, "splits: test"),
        ({"text": ["好"]}, "make a DataFrame"),
        (tmp_path, "_file"),
    ):
        with pytest.raises(wenxin_x.DataError, match=f"Fix: .*{hint}"):
            model.predict(inputs)
