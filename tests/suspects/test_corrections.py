"""`--corrections`, with tables that a person and a spreadsheet have been at. No framework is needed."""

import datetime
import json
import logging
from pathlib import Path

import openpyxl
import pytest

from tests.support import cli, cli_json
from tests.suspects.tables import read_csv, read_sheet, save
from wenxin_x import ConfigError, DataError, WenxinXWarning
from wenxin_x.dataset.options import open_dataset
from wenxin_x.improve.suspects.output import Listing, Suspect

STORED = Path(__file__).parent / "version1"
ROWS = [
    ("很好吃 😀", "差"),
    ("=1+1", "好"),
    ("007", "好"),
    ('two\nlines; "quoted", too', "差"),
    ("太咸了", "好"),
    ("还行", "一般"),
]


class Case:
    """A data file, and the table that `suspects` writes for it, given what it suggests for some rows."""

    def __init__(self, folder, rows, suggestions, task="classification"):
        self.folder, self.task, self.data = folder, task, folder / "data.jsonl"
        self.write_data(rows)
        dataset = open_dataset(task, data=self.data)
        examples = list(dataset._sources()["train"])
        self.listing = Listing(dataset._options.rules, ["好"], paired=task == "pair", names_files=False)
        self.suspects = [Suspect(row, examples[row], labels, 0.9) for row, labels in suggestions.items()]
        self.table = read_csv(self.written("csv"))

    def write_data(self, rows):
        records = (dict(zip(("text", "label", "text_pair"), row, strict=False)) for row in rows)
        self.data.write_text("".join(json.dumps(record) + "\n" for record in records))

    def written(self, format):
        self.listing.write(path := self.folder / f"written.{format}", format, self.suspects)
        return path

    def fill(self, *corrections):
        for row, correction in zip(self.table, corrections, strict=False):
            row["correction"] = correction
        return self

    def prepared(self, table=None, **options):
        table = table or save(self.folder / "fixes.csv", self.table)
        options = {"tokenizer": "raw", "dev_fraction": 0, "corrections": table, **options}
        return open_dataset(self.task, data=self.data, **options)._prepare()

    def labels(self, table=None, **options):
        return [each.target for each in self.prepared(table, **options).splits["train"].all_examples()]


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path, ROWS, {0: ("好",), 1: ("差",), 2: ("差",), 3: ("好",), 4: ("差",)})


@pytest.mark.parametrize(
    ("name", "saving"),
    [
        ("fixes.xlsx", {}),
        ("fixes.csv", {}),
        ("fixes.csv", {"delimiter": ";", "above": [["Checked on Monday"], []]}),
        ("fixes.txt", {"delimiter": "\t", "encoding": "utf-8"}),
    ],
)
def test_a_table_means_the_same_however_it_is_sorted_and_saved(case, name, saving, caplog):
    before, usual_key = (
        case.data.read_bytes(),
        case.fill("accept", "一般", "(drop)", "", "保留").prepared().key,
    )
    case.table[2]["text"] = 7
    table = [{"notes": "seen", **dict(reversed(row.items()))} for row in reversed(case.table)]
    path = save(case.folder / name, table, **saving)
    with caplog.at_level(logging.INFO, "wenxin_x"):
        assert case.labels(path) == ["好", "一般", "差", "好", "一般"]
    assert (
        "2 changed, 1 dropped, 1 confirmed. Left as they are, with their suggestions not applied: 1."
        in caplog.text
    )
    assert case.prepared(path).key == usual_key
    assert case.data.read_bytes() == before


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_a_table_that_is_not_utf_8_is_refused_with_the_way_to_save_it(case, encoding):
    with pytest.raises(DataError, match=r"(?s)fixes.csv:\d: .* not valid UTF-8.*as CSV UTF-8"):
        case.labels(save(case.folder / "fixes.csv", case.fill("accept").table, encoding=encoding))


@pytest.mark.parametrize("format", ["xlsx", "csv", "tsv", "jsonl"])
def test_an_untouched_table_changes_neither_a_label_nor_the_key(case, format):
    plain = open_dataset("classification", data=case.data, tokenizer="raw", dev_fraction=0)._prepare()
    with pytest.warns(WenxinXWarning, match="holds no correction, so no label was changed"):
        assert case.prepared(case.written(format)).key == plain.key
    assert len({plain.key, case.fill("accept").prepared().key, case.fill("一般").prepared().key}) == 3


def test_a_workbook_keeps_text_as_text_and_offers_the_labels(case):
    sheet = openpyxl.load_workbook(path := case.written("xlsx")).active
    assert [row["text"] for row in read_sheet(path)] == [text for text, _ in ROWS[:5]]
    assert {cell.data_type for cell in sheet["C"]} == {"s"}
    assert sheet.column_dimensions["G"].number_format == "@"
    assert [cell.value for cell in sheet.parent["choices"]["A"]] == ["(accept)", "(keep)", "(drop)", "好"]
    sheet["G2"] = "(accept)"
    sheet.parent.create_sheet("pivot", 0).append(["label", "count"])
    sheet.parent.save(path)
    assert case.labels(path)[:2] == ["好", "好"]


def test_typing_over_the_label_or_the_suggestion_is_a_correction(case):
    case.table[0]["label"], case.table[1]["suggested"], case.table[2]["suggested"] = "一般", "一般", ""
    assert case.labels() == ["一般", "一般", "好", "差", "好", "一般"]
    case.table[0]["suggested"] = "差"
    with pytest.raises(DataError, match=r"fixes.csv:2: `label` and `suggested` were both edited"):
        case.labels()


def test_json_lines_and_a_table_of_ones_own_work_too(case):
    lines = [json.loads(line) for line in case.written("jsonl").read_text("utf-8").splitlines()]
    path = case.folder / "fixes.jsonl"
    for change, first in (({"correction": "accept"}, "好"), ({"label": "一般"}, "一般")):
        path.write_text("\n".join(map(json.dumps, [lines[0] | change, *lines[1:]])))
        assert case.labels(path) == [first, *(label for _, label in ROWS[1:])]
    assert case.labels(save(case.folder / "own.csv", [{"Text": "还行", "Label": "好"}]))[-1] == "好"
    with pytest.raises(DataError, match="needs a `key` or a `text`"):
        case.labels(save(case.folder / "own.csv", [{"row": 1, "label": "好"}]))


@pytest.mark.parametrize(
    ("label", "saved"),
    [
        ("01", 1),
        ("2.50", "2,5"),
        ("1-2", "2-Jan"),
        ("1-2", "1月2日"),
        ("1/2", datetime.date(2026, 1, 2)),
        ("3/4", "03/04/26"),
        ("MAR1", "1-Mar"),
        ("5%", "5.00%"),
        ("$5", "$5.00"),
        ("(2)", -2),
        ("1,000", 1000),
        ("1 1/2", 1.5),
        ("16:9", "04:09:00 PM"),
        ("1234567890123456789", "1.23456789012346E+018"),
        ("true", True),
        ("3e5", "3.00E+05"),
        ("ok😀", "ok??"),
    ],
)
def test_labels_that_a_spreadsheet_rewrites_are_read_back(tmp_path, label, saved):
    rows = [("a", label), ("b", "other"), ("c", "other"), ("d", "other"), ("e", "5-6")]
    case = Case(tmp_path, rows, {0: ("other",), 1: (label,), 2: (label,), 3: (label,)}).fill(
        "", "accept", saved
    )
    for row in case.table:
        row |= {name: saved for name in ("label", "suggested") if row[name] == label}
    for name in ("fixes.csv", "fixes.xlsx"):
        assert case.labels(save(tmp_path / name, case.table)) == [label, label, label, "other", "5-6"]


def test_a_cell_that_could_be_two_labels_is_never_guessed(tmp_path):
    case = Case(tmp_path, [("a", "1.1"), ("b", "1.10"), ("c", "2")], {1: ("2",), 2: ("1.10",)})
    case.table[0]["label"] = case.table[1]["suggested"] = "1.1"
    assert case.fill("", "accept").labels() == ["1.1", "1.10", "1.10"]
    with pytest.raises(DataError, match=r"'1\.1' could be '1\.1' or '1\.10'"):
        case.fill("", "1.1").labels()
    assert case.labels(save(tmp_path / "fixes.xlsx", case.table))[2] == "1.1"
    assert case.fill("", '["1.1"]').labels()[2] == "1.1"


def test_a_label_wins_over_a_bare_word_and_an_unknown_one_gets_the_nearest(tmp_path):
    case = Case(
        tmp_path, [("a", "delete"), ("b", "refund"), ("c", "refund")], {1: ("delete",), 2: ("delete",)}
    )
    assert case.fill("Delete", "(drop)").labels() == ["delete", "delete"]
    with pytest.raises(DataError, match=r"csv:2: the data has no label 'refnud' \(did you mean 'refund'\?\)"):
        case.fill("refnud", "").labels()
    assert case.fill("new").labels(labels="delete,refund,new") == ["delete", "new", "refund"]


def test_rows_are_found_by_their_text_after_the_data_is_edited(case):
    case.fill("accept", "accept", "drop", "accept", "accept")
    case.write_data(
        [("新的", "差"), ROWS[0], ("=1+2", "好"), ROWS[2], (ROWS[3][0], "好"), ("太咸了", "一般")]
    )
    with pytest.warns(
        WenxinXWarning, match=r"(?s)not made: 2.*:3: its text is not in.*its label in the data has"
    ):
        assert case.labels() == ["差", "好", "好", "好", "一般"]
    case.write_data([("other", "好"), ("data", "差")])
    with pytest.raises(DataError, match="none of its texts is in the data"):
        case.labels()


@pytest.mark.parametrize(
    ("edited", "labels"),
    [
        ([("new", "b"), ("x", "b"), ("y", "b"), ("twin", "a"), ("twin", "a")], "bbbaa"),
        ([("x", "b"), ("y", "b"), ("twin", "a")], "bba"),
        ([("twin", "c"), ("x", "b"), ("twin", "a")], "cba"),
    ],
)
def test_a_copy_is_not_changed_in_its_twins_stead(tmp_path, edited, labels):
    case = Case(tmp_path, [("twin", "a"), ("x", "b"), ("twin", "a")], {0: ("b",), 2: ("b",)}).fill("drop")
    assert case.labels() == ["b", "a"]
    case.write_data(edited)
    with pytest.warns(WenxinXWarning, match="not made: 1"):
        assert case.labels() == list(labels)


def test_the_same_text_in_dev_keeps_its_label(case):
    dev = save(case.folder / "dev.csv", [{"text": ROWS[0][0], "label": "差"}, {"text": "好", "label": "好"}])
    splits = case.fill("accept").prepared(dev=dev).splits
    assert [splits[name].examples(0, 1)[0].target for name in ("train", "dev")] == ["好", "差"]


def test_tables_that_contradict_themselves_are_refused(case):
    first, second = case.fill("accept").table[:2]
    with pytest.raises(DataError, match=r"another row of the table corrects .*data.jsonl:1 otherwise"):
        case.labels(save(case.folder / "twice.csv", [first, first | {"correction": "drop"}]))
    with pytest.raises(DataError, match="format version is 2"):
        case.labels(save(case.folder / "newer.csv", [first | {"key": "v2-anything"}]))
    first["key"], second["key"] = second["key"], first["key"]
    with pytest.raises(DataError, match="sorted without the others"):
        case.labels()


def test_several_labels_are_corrected_as_a_set(tmp_path):
    rows = [("a", ["1", "234"]), ("b", ["x, y"]), ("c", ["1"]), ("d", ["1"]), ("e", ["1", "234"])]
    case = Case(tmp_path, rows, {0: ("x, y", "1"), 1: ("1",), 2: (), 3: (), 4: ()}, "multilabel")
    assert [row["label"] for row in case.table[:2]] == ["1, 234", '["x, y"]']
    labels = case.fill("accept", "234；1", "accept", "", "234, 1").labels()
    assert labels == [("x, y", "1"), ("234", "1"), (), ("1",), ("1", "234")]


def test_tags_are_corrected_for_the_disputed_words_or_the_whole_sentence(tmp_path):
    given, suggested = ["B-PER", "O", "O", "O", "O"], ("B-PER", "I-PER", "O", "O", "B-LOC")
    rows = [(f"Ann Lee flew to {city}", given) for city in ("Oslo", "Rome", "Lima")]
    case = Case(tmp_path, [*rows, ("a b c d e", suggested)], dict.fromkeys(range(3), suggested), "tagging")
    assert [case.table[0][name] for name in ("words", "label", "suggested")] == [
        "Lee … Oslo",
        "O O",
        "I-PER B-LOC",
    ]
    labels = case.fill("accept", "O b-loc", "O O O O B-PER").labels()
    assert labels[:3] == [suggested, ("B-PER", "O", "O", "O", "B-LOC"), ("O", "O", "O", "O", "B-PER")]
    with pytest.raises(DataError, match=r"(?s)there are 3 tags.*each of the 2 words"):
        case.fill("O O O").labels()


def test_a_pair_is_found_by_both_texts(tmp_path):
    case = Case(tmp_path, [("q", "0", "one"), ("q", "0", "two"), ("r", "1", "one")], {1: ("1",)}, "pair")
    case.write_data([("q", "0", "two"), ("q", "0", "one"), ("r", "1", "one")])
    assert case.fill("accept").labels() == ["1", "0", "1"]


def test_other_families_refuse_the_option(case):
    with pytest.raises(ConfigError, match=r"--corrections is for classification, .* and not regression"):
        open_dataset("regression", data=case.data, corrections="fixes.csv")


def test_the_commands_count_the_corrections_of_a_stored_table():
    data = ["--task", "tagging", "--data", STORED / "data.jsonl", "--tokenizer", "raw", "--dev-fraction", 0]
    summary = cli_json("prepare", *data, "--corrections", STORED / "suspects.csv")
    assert [summary["corrections"][kind] for kind in ("changed", "dropped", "untouched")] == [1, 1, 1]
    audit = cli_json("check", *data, "--corrections", STORED / "suspects.csv")["splits"]["train"]
    assert audit["labels"] == {"O": 5, "B-LOC": 2, "B-PER": 2}
    missing = cli("check", *data, "--corrections", "nowhere.xlsx")
    assert (missing.exit_code, "nowhere.xlsx: there is no such file" in missing.stderr) == (2, True)
