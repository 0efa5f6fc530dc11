"""Labels as people type them, hidden labels, and the cache keys of files whose reading was corrected."""

import json
import logging
import shutil
from pathlib import Path

import datasets
import pytest

import wenxin_x
from datasets_cache import Store
from tests.support import cli_json, read_lines
from wenxin_x import DataError, WenxinXWarning
from wenxin_x.dataset import CLSBaseDataset, MultiLabelBaseDataset, RegressionBaseDataset, TaggingBaseDataset

STORED = Path(__file__).with_name("version1")


def rows(*labels):
    return [(f"text {number}", label) for number, label in enumerate(labels)]


def prepared(kind=CLSBaseDataset, options=None, **splits):
    return kind(splits, tokenizer="raw", dev_fraction=0, shuffle=False, batch_size=99, **options or {})()


def labels_in(splits, name):
    return [splits.labels[number] for number in next(splits[name].create_dict_iterator())["label"].ravel()]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        (["praise ", "Praise", "Praise.", "Praise", " PRAISE"], "Praise"),
        (["1.0", "1", "1", "1.00E+00"], "1"),
        (["cafe\u0301", "caf\xe9", "caf\xe9"], "caf\xe9"),
        (["好评", "好评。", "好评\u3000", "好评\u200b"], "好评"),
        (["card  lost", "Card lost", "Card lost"], "Card lost"),
        (["ＶＩＰ", "VIP", "VIP"], "VIP"),
    ],
)
def test_spellings_are_one_class_under_the_commonest_in_every_split(typed, meant, caplog):
    caplog.set_level(logging.INFO, "wenxin_x")
    for _ in ("a build", "a hit"):
        caplog.clear()
        splits = prepared(train=rows("other", *typed), dev=rows(f"{meant} ", "OTHER"))
        assert labels_in(splits, "train") == ["other", *[meant] * len(typed)]
        assert labels_in(splits, "dev") == [meant, "other"]
        assert "dev: labels spelt 'OTHER' read as 'other': 1." in caplog.messages


@pytest.mark.parametrize("typed", [("a", "A"), ("01", "1"), ("1.5", "1.50"), ("C", "C++"), (".", "。")])
def test_labels_that_only_look_alike_stay_apart(typed):
    assert set(prepared(train=rows(*typed)).labels) == set(typed)


def test_listed_spellings_stay_apart_and_take_the_others():
    listed = {"labels": ["Aa", "AA", "Bad"]}
    assert labels_in(prepared(options=listed, train=rows("AA", "Aa", "bad.")), "train") == ["AA", "Aa", "Bad"]
    with pytest.raises(DataError, match="'aa' is not one of"):
        prepared(options=listed, train=rows("aa"))


def test_label_lists_and_entity_tags_are_respelled_but_not_parts_of_speech():
    assert prepared(MultiLabelBaseDataset, train=rows(["Late", "late "], ["Late", "rude"])).labels == (
        "Late",
        "rude",
    )
    tagged = [(["x"] * 5, ["B-PER", "B-PER", "B-per", "Ng", "ng"])]
    assert prepared(TaggingBaseDataset, train=tagged).labels == ("B-PER", "Ng", "ng")


@pytest.mark.filterwarnings("ignore:There is no dev file")
def test_an_untidy_file_holds_out_the_dev_split_of_the_tidy_one():
    def dev(labels):
        splits = CLSBaseDataset(rows(*labels), tokenizer="raw")()
        return splits["dev"].to_hf_dataset().to_dict()

    assert dev(["up", "Up", "up", "down", "down "] * 10) == dev(["up", "up", "up", "down", "down"] * 10)


@pytest.mark.parametrize(("kind", "labels"), [(CLSBaseDataset, (0, 1)), (RegressionBaseDataset, (0.5, 2.0))])
def test_a_test_split_of_minus_ones_has_no_labels(kind, labels):
    splits = prepared(kind, train=rows(*labels), test=rows(-1, -1))
    assert "label" in splits["train"].get_col_names()
    assert "label" not in splits["test"].get_col_names()


def test_minus_one_is_a_class_beside_others():
    assert labels_in(prepared(train=rows(-1, 0, 1), test=rows(-1, 1)), "test") == ["-1", "1"]


def test_minus_one_in_a_class_column_is_no_label(tmp_path):
    features = datasets.Features(
        text=datasets.Value("string"), label=datasets.ClassLabel(names=["no", "yes"])
    )
    table = datasets.Dataset.from_dict({"text": ["a", "b", "c"], "label": [1, -1, 0]}, features)
    table.to_parquet(tmp_path / "train.parquet")
    for train in (table, tmp_path / "train.parquet"):
        splits = prepared(train=train, test=table.select([1]))
        assert (splits.labels, labels_in(splits, "train")) == (("no", "yes"), ["yes", "no"])
        assert splits._prepared.splits["train"].info.dropped == 1
        assert "label" not in splits["test"].get_col_names()


@pytest.fixture
def first_release(tmp_path, cache_dir, monkeypatch):
    """It read the spellings of data/ as four classes, and its run was killed after step 3."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    shutil.copytree(STORED / "cache", cache_dir, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_bytes())


def test_a_misread_file_gets_a_new_key_and_its_old_entry_stays(first_release):
    options = "--task", "classification", "--data", "data", "--model", "bow", "--tokenizer", "raw"
    first, again = cli_json("prepare", *options), cli_json("prepare", *options)
    assert (first["hit"], again["hit"], first["labels"]) == (False, True, ["Blame", "Praise"])
    assert first["key"] == again["key"] != first_release["key"]
    assert len(wenxin_x.Dataset.from_cache(first_release["key"]).labels) == 4
    assert len(Store().find()) == 2


@pytest.mark.paddle
def test_a_run_from_a_misread_file_still_opens_and_resumes(first_release):
    assert wenxin_x.load("run").evaluate().examples == 4
    options = {"task": "classification", "model": "bow", "tokenizer": "raw", "max_steps": 5, "batch_size": 4}
    with pytest.warns(WenxinXWarning, match="earlier release"):
        run = wenxin_x.train("data", output="run", resume=True, eval_every=3, save_every=3, **options)
    assert [line["loss"] for line in read_lines(run.path / "steps.jsonl")] == pytest.approx(
        first_release["losses"], abs=1e-5
    )


@pytest.mark.paddle
def test_a_file_to_evaluate_on_may_have_other_spellings(tmp_path):
    options = {"task": "classification", "model": "bow", "tokenizer": "raw", "max_steps": 1}
    model = wenxin_x.load(wenxin_x.train("sample", output=tmp_path / "run", **options).path)
    untidy, tidy = rows("Positive.", "positive ", "NEGATIVE"), rows("positive", "positive", "negative")
    assert model.evaluate(untidy).metrics == model.evaluate(tidy).metrics
    assert set(model.evaluate(rows("positive.", " negative")).classes) == {"positive", "negative"}
