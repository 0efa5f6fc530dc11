"""Signs of a misread, targets that cannot be written, and the audit in `train` and the report."""

import json
import resource
import subprocess
import sys

import pytest

import wenxin_x
from tests.reports.pages import open_report, rows_of, text_of, write_table
from tests.support import cli, cli_json
from wenxin_x.data import survey
from wenxin_x.data.preprocessor import Preprocessor
from wenxin_x.reports import reporter

pytestmark = pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")

PLAIN = ("--task", "classification", "--model", "bow", "--tokenizer", "raw")


def labelled(path, labels):
    write_table(path, [(f"word{row} here", label) for row, label in enumerate(labels)])
    return path


@pytest.mark.parametrize(
    ("labels", "kinds"),
    [
        ([f"n{row % 36}" for row in range(40)], ["many_labels"]),
        (["up", "down"] * 20 + ["Category"], ["label_is_column_name"]),
        (["up", "down"] * 20 + ["sentence"], ["label_is_column_name"]),
        (["up"] * 30, ["single_class"]),
        (["情感类别"] + ["up", "down"] * 20, ["stray_label"]),
        (["up", "down"] * 20 + ["40"], ["stray_label"]),
        (["up", "down"] * 10 + ["rare"] + ["up", "down"] * 10, []),
        (["comment", "question"] * 20, []),
        ([f"n{row % 20}" for row in range(60)], []),
    ],
)
def test_check_warns_of_signs_of_a_misread(tmp_path, labels, kinds):
    arguments = ("check", *PLAIN, "--data", labelled(tmp_path / "rows.csv", labels))
    signs = cli_json(*arguments)["warnings"]
    assert [sign["kind"] for sign in signs] == kinds
    assert all(f"Warning: {sign['message']}" in cli(*arguments).stdout for sign in signs)


@pytest.mark.parametrize(
    ("task", "columns", "content", "count"),
    [
        ("classification", [2], "text,Team (final)\n" + "a,up\nb,down\nc,Team (final)\n" * 3, 1),
        ("multilabel", ["late", "rude"], "text,late,rude\n" + "a,1,0\nb,0,1\n" * 3, 0),
    ],
)
def test_a_label_is_held_against_the_files_own_column_names(tmp_path, task, columns, content, count):
    (path := tmp_path / "rows.csv").write_text(content)
    chosen = [part for column in columns for part in ("--label", column)]
    signs = cli_json("check", *PLAIN, "--task", task, "--data", path, *chosen)["warnings"]
    assert [sign["kind"] for sign in signs] == ["label_is_column_name"] * count


def test_tags_that_are_all_outside_are_a_single_class(tmp_path):
    (path := tmp_path / "train.conll").write_text("rain\tO\nfell\tO\n\n" * 3)
    [sign] = cli_json("check", "--task", "tagging", "--model", "cnn", "--tokenizer", "raw", "--data", path)[
        "warnings"
    ]
    assert sign["kind"] == "single_class"


@pytest.mark.paddle
def test_train_and_the_report_warn_of_a_misread(train, tmp_path):
    path = labelled(tmp_path / "rows.csv", ["up", "down"] * 20 + ["Category"])
    with pytest.warns(wenxin_x.WenxinXWarning, match="'Category' in train is also a column's name"):
        run = train(path, tmp_path / "run")
    assert "'Category'" in text_of(open_report(run).find_class("misread")[0])


@pytest.mark.parametrize("task", ["classification", "multilabel"])
def test_every_row_with_its_own_label_stops_before_tokenising(tmp_path, monkeypatch, task):
    ids = [f"id{row}" for row in range(30)]
    arguments = ("prepare", *PLAIN, "--task", task, "--data", labelled(tmp_path / "rows.csv", ids))
    assert cli(*arguments, "--labels", ",".join(ids)).exit_code == 0
    monkeypatch.delattr(Preprocessor, "encode")
    result = cli(*arguments)
    assert result.exit_code == 2
    assert "every row has its own label" in result.stderr
    assert "Fix: name the column of classes with --label" in result.stderr


def test_every_row_with_its_own_label_stops_on_an_earlier_releases_entry(tmp_path, monkeypatch):
    arguments = ("prepare", *PLAIN, "--data", labelled(tmp_path / "rows.csv", range(30)))
    with monkeypatch.context() as patch:
        patch.setattr(survey, "watch_labels", lambda chunks, _: chunks)
        cli(*arguments)
    monkeypatch.delattr(survey, "watch_labels")  # so this cannot be a build
    assert "every row has its own label" in cli(*arguments).stderr


def test_too_many_labels_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    def capped():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    path = tmp_path / "rows.tsv"
    path.write_text("text\tlabel\n" + "".join(f"a word\tn{row // 2}\n" for row in range(300_000)))
    command = [sys.executable, "-m", "wenxin_x_cli", "prepare", *PLAIN, "--data", path]
    result = subprocess.run(command, preexec_fn=capped, capture_output=True, text=True, check=False)
    assert result.returncode == 2, result.stderr
    assert "the limit is 100,000.\nFix:" in result.stderr
    assert f"{path}:20" in result.stderr  # well before its end


def test_too_many_declared_labels_are_refused():
    data = wenxin_x.dataset.CLSBaseDataset([("a", 0), ("b", 1)], "raw", labels=range(100_001))
    with pytest.raises(wenxin_x.DataError, match="the limit is 100,000"):
        data()


def targets(path, chinese, rows=10):
    lines = [
        {"source": "two cats", "target": "今天下雨" if n < chinese else "zwei Katzen"} for n in range(rows)
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.mark.paddle
def test_targets_that_a_tokenizer_cannot_write_stop_prepare_and_train(tmp_path, t5):
    path = targets(tmp_path / "rows.jsonl", 3)
    options = ("--task", "generation", "--model", t5, "--data", path, "--dev-fraction", 0)
    for command in ("prepare", "prepare", "train"):  # a build, then hits
        result = cli(command, *options, *("--output", tmp_path / "run") * (command == "train"))
        assert result.exit_code == 2
        for part in (f"{path}:1:", "3 of 10 targets", "今 天 下 雨", "--allow-unknown-targets"):
            assert part in result.stderr
    assert cli_json("prepare", *options, "--allow-unknown-targets")["hit"]
    assert cli_json("check", *options)["splits"]["train"]["unwritable_targets"] == 3


def test_a_fifth_of_targets_that_a_tokenizer_cannot_write_is_a_warning(tmp_path, t5):
    with pytest.warns(wenxin_x.WenxinXWarning, match="2 of 10 targets .* 今 天 下 雨"):
        wenxin_x.dataset.GenerateBaseDataset(targets(tmp_path / "rows.jsonl", 2), t5, dev_fraction=0)()


@pytest.fixture
def overlapping(tmp_path):
    (folder := tmp_path / "data").mkdir()
    write_table(folder / "train.csv", [(f"text {row}", "ab"[row % 2]) for row in range(20)])
    write_table(folder / "dev.csv", [(f"text {row}", "ab"[row % 2]) for row in range(17, 27)])
    return folder


@pytest.mark.paddle
@pytest.mark.parametrize("large", [False, True])
def test_train_and_the_report_show_dev_rows_that_are_in_train(overlapping, tmp_path, monkeypatch, large):
    monkeypatch.setattr(reporter, "_AUDITED_FIRST", 10 if large else 100)
    result = cli("train", *PLAIN, "--data", overlapping, "--max-steps", 2, "--output", tmp_path / "run")
    line = f"dev: examples that are also in train: 3 (30.0%), first at {overlapping / 'dev.csv'}:2"
    assert result.stderr.count(line) == 1
    assert (result.stderr.index(line) > result.stderr.index("Step 2")) == large
    page = open_report(wenxin_x.Run(tmp_path / "run", {}))
    assert [row[:4] for row in rows_of(page, "audit")] == [
        ["dev", "examples that are also in train", "3", "30.0%"]
    ]
    assert "30.0%" in text_of(page.get_element_by_id("overlap"))


@pytest.mark.paddle
def test_a_fault_in_the_audit_costs_one_warning(train, overlapping, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(reporter, "audit", lambda _: 1 / 0)
    assert rows_of(open_report(train(overlapping, tmp_path / "run")), "labels")
    assert caplog.text.count("ZeroDivisionError") == 1


@pytest.mark.paddle
def test_multilabel_rows_that_all_lack_labels_are_named_by_check_and_train(tmp_path):
    (tmp_path / "rows.csv").write_text("text,labels\na,\nb,\nc,\n")
    options = ("--task", "multilabel", *PLAIN[2:], "--data", tmp_path / "rows.csv")
    assert [sign["kind"] for sign in cli_json("check", *options)["warnings"]] == ["no_labels"]
    result = cli("train", *options, "--output", tmp_path / "run")
    assert result.exit_code == 2
    assert "no row has a label" in result.stderr


def test_a_total_is_named_however_small_the_file(tmp_path):
    write_table(tmp_path / "rows.csv", [("fine", "1"), ("poor", "0")] * 3 + [("合计", "3")])
    [sign] = cli_json("check", *PLAIN, "--data", tmp_path / "rows.csv", "--dev-fraction", 0)["warnings"]
    assert "rows.csv:8: only this row has the label '3'" in sign["message"]


@pytest.mark.paddle
def test_a_crf_refuses_more_tags_than_its_limit(tmp_path):
    rows = [(["a", "b"], ["O", f"T{number}"]) for number in range(1000)]
    options = {"model": "bilstm-crf", "tokenizer": "raw", "dev_fraction": 0}
    with pytest.raises(wenxin_x.ConfigError, match="1,001 tags, and a CRF takes at most 1,000"):
        wenxin_x.train(rows, task="tagging", output=tmp_path / "run", **options)
