"""Chooses the reader for a file, and joins it to the family's way of making examples."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest
from pathlib import Path

from wenxin_x.data.examples import Example, Rejected
from wenxin_x.data.formats.delimited import delimited_grid, delimited_rows, looks_like_table
from wenxin_x.data.formats.grid import grid_rows
from wenxin_x.data.formats.objects import mindrecord_records, parquet_records
from wenxin_x.data.formats.options import Items, Notes, ReadOptions, Rows
from wenxin_x.data.formats.readings import (
    Reading,
    grid_reading,
    grid_table,
    records_reading,
    with_layout_names,
)
from wenxin_x.data.formats.records import json_records
from wenxin_x.data.formats.spreadsheets import SPREADSHEET_SUFFIXES, sheet_grid
from wenxin_x.data.formats.text import format_suffix, read_blocks, read_lines
from wenxin_x.data.formats.values import table_examples
from wenxin_x.data.layouts.choice import file_layout, table_layout
from wenxin_x.data.layouts.conll import CONLL
from wenxin_x.data.layouts.words import WORD_ROWS, numbers_sentences
from wenxin_x.errors import DataError, WenxinXWarning

FORMATS = ("tsv", "csv", "spreadsheet", "json", "parquet", "mindrecord", "lines")  # a family may add its own

_BY_SUFFIX = {
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".jsonlines": "json",
    ".ndjson": "json",
    ".parquet": "parquet",
    ".mindrecord": "mindrecord",
    **dict.fromkeys(SPREADSHEET_SUFFIXES, "spreadsheet"),
}
_MESSAGES = re.compile(r'\[\s*\{\s*"(role|from|content)"\s*:')
_NOT_TEXT = {
    **dict.fromkeys((".xlsb", ".et", ".numbers"), ("a spreadsheet", "save it as .xlsx or CSV UTF-8")),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz"), ("an archive", "unpack it")),
    **dict.fromkeys((".doc", ".docx", ".pdf"), ("a document", "save its text as UTF-8")),
}


def find_format(path: Path, options: ReadOptions) -> str:
    if options.format:
        return options.format
    suffix = format_suffix(path)
    if suffix in _NOT_TEXT:
        kind, fix = _NOT_TEXT[suffix]
        raise DataError(f"{path}: this is {kind}, not a data file that can be read.\nFix: {fix}.")
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix]
    start = "" if suffix == ".tsv" else next(read_blocks(path, options.encoding), "").lstrip()
    if start.startswith('{"') or ("texts" in options.rules.reads and _MESSAGES.match(start)):
        return "json"
    if own := options.rules.find_format(path, options):
        return own
    asked_for_columns = options.purpose == "predict" and options.columns
    if options.needs_labels or options.needs_pair or asked_for_columns or looks_like_table(path, options):
        return "tsv"
    return "lines"


def file_reading(path: Path, options: ReadOptions) -> Reading:
    kind = find_format(path, options)
    layout = file_layout(path, kind, options)
    if layout is CONLL and not options.format and _is_headed_table(path, options):
        layout, kind = None, "tsv"
    if layout:
        return Reading(
            layout.name, lambda notes: options.rules.read_examples(layout.read(path, options, notes), options)
        )

    def plain(notes: Notes) -> Items:
        if kind == "spreadsheet":
            return options.rules.read_rows(grid_rows(grid, options, notes), options, file, notes)
        rows = delimited_rows(path, options, notes)
        return options.rules.read_rows(rows, options, file, notes, decoded=True)

    file = str(path)
    if kind == "lines":
        return Reading(
            "a text a line", partial(options.rules.read_rows, _plain_rows(path, options), options, file)
        )
    if kind == "json":
        return records_reading(json_records(path, options), options, file, "JSON records")
    if kind in ("parquet", "mindrecord"):
        records = parquet_records(path) if kind == "parquet" else mindrecord_records(path)
        return records_reading(enumerate(records, 1), options, file, "a table")
    grid = (sheet_grid if kind == "spreadsheet" else delimited_grid)(path, with_layout_names(options))
    return grid_reading(grid, options, plain)


def _is_headed_table(path: Path, options: ReadOptions) -> bool:
    """Whether a file that looks like CoNLL has a header which shows it to be something else."""
    with warnings.catch_warnings(action="ignore", category=WenxinXWarning):  # CoNLL has no quoting
        table = grid_table(delimited_grid(path, with_layout_names(options)), options, Counter())
    layout = table_layout(table, options)
    return numbers_sentences(table) if layout is WORD_ROWS else layout is not None


def parallel_examples(source: Path, target: Path, options: ReadOptions) -> Iterator[Example | Rejected]:
    """Line n of `target` is what line n of `source` should become."""

    def rows() -> Rows:
        pairs = zip_longest(read_lines(source, options.encoding), read_lines(target, options.encoding))
        for line, (text, reference) in enumerate(pairs, 1):
            if not text and not reference:
                continue
            if text is None or reference is None:
                short, long = (source, target) if text is None else (target, source)
                raise DataError(
                    f"{long}:{line}: {short.name} has ended, so the two files do not line up.\n"
                    "Fix: give both files one line for each example, in the same order."
                )
            yield line, (text, None, None, reference, None, None)

    return table_examples(rows(), options, str(source), decoded=True)


def _plain_rows(path: Path, options: ReadOptions) -> Rows:
    for line, text in enumerate(read_lines(path, options.encoding), 1):
        if text or options.purpose == "predict":
            yield line, (text, None, None, None, None, None)
