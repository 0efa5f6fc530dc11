"""Measures a workbook before it is loaded: the library holds a sheet whole, its empty cells included."""

import re
import zipfile
from collections.abc import Iterator
from functools import lru_cache, reduce
from pathlib import Path
from typing import IO
from xml.parsers import expat

from wenxin_x.data.formats.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES, check_unpacking
from wenxin_x.errors import DataError

_BLOCK_BYTES = 1 << 20
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>]*(?<!/)>""")
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si[\s/>]")
_USE_OF_TEXT = re.compile(rb"""t=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})<""")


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
        texts = [0]  # the size of each text that is stored once, and copied into every cell that uses it
        for part in sorted(parts, key=lambda part: "sharedstrings" not in part.filename.lower()):
            with archive.open(part) as content:
                if part.filename == "content.xml":
                    _OpenDocument(path).measure(content)
                elif "sharedstrings" in part.filename.lower():
                    for block in xml_blocks(content):
                        rest, *new = map(len, _SHARED_TEXT.split(block))
                        texts[-1] += rest
                        texts += new
                else:
                    _measure_excel(content, texts[1:], path)
    return None


def xml_blocks(content: IO[bytes]) -> Iterator[bytes]:
    """Cut where a row or a shared text ends, so that no cell lies across two."""
    rest = b""
    while block := content.read(_BLOCK_BYTES):
        end = max(block.rfind(b"row>"), block.rfind(b"si>"))
        end = len(block) if end < 0 else block.index(b">", end) + 1
        yield rest + block[:end]
        rest = block[end:]
    yield rest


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


def _measure_excel(content: IO[bytes], texts: list[int], path: Path) -> None:
    rows = columns = copied = 0
    for block in xml_blocks(content):
        if cells := _FILLED_CELL.findall(block):
            letters, numbers = zip(*cells, strict=True)
            rows = max(rows, *map(int, set(numbers)))
            columns = max(columns, *map(_column_of, set(letters)))
            _check_cells(rows, columns, path)
        copied += sum(texts[used] for used in map(int, _USE_OF_TEXT.findall(block)) if used < len(texts))
        _check_bytes(copied, path)


def _column_of(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters.upper(), 0)


class _OpenDocument:
    """There, a cell or a row says how often it repeats, and every sheet is loaded at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._earlier = self._rows = self._columns = self._row = self._column = 0
        self._height = self._copies = self._copied = 0

    def measure(self, content: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.CharacterDataHandler = lambda text: self._add_text(len(text))
        parser.ParseFile(content)

    def _add_text(self, size: int) -> None:
        self._copied += size * self._copies
        _check_bytes(self._copied, self._path)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        def number(name: str) -> int:
            count = attributes.get(name, "")
            return int(count[:18]) if count.isdecimal() else 1

        if tag == "table:table":
            self._earlier += self._rows * self._columns
            self._rows = self._columns = self._row = 0
        elif tag == "table:table-row":
            self._height = number("table:number-rows-repeated")
            self._row, self._column = self._row + self._height, 0
        elif tag == "text:s":  # a run of spaces
            self._add_text(number("text:c"))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            width = number("table:number-columns-repeated")
            self._column, self._copies = self._column + width, 0
            if any(name.startswith("office:") for name in attributes):  # it has a value
                self._copies = width * self._height
                self._rows, self._columns = self._row, max(self._columns, self._column, 1)
                _check_cells(self._rows + self._earlier // self._columns, self._columns, self._path)
