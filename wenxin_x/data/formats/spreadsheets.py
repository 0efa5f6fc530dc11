"""Excel and OpenDocument workbooks. A sheet reads as the same table would in CSV."""

import logging
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

from wenxin_x.data.formats.grid import Grid
from wenxin_x.data.formats.options import ReadOptions, column_number, name_key, shown
from wenxin_x.data.formats.sheet_errors import warn_of_lost_cells
from wenxin_x.data.formats.workbook_size import check_workbook
from wenxin_x.errors import DataError

logger = logging.getLogger("wenxin_x")

SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_ROWS_SEARCHED = 50  # for a header, below any title and blank rows


class SheetRow(list[str]):
    """The cells as text. `typed` has them as the sheet stores them, with None for an empty one."""

    __slots__ = ("typed",)

    def __init__(self, cells: Sequence[Any]) -> None:
        self.typed = [None if cell == "" else _whole(cell) for cell in cells]
        super().__init__(map(_as_text, self.typed))


def sheet_grid(path: Path, options: ReadOptions) -> Grid:
    import python_calamine

    try:
        check_workbook(path)
        # Opened by content, because an .xlsx is often named .xls, and the other way round.
        with path.open("rb") as file:
            sheet = _chosen(python_calamine.CalamineWorkbook.from_filelike(file), options, path)
    except python_calamine.PasswordError as error:
        raise DataError(f"{path}: this workbook has a password.\nFix: save a copy without one.") from error
    except BaseException as error:
        damage = (
            python_calamine.CalamineError,
            OSError,
            EOFError,
            zipfile.BadZipFile,
            zlib.error,
            ExpatError,
        )
        # The library reports some damage as a Rust panic, whose class cannot be imported.
        if not isinstance(error, damage) and type(error).__name__ != "PanicException":
            raise
        raise DataError(
            f"{path}: not a readable spreadsheet ({error}).\n"
            "Fix: open it and save it again as .xlsx; if it is really text, name it .csv."
        ) from error
    warn_of_lost_cells(path, sheet.name)
    advice = "give every filled column a name in the header, or clear the cells beyond it."
    return Grid(str(path), partial(_rows, sheet), advice, is_sheet=True)


def _chosen(workbook: Any, options: ReadOptions, path: Path) -> Any:
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [each for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    names = [each.name for each in sheets]
    if (wanted := options.sheet) is not None:
        number = column_number(wanted) or 0
        matches = (
            [name for name in names if name == wanted]
            or [name for name in names if isinstance(wanted, str) and name_key(name) == name_key(wanted)]
            or names[number - 1 : number]
        )
        if not matches:
            raise DataError(
                f"{path}: there is no sheet {wanted!r}. The sheets are {', '.join(map(shown, names))}.\n"
                "Fix: give --sheet one of those names, or a number counted from 1."
            )
        return workbook.get_sheet_by_name(matches[0], load_merged_cells=False)

    # Hidden sheets usually hold the lists behind drop-down menus.
    visible = [each.name for each in sheets if each.visible == SheetVisibleEnum.Visible]
    column = _text_column(options)
    found, filled, with_column = None, [], []
    for name in visible:
        if (sheet := workbook.get_sheet_by_name(name, load_merged_cells=False)).start is not None:
            filled.append(name)
            if column and _has_column(sheet, column):
                with_column.append(name)
            if with_column in ([], [name]):
                found = sheet
    if len(filled) > 1 and len(with_column) == 1:
        _say_once(f"{path}: reading the sheet {shown(with_column[0])}, the only one with {shown(column)}.")
    elif len(filled) != 1:
        state = (
            f"the sheets {', '.join(map(shown, filled))} each hold" if filled else "no visible sheet holds"
        )
        raise DataError(
            f"{path}: {state} data.\nFix: name the sheet to read with --sheet (sheet= in Python)."
        )
    return found


@lru_cache(maxsize=4)  # a command opens its files many times, with options that share nothing
def _say_once(remark: str) -> None:
    logger.info("%s", remark)


def _text_column(options: ReadOptions) -> str | None:
    """The name that was given, or remembered from training. A sheet of notes may well have a usual one."""
    column = options.columns.get("text") or options.preferred.get("text")
    name = column[0] if isinstance(column, tuple) else column
    return None if name is None or column_number(name) is not None else str(name)


def _has_column(sheet: Any, name: str) -> bool:
    return any(name_key(name) in map(name_key, cells) for _, cells in islice(_rows(sheet), _ROWS_SEARCHED))


def _rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Numbered as the sheet shows them, and starting at column A."""
    if sheet.start is None:
        return
    for line, cells in enumerate(sheet.iter_rows(), 1):
        yield line, SheetRow([""] * (sheet.end[1] + 1 - len(cells)) + cells)


def _whole(cell: Any) -> Any:
    """A sheet stores the label 1 as 1.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18 else cell


def _as_text(cell: Any) -> str:
    if isinstance(cell, bool):
        return "TRUE" if cell else "FALSE"
    if isinstance(cell, float):
        return f"{cell:.15g}"  # the digits that a spreadsheet shows; the rest is noise from its formulas
    return "" if cell is None else str(cell)
