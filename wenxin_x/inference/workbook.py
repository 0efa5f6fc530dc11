"""Writes an Excel workbook, a row at a time."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from wenxin_x.errors import DataError
from wenxin_x.inference.writers import Row, cell_text

# Excel's limits. It counts a cell's length in UTF-16 units, and keeps 15 digits of a number.
SHEET_ROWS, SHEET_COLUMNS, CELL_LENGTH = 1_048_576, 16_384, 32_767
_EXACT_BELOW = 10**15
_FIRST_YEAR = 1900
_TIME_FORMATS = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_TIME_WIDTH = 19  # in a narrower column Excel shows ####
_FORM_WIDTH = 30


def _too_much(place: object, cause: str) -> DataError:
    return DataError(f"{place}: {cause}.\nFix: write .csv or .parquet, which have no such limit.")


def _check_row(number: int, row: Row, place: str) -> None:
    """`number` counts from 0, which is the header."""
    if number >= SHEET_ROWS:
        raise _too_much(place, f"an Excel sheet holds only {SHEET_ROWS - 1:,} rows below its header")
    if len(row) > SHEET_COLUMNS:
        raise _too_much(place, f"an Excel sheet holds only {SHEET_COLUMNS:,} columns")
    for column, text in enumerate(map(cell_text, row), 1):
        if 2 * len(text) > CELL_LENGTH and (length := len(text.encode("utf-16-le")) // 2) > CELL_LENGTH:
            raise _too_much(
                place, f"column {column} has {length:,} characters, and an Excel cell holds {CELL_LENGTH:,}"
            )


def check_fits_a_sheet(file: Path, rows: Iterable[tuple[int, Row]]) -> None:
    """Read the input through, so that it is refused before any of it is predicted."""
    for number, (line, row) in enumerate(rows, 1):
        _check_row(number, row, f"{file}:{line}")


class Form(NamedTuple):
    """Makes a sheet one to fill in."""

    typed: Sequence[str]  # the columns that people type in. They are text, so that 01 stays 01.
    choices: Sequence[str]  # offered in the last of them, where anything else may be typed too
    widths: Mapping[str, int]


def _lay_out(book: Any, sheet: Any, names: Row, form: Form) -> None:
    as_text, last = book.add_format({"num_format": "@"}), SHEET_ROWS - 1
    for column, name in enumerate(names):
        sheet.set_column(
            column, column, form.widths.get(name, _FORM_WIDTH), as_text if name in form.typed else None
        )
    lists = book.add_worksheet("choices")  # a list within the rule itself may have only 255 characters
    lists.hide()
    for number, choice in enumerate(form.choices):
        lists.write_string(number, 0, cell_text(choice))
    rule = {"validate": "list", "source": f"=choices!$A$1:$A${len(form.choices)}", "show_error": False}
    sheet.data_validation(1, names.index(form.typed[-1]), last, names.index(form.typed[-1]), rule)


def write_workbook(
    path: Path, names: Row, rows: Iterable[Row], *, sheet_name: str = "predictions", form: Form | None = None
) -> None:
    """Temporary files go beside `path`."""
    import xlsxwriter

    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    book = xlsxwriter.Workbook(str(path), options)
    sheet, bold = book.add_worksheet(sheet_name), book.add_format({"bold": True})
    times = {kind: book.add_format({"num_format": form}) for kind, form in _TIME_FORMATS.items()}
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(names) - 1, _TIME_WIDTH)
    try:
        if form:
            _lay_out(book, sheet, names, form)
        for number, row in enumerate(chain([names], rows)):
            _check_row(number, row, f"Row {number + 1} of the output")
            # Each type has its own call, because the general `write` makes formulas and links of text.
            for column, value in enumerate(row):
                if isinstance(value, bool):
                    sheet.write_boolean(number, column, value)
                elif _is_excel_number(value):
                    sheet.write_number(number, column, value)
                elif _is_excel_time(value):
                    sheet.write_datetime(number, column, value, times[type(value)])
                elif text := cell_text(value):
                    sheet.write_string(number, column, text, None if number else bold)
        if form:
            sheet.autofilter(0, 0, number, len(names) - 1)
        book.close()
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError that it wraps
    finally:
        for each in book.worksheets():
            each.row_data_fh.close()  # only a finished workbook closes its temporary files


def _is_excel_number(value: Any) -> bool:
    return (
        abs(value) < _EXACT_BELOW
        if isinstance(value, int)
        else isinstance(value, float) and math.isfinite(value)
    )


def _is_excel_time(value: Any) -> bool:
    """Excel has no time zones, and no early dates."""
    return (
        type(value) in _TIME_FORMATS
        and getattr(value, "tzinfo", None) is None
        and getattr(value, "year", _FIRST_YEAR) >= _FIRST_YEAR
    )
