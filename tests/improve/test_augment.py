"""`augment`: what each strategy does to a text, and that all else in a file stays as it was."""

import csv
import json
import re
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import wenxin_x
from tests.support import cli, cli_json
from wenxin_x import ConfigError, DataError
from wenxin_x.improve.variants import Augmenter, Recipe

ENGLISH = "The hungry dog, sadly, ate a small apple in the old garden."
CHINESE = "这家酒店的房间很干净，服务员也非常热情。"
SEGMENTED = "这家 酒店 的 房间 很 干净 ， 服务员 也 非常 热情 。"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return name


def lines(name):
    return Path(name).read_text("utf-8").splitlines()


def variants(text, corpus=(), times=60, **recipe):
    augmenter = Augmenter(Recipe(**{"unk": 0, "truncate": 0} | recipe), lambda: [text, *corpus])
    return augmenter.variants(text, times)


@pytest.mark.parametrize(("text", "unit"), [(ENGLISH, r"\w+|\S"), (CHINESE, "."), (SEGMENTED, r"\S+")])
def test_masking_and_deletion_take_whole_units_and_leave_half(text, unit):
    units = re.findall(unit, text)
    for variant in variants(text, unk=1):
        found = re.findall(unit, variant)
        assert {new for old, new in zip(units, found, strict=True) if new != old} == {"😄"}
        assert found.count("😄") <= len(units) / 2
    for variant in variants(text, truncate=1):
        found, rest = re.findall(unit, variant), iter(units)
        assert all(each in rest for each in found)
        assert len(units) / 2 <= len(found) < len(units)


def test_weights_decide_the_mix_and_about_a_seventh_is_masked():
    made = variants(CHINESE * 10, times=400, unk=3, truncate=1)
    masked = [each.count("😄") / len(each) for each in made if "😄" in each]
    assert len(masked) / 400 == pytest.approx(0.75, abs=0.07)
    assert sum(masked) / len(masked) == pytest.approx(0.15, abs=0.02)


def test_a_deletion_makes_no_formula():
    assert not any(each.startswith("=") for each in variants("so =1+1 is a sum", truncate=1))


@pytest.mark.parametrize(
    ("text", "other", "pattern"),
    [
        ("The dog slept.", "A car arrived.", r"(The|A) (dog|car) (slept|arrived)\."),
        ("我喜欢北京。", "他讨厌上海。", "[我他](喜欢|讨厌)(北京|上海)。"),
        ("我 喜欢 北京 。", "他 讨厌 上海 ！", "[我他] (喜欢|讨厌) (北京|上海) 。"),
    ],
)
def test_words_are_replaced_by_their_own_part_of_speech(text, other, pattern):
    made = set(variants(text, [other], pos_replace=1))
    assert all(re.fullmatch(pattern, each) for each in made)
    assert text not in made
    assert len(made) >= 3


@pytest.mark.parametrize(
    ("text", "words", "expected"),
    [
        ("Good film", "good fine nice great bad", {"Fine film", "Nice film", "Great film"}),
        ("房间干净", "干净 整洁 清洁 卫生 肮脏", {"房间整洁", "房间清洁", "房间卫生"}),
    ],
)
def test_words_are_replaced_by_the_three_nearest_by_cosine(text, words, expected):
    numbers = ["1 0", "0.1 0.01", "9 2", "1 0.5", "50 90"]  # the last has the largest dot product
    file = write("vectors.txt", ", 1 0", *map(" ".join, zip(words.split(), numbers, strict=True)))
    assert set(variants(text, vectors=file)) == expected


def test_a_missing_tagger_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "rjieba", None)
    with pytest.raises(ConfigError, match=r'pip install "\.\[augment\]"'):
        variants(CHINESE, pos_replace=1)


def test_a_table_keeps_its_other_cells_and_the_seed_decides():
    note = '=A1; "x"\nmore'
    write("in.csv", "title;text;label", f'"=A1; ""x""\nmore";{ENGLISH};-a', "b;Hi;007")
    done = cli_json("augment", "--input", "in.csv", "--output", "a.csv", "--times", 3)
    assert (done["rows"], done["variants"], done["unchanged"]) == (2, 6, 3)
    with Path("a.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file, delimiter=";")
    assert header == ["title", "text", "label"]
    assert [(row[0], row[2]) for row in rows] == [(note, "-a")] * 3 + [("b", "007")] * 3
    assert ENGLISH not in [row[1] for row in rows]
    wenxin_x.augment("in.csv", "b.csv", times=3)
    wenxin_x.augment("in.csv", "c.csv", times=3, seed=1)
    assert lines("a.csv") == lines("b.csv") != lines("c.csv")


def test_json_keeps_its_fields_and_both_texts_of_a_pair_vary():
    record = f'{{"sentence1": "{ENGLISH}", "sentence2": "{CHINESE}", "label": 1.50, "more": {{"a": [null]}}}}'
    wenxin_x.augment(write("in.jsonl", record), "out.jsonl", times=2)
    assert [line.endswith(record[record.index('"label"') :]) for line in lines("out.jsonl")] == [True, True]
    wenxin_x.augment(write("in.json", f"[{record}]"), "out.json", times=2)
    made = json.loads(Path("out.json").read_bytes())
    assert made == list(map(json.loads, lines("out.jsonl")))
    assert not {ENGLISH, CHINESE} & {each[key] for each in made for key in ("sentence1", "sentence2")}


def test_a_list_of_labels_is_kept():
    wenxin_x.augment(
        write("in.jsonl", json.dumps({"text": ENGLISH, "labels": ["a", "b"]})), "out.jsonl", times=1
    )
    [made] = map(json.loads, lines("out.jsonl"))
    assert (made["text"] != ENGLISH, made["labels"]) == (True, ["a", "b"])


def test_parquet_sheets_and_plain_lines_keep_their_form():
    import openpyxl

    table = pa.table({"text": [ENGLISH], "label": pa.array([3], pa.int8())})
    pq.write_table(table, "in.parquet")
    wenxin_x.augment("in.parquet", "out.parquet", times=2)
    made = pq.read_table("out.parquet")
    assert (made.schema, made["label"].to_pylist()) == (table.schema, [3, 3])
    texts = made["text"].to_pylist()

    book = openpyxl.Workbook()
    for row in (("text", "label"), (ENGLISH, 3)):
        book.active.append(row)
    book.save("in.xlsx")
    wenxin_x.augment("in.xlsx", "out.xlsx", times=2)
    rows = list(openpyxl.load_workbook("out.xlsx").active.values)
    assert rows == [("text", "label"), *((text, 3) for text in texts)]

    wenxin_x.augment(write("in.txt", ENGLISH), "out.txt", times=2)
    assert lines("out.txt") == texts != [ENGLISH] * 2


def test_a_folder_of_wenxin_files_is_varied_by_column_number():
    write("data/train.txt", f'"{SEGMENTED}\t{CHINESE}\t1')
    write("data/part.0", f"text\t{CHINESE}\tlabel")
    done = cli_json("augment", "--input", "data", "--output", "aug", "-n", 2, "-c", "1,2", "--no-keep-rows")
    assert done["files"] == ["aug/part_aug.0", "aug/train_aug.txt"]
    assert [line.split("\t")[::2] for line in lines("aug/part_aug.0")] == [["text", "label"]] * 2
    rows = [line.split("\t") for line in lines("aug/train_aug.txt")]
    assert [(a != f'"{SEGMENTED}', b != CHINESE, c) for a, b, c in rows] == [(True, True, "1")] * 2


@pytest.mark.parametrize(
    ("source", "output", "written", "options"),
    [("data", "aug", "aug/a_aug.txt", []), ("data/a.txt", "aug.txt", "aug.txt", ["--keep-rows"])],
)
def test_each_row_is_kept_before_its_variants_under_wenxins_letters(source, output, written, options):
    write("data/a.txt", ENGLISH, SEGMENTED)
    weights = "-u", 1, "-t", 0, "-r", 0, "-w", 0
    done = cli_json("augment", "--input", source, "--output", output, "-n", 2, *weights, *options)
    assert (done["kept"], done["variants"]) == (2, 4)
    assert lines(written)[::3] == [ENGLISH, SEGMENTED]
    assert ["😄" in line for line in lines(written)] == [False, True, True] * 2


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("in.tsv", ["text\tlabel", "a b\t1", "c d"], {}, "in.tsv:3: expected 2 columns"),
        ("in.tsv", ["text\tlabel"], {}, "holds no text"),
        ("in.tsv", ["text\tlabel", "a b\t1"], {"text": "body"}, "found no column"),
        ("in.tsv", ["text\tlabel", "Ann sleeps\tB-PER O"], {}, "tags or offsets|cannot be augmented"),
        (
            "in.jsonl",
            ['{"text": "Ann sleeps", "label": [[0, 3, "P"]]}'],
            {},
            "tags or offsets|cannot be augmented",
        ),
        ("in.txt", ["Ann B-PER", "sleeps O"], {}, "in.txt:1: this row has tags"),
        ("in.txt", ["__label__a b c"] * 3, {}, "cannot be augmented"),
        ("in.txt", ["a b"], {"times": 0}, "times is 0"),
        ("in.txt", ["a b"], {"unk": 0, "truncate": 0}, "weight 0"),
        ("in.txt", ["a b"], {"w2v_replace": 1}, "--vectors"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(name, content, options, message):
    with pytest.raises((ConfigError, DataError), match=f"(?s)(?=.*Fix:).*({message})"):
        wenxin_x.augment(write(name, *content), f"out{Path(name).suffix}", **options)
    assert [each.name for each in Path().iterdir() if "out" in each.name] == []


def test_no_file_is_lost():
    write("in.txt", ENGLISH)
    write("old.txt", "mine")
    for output in (["old.txt"], ["in.txt", "--overwrite"], ["new.csv"]):
        assert cli("augment", "--input", "in.txt", "--output", *output).exit_code == 2
    assert (lines("in.txt"), lines("old.txt")) == ([ENGLISH], ["mine"])
