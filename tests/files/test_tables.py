import csv
import io
import json
import os
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.files.reading import json_lines, labelled, rows
from wenxin_x.data.examples import Rejected
from wenxin_x.data.formats.text import BLOCK_BYTES, MAX_ROW_CHARACTERS
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.errors import ConfigError, DataError, WenxinXWarning

CLEAN = [("质量 很好", "1"), ("too salty", "0")]
RECORDS = [{"text": text, "label": int(label)} for text, label in CLEAN]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.tsv", "text\tlabel\n质量 很好\t1\ntoo salty\t0\n"),
        ("a.tsv", "\ufefflabel\ttext_a\r\n1\t质量 很好\r\n0\ttoo salty"),
        ("a.tsv", "\ufeff1\t质量 很好\n0\ttoo salty\n"),
        ("a.txt", "质量 很好\t1\r\r\n\r\r\ntoo salty\t0\r\r\n"),
        ("a.tsv", "质量 很好\t1\rtoo salty\t0\r"),
        ("a.tsv", '"质量 很好"\t"1"\n"too salty"\t"0"\n'),
        ("a.tsv", "text\tlabel\t\n质量 很好\t1\t\n\t\t\ntoo salty\t0\n"),
        ("a.tsv", "text\tlabel\n质量 很好\t1\ntext\tlabel\ntoo salty\t0\n"),
        ("a.tsv.gz", "Review export\n\n Text \tLABEL\n质量 很好\t1\ntoo salty\t0\n"),
        ("a.CSV", "Review;\n;\ntext;label\n质量 很好;1\ntoo salty;0\n"),
        ("a.csv", "sep=;\nlabel;text\n1;质量 很好\n0;too salty\n"),
        ("a.csv", ",text,label\n0,质量 很好,1\n1,too salty,0\n"),
        ("a.csv", "label, text\n1, 质量 很好\n0, too salty\n"),
        ("a.csv", "文本\t标签\n质量 很好\t1\ntoo salty\t0\n"),
        ("a.txt", "text,label\n质量 很好,1\ntoo salty,0\n"),
        ("a.jsonl", "\ufeff" + json_lines(*RECORDS).replace("\n", "\r\n\r\n")),
        ("a.json", json_lines(*RECORDS)),
        ("a.txt", json_lines(*RECORDS)),
        ("a.json.gz", json.dumps(RECORDS)),
        ("a.json", json.dumps({"version": 1, "data": RECORDS}, indent=2)),
        ("a.json", "\n".join(json.dumps(record, indent=2) for record in RECORDS)),
    ],
)
def test_files_as_people_save_them_give_the_clean_result(write, name, content):
    assert labelled("classification", write(name, content)) == CLEAN


def test_quotes_are_text_in_tsv_and_syntax_in_csv(write):
    tsv = write("a.tsv", '"好吃\t1\n太咸\t0\n还行"\t1\n')
    assert labelled("classification", tsv) == [('"好吃', "1"), ("太咸", "0"), ('还行"', "1")]
    assert labelled("classification", write("a.csv", '"快,但贵",0')) == [("快,但贵", "0")]


def test_a_tsv_quoted_by_pandas_is_pointed_out(write):
    content = 'text\tlabel\n"say ""no"""\t1\n'
    with pytest.warns(WenxinXWarning, match=r"a.tsv:2: .*\.csv"):
        assert labelled("classification", write("a.tsv", content)) == [('"say ""no"""', "1")]
    assert labelled("classification", write("a.csv", content)) == [('say "no"', "1")]


def test_nothing_is_retyped_stripped_or_split(write):
    expected = [(" 007 ", "01"), ("NA", "1.50"), ("a\u2028b\x0bc\x85d\re", "null"), ("#x", "True")]
    content = "text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in expected)
    assert labelled("classification", write("a.tsv", content)) == expected
    content = '{"text": 12, "label": 1.50}\n{"text": "a\u2028b", "label": true}\n'
    assert labelled("classification", write("a.jsonl", content)) == [("12", "1.50"), ("a\u2028b", "true")]


# A byte-order mark that starts a line is where two files were joined.
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\r\0\ufeff"), min_size=1).filter(str.strip)


@given(st.lists(st.tuples(TEXTS, st.sampled_from("01")), min_size=1, max_size=8), st.sampled_from(",;\t"))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_whatever_the_csv_module_writes_reads_back(write, examples, delimiter):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=delimiter).writerows([("text", "label"), *examples])
    assert labelled("classification", write("a.csv", buffer.getvalue())) == examples


@pytest.mark.parametrize("shift", range(4))
def test_characters_and_line_ends_survive_a_block_boundary(write, shift):
    expected = [("x" * (BLOCK_BYTES - 6 - shift) + "好", "1"), ("差", "0")]
    content = "".join(f"{text}\t{label}\r\n" for text, label in expected)
    assert labelled("classification", write("a.tsv", content)) == expected


def test_another_encoding_must_be_named(write):
    path = write("a.tsv", "fine\t0\n质量很好\t1\n", "gbk")
    with pytest.raises(DataError, match=r"a.tsv:2: .*UTF-8.*\nFix: .*--encoding"):
        rows("classification", path)
    assert labelled("classification", path, encoding="gbk")[1] == ("质量很好", "1")
    wide = write("a.json", json.dumps(RECORDS, ensure_ascii=False), "utf-16")
    assert labelled("classification", wide, encoding="utf-16") == CLEAN


def test_utf8_loads_whatever_the_locale(write):
    code = (
        "import sys; from tests.files.reading import *; print(ascii(labelled('classification', sys.argv[1])))"
    )
    plain = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", code, write("a.tsv", "质量很好\t1")]
    printed = subprocess.check_output(command, env=plain, text=True)
    assert printed.strip() == ascii([("质量很好", "1")])


def test_empty_texts_are_named_and_dropped_only_on_request(write):
    path = write("a.tsv", "好\t1\n\t0\n\u3000\t0\n")
    with pytest.raises(DataError, match=r"a.tsv:2: the text is empty.\n.*a.tsv:3: the text is empty"):
        CLSBaseDataset(path, "cn-char", dev_fraction=0)()
    with pytest.warns(WenxinXWarning, match="2 of the rows read were dropped"):
        splits = CLSBaseDataset(path, "cn-char", dev_fraction=0, skip_bad_rows=True)()
    assert splits._prepared.summary()["splits"]["train"] == {"examples": 1, "rows": 1, "dropped": 2}


@pytest.mark.parametrize(
    ("task", "name", "content", "faults"),
    [
        ("classification", "a.tsv", "text\tlabel\na\t1\nb\tc\t0\nd\t\n", {3: "found 3", 4: "label is empty"}),
        ("classification", "a.csv", 'text,label\n"a\nb",1\n"c,0\nd,1\n', {4: "quotes", 5: "opens on line 4"}),
        (
            "classification",
            "a.jsonl",
            '{"text": "a", "label": 1}\n{"text": \n[1]\n',
            {2: "JSON", 3: "fields"},
        ),
        ("classification", "a.jsonl", json_lines(RECORDS[0], {"label": 1}), {2: "'text' is missing"}),
        ("classification", "a.jsonl", '{"text": "\\ud83d", "label": 1}', {1: "surrogate"}),
        ("classification", "a.jsonl", '{"text": "a", "label": [1, 2]}', {1: "list"}),
        ("pair", "a.jsonl", '{"text_a": "a", "text_b": null, "label": 1}', {1: "second text is empty"}),
        ("regression", "a.tsv", "text\tscore\na\t2,5\nb\tnan\nc\t1e3\n", {2: "'2,5'", 3: "'nan'"}),
    ],
)
def test_malformed_rows_come_with_their_line_and_reason(write, task, name, content, faults):
    found = {row.line: row.reason for row in rows(task, write(name, content)) if isinstance(row, Rejected)}
    assert found.keys() == faults.keys()
    assert all(words in found[line] for line, words in faults.items())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "body,stars\ngood,5\nbad,1\n", "'stars' is unlike"),
        ("a.csv", "body,mood\n" + "a,up\nb,down\n" * 3, "'mood' is unlike"),
        ("a.csv", "text,stars\ngood,5\n", "no column for the label.*'text', 'stars'"),
        ("a.csv", "text,text,label\na,b,1\n", "both called"),
        ("a.tsv", "x\ty\tz\t1\n", "cannot tell which columns"),
        ("a.json", '[{"text": "a", "label": 1}, {"text": ', "not valid JSON"),
        ("a.xlsx", b"PK\3\4", "spreadsheet"),
        ("a.parquet", b"PAR1", "Parquet"),
    ],
)
def test_faults_of_a_whole_file_name_the_cause(write, name, content, message):
    with pytest.raises(DataError, match=f"(?s){name}.*{message}.*Fix: "):
        rows("classification", write(name, content))


def test_a_cut_off_gzip_file_is_refused(write):
    path = write("a.tsv.gz", "".join(f"row {number}\t1\n" for number in range(5000)))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="cannot be read"):
        rows("classification", path)


def test_columns_are_chosen_by_name_or_number(write):
    headed = write("a.csv", "text,Review Body,stars\nignored,good,5\n")
    assert labelled("classification", headed, text="review_body", label="Stars") == [("good", "5")]
    assert labelled("classification", write("a.tsv", "x\t5\tgood\n"), text="3", label=2) == [("good", "5")]
    assert labelled("classification", write("b.tsv", "comment\t1\n")) == [("comment", "1")]
    with pytest.raises(DataError, match=r"'body'.*'Review Body'"):
        rows("classification", headed, text="body")


@pytest.mark.parametrize(
    ("name", "start", "filler"),
    [("a.tsv", "a\t1\n", "x"), ("a.csv", 'a,1\n"', "x" * 99 + "\n"), ("a.json", '[{"text": "', "x")],
    ids=["tsv", "csv", "json"],
)
def test_a_row_beyond_the_limit_is_refused_before_it_is_read_whole(write, name, start, filler):
    # Reading on to the undecodable end would raise another error.
    content = (start + filler * (2 * MAX_ROW_CHARACTERS // len(filler))).encode() + b"\xff"
    with pytest.raises(DataError, match="longer than the limit"):
        rows("classification", write(name, content))


def test_several_labels_come_as_a_list_or_separated(write):
    path = write("a.csv", "text,labels\na,\"joy, love\"\nb,\nc,\"['joy', 'fear']\"\n")
    assert labelled("multilabel", path) == [("a", ("joy", "love")), ("b", ()), ("c", ("joy", "fear"))]
    assert labelled("multilabel", write("a.tsv", "text\tlabel\na\tx|y\n"), label_separator="|") == [
        ("a", ("x", "y"))
    ]


@pytest.mark.parametrize("header", ["", "query\tbetter\tworse\n"])
def test_three_texts_are_a_query_with_a_better_and_a_worse_match(write, header):
    content = header + "".join(f"ask {n}\tnear {n}\tfar {n}\n" for n in "abc")
    first = rows("pair", write("a.tsv", content))[0]
    assert (first.text, first.text_pair, first.text_negative, first.target) == (
        "ask a",
        "near a",
        "far a",
        None,
    )


def test_parquet_keeps_lists_and_ids(tmp_path):
    pq.write_table(pa.table({"id": [7], "source": ["a"], "references": [["b", "c"]]}), tmp_path / "a.parquet")
    (example,) = rows("generation", tmp_path / "a.parquet")
    assert (example.id, example.text, example.target) == (7, "a", ("b", "c"))


def test_parallel_files_must_line_up(write):
    source = write("train.src", "one\ttab\ntwo\n")
    write("train.tgt", "eins\nzwei\n\n")
    assert labelled("generation", source.parent) == [("one\ttab", ("eins",)), ("two", ("zwei",))]
    write("train.tgt", "eins\n")
    with pytest.raises(DataError, match=r"train.src:2: train.tgt has ended"):
        rows("generation", source)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encoding": "hex"}, "Unknown encoding"),
        ({"format": "xml"}, "Unknown format"),
        ({"delimiter": ":\n"}, "cannot be a delimiter"),
        ({"text_pair": "b"}, "--task pair"),
        ({"text": "a", "label": "a"}, "named twice"),
        ({"labels": ["a", "a"]}, "repeats"),
    ],
)
def test_impossible_options_are_refused_before_reading(options, message):
    with pytest.raises(ConfigError, match=message):
        CLSBaseDataset("no such file", **options)
