"""Measures a workbook before it is loaded: the library holds a sheet whole, its empty cells included."""

import re
import zipfile
from functools import lru_cache, reduce
from pathlib import Path
from typing import IO
from xml.parsers import expat

from wenxin_x.data.formats.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, check_unpacking
from wenxin_x.errors import DataError

_BLOCK_BYTES = 1 << 20
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")


def check_workbook(path: Path) -> None:
    status = path.stat()
    _check(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=16)  # a file is read several times while it is prepared
def _check(path: Path, size: int, _changed: int) -> None:
    if not zipfile.is_zipfile(path):  # an .xls is not packed, and has at most 65,536 rows of 256 cells
        return _check_bytes(size, path)
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        unpacked = sum(part.file_size for part in parts)
        _check_bytes(unpacked, path)
        check_unpacking(unpacked, size, path)
        for part in parts:
            with archive.open(part) as content:
                if part.filename == "content.xml":
                    _OpenDocument(path).measure(content)
                else:
                    _measure_excel(content, path)
    return None


def _check_bytes(count: int, path: Path) -> None:
    if count > MAX_WORKBOOK_BYTES:
        raise DataError(
            f"{path}: unpacked, this workbook is larger than the limit of {MAX_WORKBOOK_BYTES >> 30} GB.\n"
            "Fix: save the sheet as CSV UTF-8, which is read a row at a time."
        )


def _check_cells(rows: int, columns: int, path: Path) -> None:
    if rows * columns > MAX_SHEET_CELLS:
        raise DataError(
            f"{path}: a sheet reaches row {rows:,} and column {columns:,}, which is past the limit of "
            f"{MAX_SHEET_CELLS:,} cells.\nFix: clear any stray cell far from the table (Ctrl+End goes to "
            "the last), or save the sheet as CSV UTF-8."
        )


def _measure_excel(content: IO[bytes], path: Path) -> None:
    rows, columns, rest = 0, 0, b""
    while block := content.read(_BLOCK_BYTES):
        if cells := _FILLED_CELL.findall(rest + block):
            letters, numbers = zip(*cells, strict=True)
            rows = max(rows, *map(int, set(numbers)))
            columns = max(columns, *map(_column_of, set(letters)))
            _check_cells(rows, columns, path)
        rest = block[-1024:]  # a tag may lie across two blocks


def _column_of(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0)


class _OpenDocument:
    """There, a cell or a row says how often it repeats, and every sheet is loaded at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._earlier = self._rows = self._columns = self._row = self._column = 0

    def measure(self, content: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.ParseFile(content)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        def repeats(what: str) -> int:
            count = attributes.get(f"table:number-{what}-repeated", "")
            return int(count[:18]) if count.isdecimal() else 1

        if tag == "table:table":
            self._earlier += self._rows * self._columns
            self._rows = self._columns = self._row = 0
        elif tag == "table:table-row":
            self._row, self._column = self._row + repeats("rows"), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            self._column += repeats("columns")
            if any(name.startswith("office:") for name in attributes):  # it has a value
                self._rows, self._columns = self._row, max(self._columns, self._column)
                _check_cells(self._rows + self._earlier // self._columns, self._columns, self._path)
