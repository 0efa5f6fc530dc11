import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.files.reading import squad
from tests.files.workbooks import xlsx
from wenxin_x.dataset.inputs import input_table, read_inputs
from wenxin_x.dataset.registry import dataset_class


def table_of(path, name="classification"):
    task = dataset_class(name)("sample")._task_info()
    table = input_table(path, task)
    if table is None:
        return None
    lines, cells = zip(*table.rows, strict=True)
    assert list(lines) == [example.line for example in read_inputs(path, task)]
    return table.names, list(cells)


@pytest.mark.parametrize(
    ("name", "content", "names", "cells"),
    [
        (
            "a.csv",
            'Export\nid,text\n007,"a\nb"\n\nid,text\n8, c\n',
            ["id", "text"],
            [["007", "a\nb"], ["8", " c"]],
        ),
        ("a.tsv", "good\t1\nbad\t0\n", None, [["good", "1"], ["bad", "0"]]),
        ("a.tsv", "text\none\n\ntwo\n", ["text"], [["one"], [""], ["two"]]),
        (
            "a.jsonl",
            '{"text": "a", "p": 1.5}\n\n{"text": "b", "more": [0.5]}\n',
            ["text", "p", "more"],
            [["a", 1.5, None], ["b", None, [0.5]]],
        ),
        ("a.json", '[{"p": 0.1, "text": "a"}]', ["p", "text"], [[0.1, "a"]]),
    ],
)
def test_a_table_gives_its_own_cells_on_the_lines_of_its_examples(write, name, content, names, cells):
    assert table_of(write(name, content)) == (names, cells)


def test_spreadsheets_and_parquet_keep_their_types(tmp_path):
    names, cells = ["id", "text", "price"], [["007", "a", 1.5], ["8", "b", None]]
    assert table_of(xlsx(tmp_path / "a.xlsx", data=[[], ["Title"], names, *cells])) == (names, cells)
    pq.write_table(pa.table(list(zip(*cells, strict=True)), names), tmp_path / "a.parquet")
    assert table_of(tmp_path / "a.parquet") == (names, cells)


@pytest.mark.parametrize(
    ("task", "name", "content"),
    [
        ("classification", "a.txt", "one\ntwo\n"),
        ("classification", "a.json", '["one", "two"]'),
        ("tagging", "a.conll", "Anna B-PER\nleft O\n"),
        ("reading", "a.json", squad("here", {"question": "where?", "answers": []})),
    ],
)
def test_other_files_are_not_tables(write, task, name, content):
    assert table_of(write(name, content), task) is None
