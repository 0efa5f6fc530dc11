"""The table of corrections: its columns, the key that ties a row to an example, and how it is read."""

import csv
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x.data.formats.delimited import delimited_grid
from wenxin_x.data.formats.options import ReadOptions, name_key, shown
from wenxin_x.data.formats.records import json_records
from wenxin_x.data.formats.spreadsheets import SPREADSHEET_SUFFIXES, sheet_grid
from wenxin_x.data.formats.tables import whole_rows
from wenxin_x.data.formats.text import first_lines, format_suffix
from wenxin_x.data.relabelling.cells import Cell, tidied
from wenxin_x.errors import DataError

KEY_VERSION = 1
SHEET = "suspects"
_COLUMNS = ("row", "text", "text_pair", "label", "suggested", "correction", "key")
_KEY = re.compile(r"v(\d+)-([0-9a-f]{16})-([0-9a-f]{8})-([0-9a-f]{8})(?:-(\d+(?:\.\d+)*))?")


def text_digest(text: str, text_pair: str | None = None) -> str:
    """Part of a key, so it is a stored format. So is `cell_digest`."""
    both = f"{tidied(text)}\n{tidied(text_pair or '')}"
    return hashlib.blake2b(both.encode(errors="replace"), digest_size=8).hexdigest()


def cell_digest(cell: str) -> str:
    return text_digest(cell)[:8]


class Key(NamedTuple):
    """Digests of what was written. They find the example, and show which cells were edited."""

    text: str
    label: str
    suggested: str
    words: tuple[int, ...] = ()  # in tagging, those whose tags the cells show; none means all

    def __str__(self) -> str:
        parts = [f"v{KEY_VERSION}", self.text, self.label, self.suggested, ".".join(map(str, self.words))]
        return "-".join(filter(None, parts))


class TableRow(NamedTuple):
    place: str
    row: int | None
    text: str  # the digest of its text cells
    key: Key | None
    label: Cell
    suggested: Cell
    correction: Cell | None  # None where the table has no such column


def read_table(path: Path) -> list[TableRow]:
    if not path.is_file():
        raise DataError(f"{path}: there is no such file.\nFix: give --corrections a table from `suspects`.")
    is_workbook = format_suffix(path) in SPREADSHEET_SUFFIXES
    rows = _rows(_sheet_records(path), path) if is_workbook else _text_rows(path)
    keys = {row.key.text for row in rows if row.key}
    strays = [row for row in rows if row.key and row.text != row.key.text and row.text in keys]
    if len(strays) > 1:
        raise DataError(
            f"{strays[0].place}: this text stands beside another row's key, as do {len(strays) - 1:,} more. "
            "Some columns were sorted without the others.\nFix: undo that, and sort whole rows."
        )
    return rows


def _text_rows(path: Path) -> list[TableRow]:
    try:
        return _rows(_text_records(path), path)
    except DataError as error:
        if not isinstance(error.__cause__, UnicodeError):
            raise
        raise DataError(
            f"{str(error).splitlines()[0]}\nFix: save the table again as .xlsx, or as CSV UTF-8. "
            "--encoding applies only to the data."
        ) from error


def _text_records(path: Path) -> Iterator[tuple[int, dict[str, Cell]]]:
    options = ReadOptions(family="classification", format="csv", known_header=_COLUMNS)
    opening = "".join(first_lines(path, options.encoding, 1)).lstrip()
    if format_suffix(path) not in (".json", ".jsonl") and not opening.startswith(("{", "[")):
        yield from _grid_records(delimited_grid(path, options).read(), path)
        return
    for line, record in whole_rows(json_records(path, options)):
        if not isinstance(record, Mapping):
            raise DataError(f"{path}:{line}: expected named fields.\nFix: write a JSON object on each line.")
        yield line, {name: _json_cell(record[name]) for name in _COLUMNS if name in record}


def _json_cell(value: Any) -> Cell:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return Cell("" if value is None else tidied(text), True)


def _sheet_records(path: Path) -> Iterator[tuple[int, dict[str, Cell]]]:
    try:
        grid = sheet_grid(path, ReadOptions(family="classification", sheet=SHEET))
    except DataError:  # a table that began as CSV has its file's name
        grid = sheet_grid(path, ReadOptions(family="classification", sheet=1))
    return _grid_records(grid.read(), path)


def _grid_records(
    lines: Iterable[tuple[int, Sequence[str] | csv.Error]], path: Path
) -> Iterator[tuple[int, dict[str, Cell]]]:
    """The header is the first row that has two of the names. What stands above it is a title."""
    wanted = {name_key(name): name for name in _COLUMNS}
    places: dict[str, int] = {}
    for line, cells in lines:
        if isinstance(cells, csv.Error):
            raise DataError(f"{path}:{line}: {cells}.\nFix: close the quote, or save the table as .xlsx.")
        names = [wanted.get(name_key(cell)) for cell in cells]
        if len(named := list(filter(None, names))) > len(places) / 2 + 1:  # it may come again, after a paste
            if len(set(named)) < len(named):
                raise DataError(f"{path}:{line}: two columns have one name.\nFix: rename one of them.")
            places = {name: names.index(name) for name in named}
        elif places:
            typed = getattr(cells, "typed", [None] * len(cells))
            yield (
                line,
                {
                    name: Cell(tidied(cells[at]), isinstance(typed[at], str)) if at < len(cells) else Cell()
                    for name, at in places.items()
                },
            )
    if not places:
        raise _lacks_columns(path)


def _lacks_columns(place: object) -> DataError:
    return DataError(
        f"{place}: a correction needs a `key` or a `text` to find its row, and a `correction` or a `label`.\n"
        "Fix: keep the header and those columns as `suspects` wrote them."
    )


def _rows(records: Iterable[tuple[int, dict[str, Cell]]], path: Path) -> list[TableRow]:
    filled = [(line, cells) for line, cells in records if any(cell.text for cell in cells.values())]
    unfilled = Cell() if any("correction" in cells for _, cells in filled) else None
    rows = []
    for line, cells in filled:
        place, (row, text, pair, label, suggested, _, key) = (
            f"{path}:{line}",
            [cells.get(name, Cell()) for name in _COLUMNS],
        )
        correction = cells.get("correction", unfilled)
        if not (key.text or text.text) and not (label.text or (correction and correction.text)):
            continue  # a note or a total
        if not (key.text or text.text) or not cells.keys() & {"label", "correction"}:
            raise _lacks_columns(place)
        number = re.fullmatch(r"(\d{1,18})(\.0)?", row.text)
        digest, parsed = text_digest(text.text, pair.text), _key(key.text, place)
        rows.append(TableRow(place, number and int(number[1]), digest, parsed, label, suggested, correction))
    return rows


def _key(text: str, place: str) -> Key | None:
    if not text:
        return None
    if (version := re.match(r"v(\d{1,9})-", text)) and int(version[1]) > KEY_VERSION:
        raise DataError(
            f"{place}: this table's format version is {version[1]}, and this wenxin-x reads up to "
            f"{KEY_VERSION}.\nFix: upgrade wenxin-x."
        )
    if not (parts := _KEY.fullmatch(text)):
        raise DataError(
            f"{place}: the key {shown(text)} is not as `suspects` wrote it.\n"
            "Fix: restore it, or clear the cell, so that the row is found by its text."
        )
    return Key(parts[2], parts[3], parts[4], tuple(map(int, parts[5].split("."))) if parts[5] else ())
