"""What `predict` writes for people who work in tables."""

import csv
import json
from datetime import date, datetime
from decimal import Decimal

import datasets
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wenxin_x
from tests.files.workbooks import xlsx
from tests.outputs.conftest import REVIEWS, train
from tests.released.recorded import STORED
from tests.support import cli, cli_json, read_lines, with_peak_memory
from wenxin_x.inference import workbook
from wenxin_x.inference.predictor import Predictor

pytestmark = [pytest.mark.paddle, pytest.mark.filterwarnings("ignore::wenxin_x.WenxinXWarning")]

TEXTS, LABELS = map(list, zip(*REVIEWS, strict=True))
ENDINGS = ["csv", "tsv", "xlsx", "parquet"]


def saved(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def read_table(path, kind=None):
    """Return the header and the rows, as another library reads them."""
    kind = kind or path.suffix[1:].lower()
    if kind == "xlsx":
        rows = openpyxl.load_workbook(path).active.values
    elif kind == "parquet":
        table = pq.read_table(path)
        rows = [table.column_names, *(row.values() for row in table.to_pylist())]
    else:
        with path.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.reader(file, delimiter="," if kind == "csv" else "\t"))
    return [["" if cell is None else cell for cell in row] for row in rows]


@pytest.fixture
def predict(model, tmp_path):
    def predicted(source, ending="csv", model=model, **options):
        model.predict_file(source, tmp_path / f"out.{ending}", overwrite=True, **options)
        return read_table(tmp_path / f"out.{ending}")

    return predicted


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_inputs_columns_come_unchanged_before_the_prediction(model, predict, tmp_path, ending):
    notes = ['"a", he said\nand\tleft', " 1.50 ", ""]
    rows = [["单号", "评语", "note"], *map(list, zip(["007", "008", "1e5"], TEXTS, notes, strict=True))]
    header, *found = predict(saved(tmp_path / "in.csv", rows), ending)
    assert header == [*rows[0], "prediction", "score"]
    assert [row[:4] for row in found] == [[*row, label] for row, label in zip(rows[1:], LABELS, strict=True)]
    scores = [each["scores"][each["label"]] for each in model.predict(TEXTS)]
    assert [float(row[4]) for row in found] == pytest.approx(scores)


def test_the_format_comes_from_the_option_or_the_ending_and_else_is_json_lines(run, tmp_path):
    source = saved(tmp_path / "in.csv", [["id", "text"], ["7", TEXTS[0]]])

    def written(name, *options):
        cli_json("predict", run, "--input", source, "--output", tmp_path / name, *options)
        return tmp_path / name

    for path in (written("a.txt"), written("b.csv", "--format", "jsonl")):
        assert list(read_lines(path)[0]) == ["id", "label", "scores"]
    assert read_table(written("c.txt", "--format", "tsv"), "tsv")[1][:3] == ["7", TEXTS[0], "差"]
    assert written("d.CSV").read_bytes().startswith(b"\xef\xbb\xbfid,text,")  # Excel needs the mark
    refused = cli("predict", run, "--input", source, "--output", tmp_path / "e", "--format", "xls")
    assert (refused.exit_code, "Did you mean 'xlsx'" in refused.stderr) == (2, True)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_users_text_never_becomes_a_formula(predict, tmp_path, ending):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1+1"]
    plain = ["-1", "+3.5", "-", "a=b", "{=1}", "http://example.com", "<r>x</r>"]
    rows = [["text", "=A1"], *(["好", cell] for cell in formulas + plain)]
    mark = "'" if ending in ("csv", "tsv") else ""
    found = [row[1] for row in predict(saved(tmp_path / "in.csv", rows), ending)]
    assert found == [mark + cell for cell in ["=A1", *formulas]] + plain
    if ending == "xlsx":
        column = openpyxl.load_workbook(tmp_path / "out.xlsx").active["B"]
        assert {(cell.data_type, cell.hyperlink) for cell in column} == {("s", None)}


def test_added_columns_never_take_the_name_of_an_input_column(predict, tmp_path):
    first = predict(saved(tmp_path / "in.csv", [["text", "Score"], ["好", "5"]]))
    assert first[0] == ["text", "Score", "model_prediction", "model_score"]
    assert predict(saved(tmp_path / "in.csv", first))[0][4:] == ["model2_prediction", "model2_score"]


@pytest.mark.parametrize("ending", ENDINGS)
def test_files_without_a_header_or_a_row_get_a_header(predict, tmp_path, ending):
    (tmp_path / "in.txt").write_text(f"{TEXTS[0]}\n\n{TEXTS[2]}\n", "utf-8")
    assert [row[0] for row in predict(tmp_path / "in.txt", ending)] == ["text", TEXTS[0], "", TEXTS[2]]
    header, *rows = predict(saved(tmp_path / "in.csv", enumerate(TEXTS)), ending, text="2")
    assert (header[:2], [row[2] for row in rows]) == (["column_1", "column_2"], LABELS)
    assert predict(saved(tmp_path / "in.csv", [["text"]]), ending) == [["text", "prediction", "score"]]


def test_a_workbooks_numbers_and_dates_keep_their_types(predict, tmp_path):
    rows = [["单号", "评语", "day", "count", "paid"], ["007", TEXTS[2], datetime(2024, 5, 1, 9, 30), 3, True]]
    book = openpyxl.Workbook()
    for row in [["五月的评价"], [], *rows]:
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    assert [row[:6] for row in predict(tmp_path / "in.xlsx", "xlsx")] == [
        [*rows[0], "prediction"],
        [*rows[1], "好"],
    ]


def test_parquet_columns_keep_their_types_and_json_gets_common_ones(predict, tmp_path):
    own = {"n": pa.array([1], pa.int8()), "day": [date(2024, 5, 1)], "price": [Decimal("1.50")], "l": [[1]]}
    table = pa.table({"text": TEXTS[:1], **own})
    pq.write_table(table, tmp_path / "in.parquet")
    predict(tmp_path / "in.parquet", "parquet")
    assert pq.read_table(tmp_path / "out.parquet").select(range(5)).equals(table)

    rows = [
        {"text": "好", "n": 1, "mixed": 1, "big": 10**17},
        {"text": "差", "n": 2.5, "mixed": "a", "l": [1]},
    ]
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = [row[1:5] for row in predict(tmp_path / "in.jsonl", "parquet")[1:]]
    assert found == [[1, "1", 10**17, ""], [2.5, "a", "", [1]]]
    assert predict(tmp_path / "in.jsonl", "xlsx")[1][3] == str(10**17)  # as a number it would be rounded


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["好"]] * 5, r"in\.csv:6: an Excel sheet holds only 4 rows"),
        ([["好"], ["😀" * 16384]], "32,768 char"),
    ],
    ids=["rows", "cell"],
)
def test_more_than_a_sheet_holds_is_refused_before_any_prediction(
    predict, tmp_path, monkeypatch, rows, message
):
    monkeypatch.setattr(workbook, "SHEET_ROWS", 5)
    assert len(predict(saved(tmp_path / "in.csv", [["text"], *[["好" * 32767]] * 4]), "xlsx")) == 5
    monkeypatch.delattr(Predictor, "run")
    with pytest.raises(wenxin_x.DataError, match=rf"(?s){message}.*Fix: write \.csv"):
        predict(saved(tmp_path / "in.csv", [["text"], *rows]), "xlsx")


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_table_is_written_in_flat_memory(model, tmp_path, ending):
    def peak(rows):
        saved(tmp_path / "in.csv", [["text", "note"], *(["好", f"{n:020000}"] for n in range(rows))])
        return with_peak_memory(model.predict_file, tmp_path / "in.csv", tmp_path / f"{rows}.{ending}")[1]

    peak(1)  # imports
    assert peak(400) < 1.2 * peak(200)


def test_each_family_has_its_columns(predict, tmp_path):
    def table_and_json(task, rows, **options):
        model = wenxin_x.load(train("sample", task, tmp_path / task, tokenizer="raw", **options))
        header, row = predict(saved(tmp_path / "in.csv", rows), model=model)
        [prediction] = model.predict(pd.DataFrame(rows[1:], columns=rows[0]))
        return dict(zip(header[len(rows[0]) :], row[len(rows[0]) :], strict=True)), prediction

    row, prediction = table_and_json("regression", [["sentence1", "sentence2"], ["good", "bad"]])
    assert row == {"prediction": str(prediction["score"])}

    options = {"max_steps": 40, "learning_rate": 0.02, "eval_every": 40}
    row, prediction = table_and_json(
        "multilabel", [["text"], ["Maria talked about soup and jazz."]], **options
    )
    scores = dict(zip(row["prediction"].split(","), map(float, row["score"].split(",")), strict=True))
    assert scores == {label: prediction["scores"][label] for label in ("food", "music")}
    _, cells = predict(tmp_path / "in.csv", model=wenxin_x.load(tmp_path / "multilabel", top_k=1))
    assert cells[1:] == [row["prediction"], row["score"]]


def test_a_tagger_lists_entities_or_tags_each_word_that_has_a_row(predict, tmp_path, bert):
    options = {"model": bert, "max_steps": 40, "learning_rate": 5e-3, "eval_every": 40}
    tagger = wenxin_x.load(train("sample", "tagging", tmp_path / "run", **options))
    sentence = "Maria flew to Tokyo"
    [_, row] = predict(saved(tmp_path / "in.csv", [["text"], [sentence]]), model=tagger)
    [prediction] = tagger.predict([sentence])
    assert row[1] == "Maria [PER]; Tokyo [LOC]"
    assert float(row[2]) == min(entity["score"] for entity in prediction["entities"])

    words = [["0", "Maria"], *(["1", word] for word in sentence.split())]
    _, *rows = predict(saved(tmp_path / "in.csv", [["sentence_id", "words"], *words]), model=tagger)
    assert ([row[:2] for row in rows], [row[2] for row in rows[1:]]) == (words, prediction["tags"])


def test_each_question_of_a_squad_file_gets_a_row(predict, tmp_path):
    reader = wenxin_x.load(STORED / "models" / "reading")
    questions = [{"id": "q1", "question": "Who?"}, {"id": "q2", "question": "Where?"}]
    squad = {"data": [{"paragraphs": [{"context": "Ann lives in Oslo.", "qas": questions}]}]}
    (tmp_path / "in.json").write_text(json.dumps(squad))
    header, *rows = predict(tmp_path / "in.json", model=reader)
    assert header == ["id", "context", "question", "prediction", "score"]
    answers = reader.predict([(row[1], row[2]) for row in rows])
    assert [(row[0], row[3]) for row in rows] == [("q1", answers[0]["answer"]), ("q2", answers[1]["answer"])]


def test_top_k_limits_the_scores_but_not_the_evaluation(run, model, predict, tmp_path):
    best_two, source = wenxin_x.load(run, top_k=2), saved(tmp_path / "in.csv", [["text"], TEXTS[:1]])
    ranked = sorted(model.predict(TEXTS[:1])[0]["scores"].items(), key=lambda item: -item[1])
    cli_json("predict", run, "--input", source, "--output", tmp_path / "out.jsonl", "--top-k", 2)
    assert list(read_lines(tmp_path / "out.jsonl")[0]["scores"].items()) == ranked[:2]
    assert predict(source, "parquet", model=best_two) == [
        ["text", "prediction", "score", "prediction_2", "score_2"],
        [TEXTS[0], *ranked[0], *ranked[1]],
    ]
    assert list(wenxin_x.load(run, top_k=9).predict(TEXTS[:1])[0]["scores"].items()) == ranked
    rows = [{"评语": text, "等级": label} for text, label in zip(TEXTS, reversed(LABELS), strict=True)]
    assert wenxin_x.load(run, top_k=1).evaluate(rows) == model.evaluate(rows)
    with pytest.raises(wenxin_x.ConfigError, match="top_k is 0"):
        wenxin_x.load(run, top_k=0)


@pytest.mark.parametrize("make", [pd.DataFrame, datasets.Dataset.from_dict])
def test_a_data_frame_or_a_dataset_is_read_as_a_file_would_be(model, make):
    expected = model.predict([{"id": number, "text": text} for number, text in enumerate(TEXTS)])
    assert model.predict(make({"id": [0, 1, 2], "评语": TEXTS})) == expected
    assert model.predict(make({"id": [0, 1, 2], "a": LABELS, "b": TEXTS}), text="b") == expected
    assert [each.get("empty") for each in model.predict(make({"text": ["好", None]}))] == [None, True]
    with pytest.raises(wenxin_x.DataError, match="The columns are 'a', 'b'"):
        model.predict(make({"a": LABELS, "b": TEXTS}))


def test_the_title_of_one_column_is_not_predicted_on(predict, tmp_path):
    rows = [["六月留言"], ["评语"], [TEXTS[0]]]
    for source in (xlsx(tmp_path / "in.xlsx", data=rows), saved(tmp_path / "in.csv", rows)):
        for options in ({}, {"text": "评语"}):
            assert [row[0] for row in predict(source, **options)] == ["评语", TEXTS[0]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_blank_rows_keep_the_output_level_with_the_input(predict, tmp_path, ending):
    rows = [["id", "评语"], ["1", "好\n吃"], ["", ""], ["id", "评语"], ["2", TEXTS[0]], ["", ""]]
    found = predict(saved(tmp_path / "in.csv", rows), ending)
    assert [row[0] for row in found] == ["id", "1", "", "", "2"]
    assert (found[2], found[4][2]) == ([""] * 4, LABELS[0])


def test_a_note_beside_a_sheets_table_is_kept(run, tmp_path):
    source = xlsx(tmp_path / "in.xlsx", data=[["id", "评语"], ["1", TEXTS[0], "再看看"]])
    result = cli("predict", run, "--input", source, "--output", tmp_path / "out.csv")
    assert "Wrote 1 prediction to" in result.output
    header, row = read_table(tmp_path / "out.csv")
    assert (header[2], row[2:4]) == ("column_3", ["再看看", LABELS[0]])
