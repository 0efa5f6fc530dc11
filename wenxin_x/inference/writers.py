"""Writes JSON lines and delimited text, a row at a time."""

import csv
import logging
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time
from itertools import chain
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from wenxin_x._support.files import strict_json
from wenxin_x._support.suggest import unknown_name
from wenxin_x.data.formats.values import FORMULA

logger = logging.getLogger("wenxin_x")

Row: TypeAlias = Sequence[Any]

FORMATS = ("jsonl", "csv", "tsv", "xlsx", "parquet")

# JSON allows these raw, but many readers would break the line at them.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}
_SIGNED_NUMBER = re.compile(r"[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?%?")
_BREAKS_A_TSV_CELL = re.compile(r'^"|[\t\r\n]')


def choose_format(output: Path, wanted: str | None) -> str:
    if wanted is None:
        ending = output.suffix.lower().removeprefix(".")
        if ending in ("xls", "ods"):
            logger.info("%s gets JSON lines. For a spreadsheet, end its name in .xlsx.", output)
        return ending if ending in FORMATS else "jsonl"
    if wanted not in FORMATS:
        raise unknown_name("format", wanted, FORMATS)
    return wanted


def cell_text(value: Any) -> str:
    """A cell of any type as valid text. Lists and mappings are JSON."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool | list | tuple | dict):
        return cell_text(strict_json(value, ensure_ascii=False, default=str))
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _new_text_file(path: Path, encoding: str = "utf-8") -> TextIO:
    return path.open("w", encoding=encoding, errors="backslashreplace", newline="")


def write_json_lines(path: Path, values: Iterable[Any]) -> None:
    with _new_text_file(path) as file:
        for value in values:
            file.write(strict_json(value, ensure_ascii=False).translate(_LINE_BREAKS) + "\n")


def write_csv(path: Path, names: Row, rows: Iterable[Row]) -> None:
    # Without the byte-order mark, Excel would read it in the system's own encoding.
    with _new_text_file(path, "utf-8-sig") as file:
        csv.writer(file).writerows(_without_formulas(chain([names], rows)))


def write_tsv(path: Path, names: Row, rows: Iterable[Row]) -> None:
    """Many readers of TSV only split at tabs. `csv` would quote every cell that holds a quote."""

    def quoted(cell: str) -> str:
        return '"' + cell.replace('"', '""') + '"' if _BREAKS_A_TSV_CELL.search(cell) else cell

    with _new_text_file(path) as file:
        for row in _without_formulas(chain([names], rows)):
            file.write("\t".join(map(quoted, row)) + "\n")


def _without_formulas(rows: Iterable[Row]) -> Iterator[list[str]]:
    """A text file has no types, so only a leading apostrophe can tell a spreadsheet that a cell is text."""
    marked = 0
    for row in rows:
        cells = list(map(cell_text, row))
        for place, cell in enumerate(cells):
            if FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell):
                cells[place], marked = f"'{cell}", marked + 1
        yield cells
    if marked:
        logger.info(
            "Cells that a spreadsheet would run as formulas got a leading apostrophe: %s. "
            "An .xlsx or .parquet output keeps them as they are.",
            f"{marked:,}",
        )
