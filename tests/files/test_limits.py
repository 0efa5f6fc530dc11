"""Input past a limit is refused by a process that has little memory and little time."""

import gzip
import json
import subprocess
import sys
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.files.reading import json_lines, labelled
from tests.files.workbooks import ods, ods_cell, xlsx
from wenxin_x.data.formats.limits import MAX_COLUMNS, MAX_NESTING, UNPACKING_FLOOR_BYTES
from wenxin_x.data.formats.text import BLOCK_BYTES

MEGABYTE = b"\n" * (1 << 20)
MEGABYTES_PAST = (UNPACKING_FLOOR_BYTES >> 20) + 2
READ_CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (15, 15))
from pathlib import Path
from wenxin_x import DataError
from wenxin_x.dataset import CLSBaseDataset
from wenxin_x.dataset.declaration import Download
path = Path(sys.argv[1])
class Fetched(CLSBaseDataset):
    downloads = [Download(path.as_uri(), {"train.tsv": "0" * 64})]
try:
    (Fetched(None, "raw") if path.stem == "download" else CLSBaseDataset(path, "raw"))()
except DataError as error:
    print(error)
"""


def wide_csv(path):
    path.write_text("text,label" + ",c" * 1_000_000 + "\na,b" + ",0" * 1_000_000 + "\n")


def wide_json(path):
    path.write_text(json_lines({"text": "a", "label": "b"} | dict.fromkeys(range(MAX_COLUMNS))))


def wide_parquet(path):
    pq.write_table(pa.table(dict.fromkeys(map(str, range(MAX_COLUMNS + 1)), pa.array([0]))), path)


def deep_json(path):
    record = '{"text": "a", "label": "b", "more": ' + "[" * 1_000_000 + "]" * 1_000_000 + "}"
    path.write_text(f"{record}\n" * 2 if path.suffix == ".jsonl" else f"[{record}]")


def swelling_gzip(path):
    path.write_bytes(gzip.compress(b"a\t1\n") + gzip.compress(MEGABYTE) * 5000)


def swelling_zip(path):
    xlsx(path, data=[["text", "label"]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive, archive.open("train.tsv", "w") as part:
        for _ in range(MEGABYTES_PAST):
            part.write(MEGABYTE)


def swelling_tar(path):
    member = tarfile.TarInfo("train.tsv")
    member.size = 5000 << 20
    path.write_bytes(gzip.compress(member.tobuf()) + gzip.compress(MEGABYTE) * 5001)


def far_cell(path):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "text")
        sheet.write("XFD1048576", "stray")


def repeated_text(path):
    xlsx(path, data=[["x" * 30_000] * 100] * 500)


def repeated_cell(path):
    cell = ods_cell("a").replace(" ", ' table:number-columns-repeated="16000" ', 1)
    ods(path, data=[f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'])


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
@pytest.mark.parametrize(
    ("name", "make", "limit"),
    [
        ("a.csv", wide_csv, "more columns than the limit of 20,000"),
        ("a.jsonl", wide_json, "more columns than the limit of 20,000"),
        ("a.parquet", wide_parquet, "more columns than the limit of 20,000"),
        ("a.json", deep_json, "limit of 200 levels"),
        ("a.jsonl", deep_json, "limit of 200 levels"),
        ("a.tsv.gz", swelling_gzip, "unpacks past the limit"),
        ("download.zip", swelling_zip, "unpacks past the limit"),
        ("download.tgz", swelling_tar, "unpacks past the limit"),
        ("a.xlsx", swelling_zip, "unpacks past the limit"),
        ("a.xlsx", repeated_text, "larger than the limit of 1 GB"),
        ("a.xlsx", far_cell, "limit of 25,000,000 cells"),
        ("a.ods", repeated_cell, "limit of 25,000,000 cells"),
    ],
)
def test_input_past_a_limit_gets_a_quick_refusal(tmp_path, name, make, limit):
    make(tmp_path / name)
    command = [sys.executable, "-c", READ_CAPPED, tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert limit in done.stdout, done.stderr
    assert "Fix: " in done.stdout


@pytest.mark.parametrize("shift", range(4))
def test_brackets_and_escapes_in_a_text_are_not_nesting(write, shift):
    text = "x" * (BLOCK_BYTES - 14 - shift) + '\\"' * 3 + "[{" * MAX_NESTING + "\\"
    more = json.loads("[" * (MAX_NESTING - 2) + "]" * (MAX_NESTING - 2))
    record = {"text": text, "label": "b", "more": more}
    for path in (write("a.json", json.dumps([record])), write("a.jsonl", json_lines(record))):
        assert labelled("classification", path) == [(text, "b")]


def test_the_empty_cells_that_fill_an_opendocument_sheet_do_not_count(tmp_path):
    empty = '<table:table-cell table:number-columns-repeated="16384"/>'
    filler = f'<table:table-row table:number-rows-repeated="1048574">{empty}</table:table-row>'
    path = ods(tmp_path / "a.ods", data=[["text", "label"], ["a", "b"], filler])
    assert labelled("classification", path) == [("a", "b")]
