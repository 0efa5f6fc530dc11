"""What a model remembers of its training file, and the scores of labels with levels."""

import openpyxl
import pytest

import wenxin_x
from tests.files.reading import json_lines
from tests.files.workbooks import xlsx
from tests.support import cli_json, read_lines
from wenxin_x.data.examples import Example
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.families.scoring import make_scorer

QUICK = ("--model", "bow", "--max-steps", "40", "--learning-rate", "0.05", "--dev-fraction", "0.2")


def test_each_level_of_a_label_has_a_score():
    task = CLSBaseDataset([{"text": "a", "area": "b", "topic": "c"}], label=["area", "topic"])._task_info()
    scorer = make_scorer(task, ["money/refund", "money/fee", "parcel/refund"])
    for predicted in ("money/refund", "money/fee", "money/fee", "parcel/refund"):
        scorer.add(Example("a", "money/refund"), {"label": predicted})
    scores = scorer.result()
    assert (scores["level_1_accuracy"], scores["level_2_accuracy"]) == (0.75, 0.25)
    assert scores["level_1_macro_f1"] == pytest.approx(3 / 7)


@pytest.mark.paddle
def test_a_workbook_with_a_title_and_chinese_levels_is_checked_trained_and_predicted(tmp_path):
    kinds = [["请退款", "费用", "退款"], ["多收了钱", "费用", "多收"], ["包裹太慢", "物流", "延误"]]
    header = ["编号", "哪里出了问题", "大类", "小类"]
    table = [[f"{row:03}", f"{text}{row}", *levels] for row, (text, *levels) in enumerate(kinds * 10)]
    book = xlsx(tmp_path / "a.xlsx", 说明=[["见下一页"]], 工单=[["三月工单"], header, *table])
    source = ("--data", book, "--sheet", "工单")
    data = ("--task", "classification", *source, "--text", "2", "--label", "3", "--label", "4")
    labels = cli_json("check", *data, "--model", "bow")["splits"]["train"]["labels"]
    assert labels.keys() == {"费用/退款", "费用/多收", "物流/延误"}
    assert cli_json("train", *data, *QUICK, "--output", tmp_path / "run")["dev"]["level_1_accuracy"] == 1

    scored = cli_json("evaluate", tmp_path / "run", *source)
    assert (scored["examples"], scored["metrics"]["level_2_accuracy"]) == (30, 1)
    cli_json("predict", tmp_path / "run", "--input", book, "--sheet", "2", "--output", tmp_path / "b.xlsx")
    names, *written = openpyxl.load_workbook(tmp_path / "b.xlsx").active.values
    assert list(names[:4]) == header
    assert [list(row[:5]) for row in written] == [[*row, "/".join(row[2:])] for row in table]


@pytest.mark.paddle
def test_the_names_of_a_vectors_positions_are_remembered(write, tmp_path):
    rows = [{"text": "slow van", "labels": [1, 0, 0]}, {"text": "rude and lost", "labels": [0, 1, 1]}]
    path = write("a.jsonl", json_lines(*rows * 10))
    data = ("--task", "multilabel", "--data", path, "--labels", "late,rude,lost", "--tokenizer", "raw")
    cli_json("train", *data, *QUICK, "--output", tmp_path / "run")
    model = wenxin_x.load(tmp_path / "run")
    assert model.evaluate(path).metrics["f1"] == 1
    model.predict_file(
        write("b.txt", "n::said\n7::slow van\n"), tmp_path / "b.jsonl", delimiter="::", header=True, text="2"
    )
    assert [row["labels"] for row in read_lines(tmp_path / "b.jsonl")] == [["late"]]
